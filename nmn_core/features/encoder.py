"""The interface of a feature backend's frozen encoder, and the standardisation of a detector's features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.hardware import Hardware
from nmn_core.data.questions import Questions
from nmn_core.data.regions import Regions, RegionSource
from nmn_schemas import NmnError

SCALING_IMAGES = 512


class Scaling(NamedTuple):
    """Standardises a detector's features."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, source: RegionSource, images: list[str]) -> Self:
        sample = images[:: max(1, len(images) // SCALING_IMAGES)]
        features = np.concatenate([each.features for each in source.read(sample)], dtype=np.float32)
        spread = features.std(axis=0)
        # The mean spread keeps a feature that barely varies from being blown up.
        return cls(features.mean(axis=0), 1 / np.sqrt((spread**2 + np.mean(spread**2)) / 2 + 1e-12))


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

    def scaling(self) -> Scaling:
        """The `mean` and `scale` that standardise its regions' features."""
        assert self.regions
        return Scaling.fit(self.regions, self.questions.images_of(self.rows))


class EncoderPreview(NamedTuple):
    """What an encoder's files tell in a moment, before it is loaded. What is unknown is None."""

    size: int | None = None  # of its vectors
    feature_size: int | None = None  # of the regions that a cross-modal encoder reads
    published: bool = False  # it is a copy of the backend's published encoder, or was fine-tuned from that
    cache_bytes: int = 0  # that loading it would still write


class Encoder(ABC):
    def __init__(self, path: Path, settings: Any, hardware: Hardware) -> None:
        """Loads the encoder from what `locate` returned or `pretrain` wrote."""
        self.settings, self.hardware = settings, hardware

    @classmethod
    def locate(cls, name: str) -> Path:
        """The file or folder for an `--encoder` that is not a path here, such as a download from a model hub."""
        raise NmnError("there is no such file or folder")

    @classmethod
    def preview(cls, path: Path) -> EncoderPreview:
        """Raises `NmnError` for files that are plainly not such an encoder. Training calls it before any long step."""
        return EncoderPreview()

    def knows(self, word: str) -> bool:
        """False if the word's vector says nothing, as for one that a list of vectors lacks."""
        return True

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
        lengths = torch.tensor(list(map(len, spans)))
        owners = torch.repeat_interleave(lengths).to(tokens.device)
        sums = tokens.new_zeros(len(words), tokens.shape[1], dtype=torch.float32).index_add_(0, owners, tokens.float())
        return sums / lengths.clamp(min=1)[:, None].to(tokens.device)
