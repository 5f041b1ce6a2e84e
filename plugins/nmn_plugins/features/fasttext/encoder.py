import json
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nmn_core import Corpus, Embedding, Encoder, Hardware, Regions, cached, stamp
from nmn_core.kit import text_hash
from nmn_schemas import NmnError, cause_of, question_tokens, tokens

LOCAL_NAME = "model.bin"
LOCAL_BUCKETS = 5000


class FastText(Encoder):
    """The vectors are loaded whole once, into the cache. After that only the rows that the data needs are read."""

    def __init__(self, path: Path, settings: Any, hardware: Hardware) -> None:
        super().__init__(path, settings, hardware)
        file = path / LOCAL_NAME if path.is_dir() else path
        folder = cached("fasttext", stamp([file]), lambda target: _convert(file, target))
        self.arrays = {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}
        self.notes = json.loads((folder / "notes.json").read_bytes())
        self._known: dict[str, np.ndarray] = {}

    @classmethod
    def locate(cls, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, LOCAL_NAME))

    def embed(self, texts: list[str], images: list[Regions] | None) -> Embedding:
        found = [tokens(text) for text in texts]
        vectors = np.stack([self._vector(token[0]) for text in found for token in text])
        return Embedding(torch.from_numpy(vectors), [[token.span() for token in text] for text in found])

    def _vector(self, word: str) -> np.ndarray:
        """A word that is not listed gets the mean of its subwords, or from a .vec file zeros."""
        if word not in self._known:
            arrays, key = self.arrays, text_hash(word)
            place = np.searchsorted(arrays["hashes"], key)
            if place < len(arrays["hashes"]) and arrays["hashes"][place] == key:
                self._known[word] = arrays["vectors"][arrays["rows"][place]]
            elif subwords := _subwords(word, self.notes):
                self._known[word] = arrays["subwords"][subwords].mean(axis=0)
            else:
                self._known[word] = np.zeros_like(arrays["vectors"][0])
        return self._known[word]

    @classmethod
    def pretrain(cls, folder: Path, corpus: Corpus, settings: Any, hardware: Hardware) -> None:
        """Skip-gram with subwords, over each question and its answer."""
        from gensim.models import fasttext

        sample = map(corpus.questions.__getitem__, corpus.rows[:: max(1, len(corpus.rows) // 1_000_000)])
        sentences = [question_tokens(f"{each.question} {each.answer}") for each in sample]
        model = fasttext.FastText(
            sentences,
            vector_size=settings.size,
            epochs=settings.epochs,
            sg=1,
            window=3,
            min_count=1,
            bucket=LOCAL_BUCKETS,
            workers=1,
        )
        fasttext.save_facebook_model(model, str(folder / LOCAL_NAME))


def _subwords(word: str, notes: dict[str, int]) -> list[int]:
    if not notes.get("buckets"):
        return []
    from gensim.models.fasttext import ft_ngram_hashes

    return ft_ngram_hashes(word, notes["shortest"], notes["longest"], notes["buckets"])


def _convert(file: Path, target: Path) -> None:
    from gensim.models import KeyedVectors, fasttext

    try:
        if ".bin" in file.suffixes[-2:]:
            vectors = fasttext.load_facebook_vectors(str(file))
            notes = {"shortest": vectors.min_n, "longest": vectors.max_n, "buckets": vectors.bucket}
            matrices = {"vectors": vectors.vectors, "subwords": vectors.vectors_ngrams}
        else:
            vectors, notes = KeyedVectors.load_word2vec_format(str(file), encoding="utf-8-sig"), {}
            matrices = {"vectors": vectors.vectors}
    except (ValueError, EOFError, AssertionError, NotImplementedError, struct.error, zlib.error) as error:
        raise NmnError(f"it is not a whole fastText .bin or .vec file ({cause_of(error)})") from error
    hashes = np.array([text_hash(word or "") for word in vectors.index_to_key])
    order = np.argsort(hashes, kind="stable")
    target.mkdir()
    for name, matrix in (matrices | {"hashes": hashes[order], "rows": order}).items():
        np.save(target / f"{name}.npy", matrix)
    (target / "notes.json").write_text(json.dumps(notes), encoding="utf-8")
