from pathlib import Path
from typing import Any

import numpy as np
import torch

from nmn_core import Corpus, Embedding, Encoder, EncoderPreview, Hardware, Regions
from nmn_plugins.features.fasttext.hub import MODEL_FILE, download
from nmn_plugins.features.fasttext.vectors import VectorFile, Vectors
from nmn_schemas import NmnError, question_tokens, tokens

LOCAL_BUCKETS = 5000


class FastText(Encoder):
    def __init__(self, path: Path, settings: Any, hardware: Hardware) -> None:
        super().__init__(path, settings, hardware)
        self.vectors = Vectors(_vector_file(path).imported())
        self._met: dict[str, np.ndarray] = {}

    @classmethod
    def locate(cls, name: str) -> Path:
        return download(name)

    @classmethod
    def preview(cls, path: Path) -> EncoderPreview:
        file = _vector_file(path)
        return EncoderPreview(file.format.size, cache_bytes=file.cache_bytes)

    def knows(self, word: str) -> bool:
        return all(self._vector(token[0]).any() for token in tokens(word) if token[0].isalnum())

    def embed(self, texts: list[str], images: list[Regions] | None) -> Embedding:
        found = [tokens(text) for text in texts]
        vectors = np.stack([self._vector(token[0]) for text in found for token in text])
        return Embedding(torch.from_numpy(vectors), [[token.span() for token in text] for text in found])

    def _vector(self, word: str) -> np.ndarray:
        if word not in self._met:
            self._met[word] = self.vectors.of(word)
        return self._met[word]

    @classmethod
    def pretrain(cls, folder: Path, corpus: Corpus, settings: Any, hardware: Hardware) -> None:
        """Skip-gram with subwords, over each question and its answer."""
        try:
            from gensim.models import fasttext
        except ModuleNotFoundError as error:
            raise NmnError(
                "Training local fastText vectors needs gensim, which cannot be installed on Python 3.14. "
                "Use Python 3.13, give --encoder a file of word vectors, or choose other --features."
            ) from error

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
        fasttext.save_facebook_model(model, str(folder / MODEL_FILE))


def _vector_file(path: Path) -> VectorFile:
    if path.is_dir() and not (path / MODEL_FILE).is_file():
        raise NmnError(f"it is a folder without a {MODEL_FILE}; name the file of vectors itself")
    return VectorFile(path / MODEL_FILE if path.is_dir() else path)
