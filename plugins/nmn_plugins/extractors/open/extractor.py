"""OWL-ViT finds the boxes, and both it and SigLIP describe them."""

import math
import tomllib
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nmn_core import Extractor, Hardware, Regions
from nmn_core.kit import digest, frozen_linear, growing
from nmn_plugins.extractors.open import FORMER_DEFAULTS, OpenSettings
from nmn_plugins.extractors.open.built_in_words import read_built_in_words
from nmn_plugins.extractors.open.choosing import best_proposals, stand_ins
from nmn_plugins.extractors.open.owl import Owl, Proposals
from nmn_plugins.extractors.open.siglip import Siglip, View
from nmn_plugins.extractors.open.word_cache import WordCache

NAMES = Path(__file__).with_name("names.toml")
RECIPE = 1  # Raise it when the same weights would give other vectors.
INSET = 0.001  # keeps an object that fills the picture from being taken for the picture itself
WHOLE = np.array([[0.0, 0.0, 1.0, 1.0]])
PICTURES_ON_A_GPU = 32


class OpenExtractor(Extractor):
    """A region is (detector's vector, encoder's vector, detector's offset), and a word is the first two of these."""

    def __init__(self, settings: OpenSettings, hardware: Hardware) -> None:
        super().__init__(settings, hardware)
        self.detector = Owl(settings.detector, hardware)
        self.encoder = Siglip(settings.encoder, hardware)
        categories = tomllib.loads(NAMES.read_text(encoding="utf-8"))["names"]
        self.names = sorted({name for members in categories.values() for name in members})
        self.batch_size = 1 if hardware.device.type == "cpu" else PICTURES_ON_A_GPU

    def fingerprint(self, given_boxes: bool) -> str:
        regions = given_boxes or self.settings.regions
        return digest(self._identity, self.names, self.settings.tiles, regions, *self._shortcuts)[:8]

    @property
    def _identity(self) -> list[object]:
        return [RECIPE, self.detector.pretrained.fingerprint, self.encoder.pretrained.fingerprint]

    @property
    def _shortcuts(self) -> list[tuple[str, object]]:
        """The settings that save work. A stored run that lacks them took none, and keeps its fingerprint and pixels."""
        return [(name, value) for name, value in self.settings if value != FORMER_DEFAULTS.get(name, value)]

    @cached_property
    def picture_side(self) -> int | None:  # type: ignore[override]
        if not self._shortcuts:
            return None
        return max(self.detector.side, math.ceil(math.sqrt(self.settings.tiles)) * self.encoder.side)

    @cached_property
    def feature_size(self) -> int:  # type: ignore[override]
        return self.detector.size + self.encoder.size + 1

    @property
    def detector_size(self) -> int:
        """How many of a region's or a word's numbers come from the detector."""
        return self.detector.size

    @property
    def word_space(self) -> str:
        """Word vectors from two extractors are the same if this is."""
        return digest(self._identity)

    @cached_property
    def _words(self) -> WordCache:
        path = growing("words", self._identity, Path.mkdir) / "words.sqlite"
        return WordCache(path, self.encode_words, read_built_in_words(self.word_space))

    def words(self, words: list[str]) -> Tensor:
        """(words, size) in float32, on the CPU. The text towers are read only for a word that is new."""
        return torch.from_numpy(self._words(words))

    def encode_words(self, words: list[str]) -> np.ndarray:
        return torch.cat([self.detector.words(words), self.encoder.words(words)], dim=1).cpu().numpy()

    @cached_property
    def _name_vectors(self) -> Tensor:
        return self.words(self.names)[:, : self.detector_size].contiguous().to(self.hardware.device)

    def regions(self, picture: Image.Image, boxes: np.ndarray | None = None) -> Regions:
        return self.batch([picture], [boxes])[0]

    def batch(self, pictures: list[Image.Image], boxes: list[np.ndarray | None]) -> list[Regions]:
        proposals = self.detector.propose(pictures, self.settings.padding_stride)
        views = self.encoder.view(pictures, self.settings.tiles, self.settings.overview)
        return list(map(self._regions, pictures, boxes, proposals, views))

    def _regions(self, picture: Image.Image, boxes: np.ndarray | None, proposals: Proposals, view: View) -> Regions:
        scale = np.tile(picture.size, 2)
        logits = frozen_linear(proposals.vectors, self._name_vectors, None) + proposals.offsets
        certainty, names = logits.max(dim=1)
        corners = proposals.corners.new_tensor(WHOLE if boxes is None else boxes / scale).clamp(0, 1)
        chosen = stand_ins(corners, proposals.corners, certainty)
        if boxes is None:
            found = best_proposals(proposals.corners, certainty, names, self.settings.regions - 1)
            chosen = torch.cat([chosen, found])
            corners = torch.cat([corners, proposals.corners[found].clamp(INSET, 1 - INSET)])
        is_whole = (corners == corners.new_tensor(WHOLE)).all(dim=1, keepdim=True)
        described = torch.where(is_whole, view.whole, self.encoder.describe(view.patches, corners))
        features = torch.cat([proposals.vectors[chosen], described, proposals.offsets[chosen]], dim=1)
        return Regions(*picture.size, (corners.cpu().numpy() * scale).astype(np.float32), features.cpu().numpy())
