"""Writes a model hub's cache with random weights, in which each default model has its published name and files."""

import hashlib
import json
import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import torch
from gensim.models import fasttext
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from nmn_core.kit import quiet_transformers

LXMERT_HEAD = "628572c96242d1496147beec1c13a1bb7869605d"
BERT_VOCABULARY = 30_522
TINY = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
transformers = quiet_transformers()


def write_hub(cache: Path, words: list[str], tiny: bool) -> None:
    """`words` get a token each. The transformers have their published sizes unless they are to be `tiny`."""
    torch.manual_seed(0)
    with _repository(cache, "unc-nlp/lxmert-base-uncased", LXMERT_HEAD) as folder:
        _write_lxmert(folder, words, tiny)
    with _repository(cache, "google-bert/bert-base-uncased") as folder:
        sizes = TINY | {"num_hidden_layers": 1} if tiny else {}
        transformers.BertForMaskedLM(transformers.BertConfig(**sizes)).save_pretrained(folder)
        _write_word_pieces(folder, words)
    with _repository(cache, "google-t5/t5-small") as folder:
        _write_t5(folder, words, tiny)
    with _repository(cache, "facebook/fasttext-en-vectors") as folder:
        vectors = fasttext.FastText([words], vector_size=32 if tiny else 300, min_count=1, bucket=2_000, workers=1)
        fasttext.save_facebook_model(vectors, str(folder / "model.bin"))


@contextmanager
def _repository(cache: Path, name: str, head: str = "0" * 40) -> Iterator[Path]:
    """Yields a folder to fill. Its files then become links to blobs, as the hub's client stores them."""
    root = cache / f"models--{name.replace('/', '--')}"
    snapshot = root / "snapshots" / head
    for folder in (snapshot, root / "blobs", root / "refs"):
        folder.mkdir(parents=True)
    (root / "refs" / "main").write_text(head, encoding="utf-8")
    yield snapshot
    for path in list(snapshot.iterdir()):
        with path.open("rb") as file:
            blob = hashlib.file_digest(file, "sha256").hexdigest()
        path.replace(root / "blobs" / blob)
        path.symlink_to(Path("..", "..", "blobs", blob))


def _write_lxmert(folder: Path, words: list[str], tiny: bool) -> None:
    """No safetensors, but a pickle from before torch's zip format, which holds the pre-training heads too."""
    sizes = TINY | {"l_layers": 1, "r_layers": 1, "x_layers": 1} if tiny else {}
    config = transformers.LxmertConfig(**sizes)
    weights = transformers.LxmertForPreTraining(config).state_dict()
    torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    layers = {"cross_encoder": config.x_layers, "language": config.l_layers, "vision": config.r_layers}
    fields = config.to_diff_dict() | {"num_hidden_layers": layers}
    fields.pop("transformers_version", None)
    (folder / "config.json").write_text(json.dumps(fields, indent=2), encoding="utf-8")
    h5py.File(folder / "tf_model.h5", "w").close()
    _write_word_pieces(folder, words)
    special = {f"{kind}_token": f"[{kind.upper()}]" for kind in ("unk", "sep", "pad", "cls", "mask")}
    (folder / "special_tokens_map.json").write_text(json.dumps(special), encoding="utf-8")


def _write_word_pieces(folder: Path, words: list[str]) -> None:
    """The special tokens are at BERT's places. Single letters spell any other word."""
    unused = [f"[unused{number}]" for number in range(BERT_VOCABULARY)]
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", *unused[:99], "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters]
    pieces += [*(f"##{letter}" for letter in letters), *words, *unused[99:]]
    pieces = list(dict.fromkeys(pieces))[:BERT_VOCABULARY]
    tokenizer = transformers.BertTokenizerFast(vocab={piece: index for index, piece in enumerate(pieces)})
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n", encoding="utf-8")
    settings = {"do_lower_case": True, "model_max_length": 512}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")


def _write_t5(folder: Path, words: list[str], tiny: bool) -> None:
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2} if tiny else {}
    transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes)).save_pretrained(folder)
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.printable.strip(), *(f"▁{word}" for word in words)]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
