"""What the BERT and LXMERT backends share: loading, and word pieces."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core import EncoderPreview, Hardware
from nmn_core.kit import Pretrained, quiet_transformers, with_frozen_linears
from nmn_schemas import NmnError

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def preview(pretrained: Pretrained) -> EncoderPreview:
    size = pretrained.conversion_bytes
    if not any((pretrained.path / name).is_file() for name in ("tokenizer.json", "vocab.txt")):
        raise NmnError("it has no tokenizer that fits the model; save one into the same folder")
    return EncoderPreview(pretrained.config.get("hidden_size"), cache_bytes=size)


def load_frozen(path: Path, architecture: str, hardware: Hardware) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    model = Pretrained(path).load(architecture, hardware)
    tokenizer = quiet_transformers().BertTokenizerFast.from_pretrained(path)
    if not len(SPECIAL_TOKENS) < len(tokenizer) <= model.config.vocab_size:
        raise NmnError("it has no tokenizer that fits the model; save one into the same folder")
    return with_frozen_linears(model), tokenizer


class Pieces:
    """Tokenised texts."""

    def __init__(self, tokenizer: Any, texts: list[str], longest: int) -> None:
        backend = tokenizer.backend_tokenizer
        backend.no_truncation()
        backend.no_padding()
        encodings = backend.encode_batch(texts)
        self.ids = [each.ids for each in encodings]
        self.spans = [each.offsets[1:-1] for each in encodings]
        self.lengths = np.array(list(map(len, self.ids)))
        if self.lengths.max() > longest:
            raise NmnError(
                f"The question {texts[self.lengths.argmax()][:60]!r}... has {self.lengths.max()} word pieces, and the "
                f"encoder reads {longest}. Shorten it."
            )

    def groups(self, size: int, device: torch.device) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Texts of one length go together, so nothing is padded."""
        for length in np.unique(self.lengths):
            same = np.flatnonzero(self.lengths == length)
            for rows in np.array_split(same, -(-len(same) // size)):
                yield rows, torch.tensor([self.ids[row] for row in rows], device=device)

    def padded(self) -> Tensor:
        return torch.tensor([ids + [0] * (self.lengths.max() - len(ids)) for ids in self.ids])


def in_order(parts: list[tuple[np.ndarray, Any]]) -> Tensor:
    """Joins per-group results, each a tensor or a list with an entry per row, in the order of the rows."""
    rows = np.concatenate([rows for rows, _ in parts])
    entries = [entry for _, entries in parts for entry in entries]
    return torch.cat([entries[place] for place in np.argsort(rows)])
