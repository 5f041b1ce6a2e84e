"""The interface of a feature backend's frozen encoder."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmn_core.datasets.questions import Questions
from nmn_core.datasets.regions import Regions, RegionSource
from nmn_core.hardware import Hardware
from nmn_schemas import NmnError


class Embedding(NamedTuple):
    tokens: Tensor  # (all texts' tokens, size), one text after another, without padding or special tokens
    spans: list[list[tuple[int, int]]]  # per text, the characters that each of its tokens covers
    regions: Tensor | None = None  # (all images' regions, size), from a cross-modal encoder


@dataclass
class Corpus:
    """The training questions, less the held-out images: all that `--encoder local` may learn from."""

    questions: Questions
    rows: np.ndarray
    regions: RegionSource | None


class Encoder(ABC):
    def __init__(self, path: Path, settings: Any, hardware: Hardware) -> None:
        """Loads the encoder from what `locate` returned or `pretrain` wrote."""
        self.settings, self.hardware = settings, hardware

    @classmethod
    def locate(cls, name: str) -> Path:
        """The file or folder for an `--encoder` that is not a path here, such as a download from a model hub."""
        raise NmnError("there is no such file or folder")

    @classmethod
    def pretrain(cls, folder: Path, corpus: Corpus, settings: Any, hardware: Hardware) -> None:
        """Trains a compact encoder for `--encoder local`, and saves it in `folder`, which exists."""
        raise NmnError("This feature backend cannot pre-train an encoder. Give --encoder a model's name or path.")

    @abstractmethod
    def embed(self, texts: list[str], images: list[Regions] | None) -> Embedding:
        """`images` has one entry per text for a cross-modal backend's questions, and is None for words alone."""

    def embed_words(self, words: list[str]) -> Tensor:
        """(words, size): each word or phrase on its own."""
        tokens, spans, _ = self.embed(words, None)
        lengths = torch.tensor(list(map(len, spans)), device=tokens.device)
        return torch.segment_reduce(tokens.float(), "sum", lengths=lengths) / lengths.clamp(min=1)[:, None]
