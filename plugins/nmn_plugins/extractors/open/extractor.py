"""OWL-ViT finds the boxes, and both it and SigLIP describe them."""

import tomllib
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nmn_core import Extractor, Hardware, Regions
from nmn_core.kit import digest, distinct_boxes, growing, overlaps
from nmn_plugins.extractors.open import OpenSettings
from nmn_plugins.extractors.open.owl import Owl, Proposals
from nmn_plugins.extractors.open.siglip import Siglip
from nmn_plugins.extractors.open.word_cache import WordCache

NAMES = Path(__file__).with_name("names.toml")
RECIPE = 1  # Raise it when the same weights would give other vectors.
DUPLICATE = 0.5  # the overlap above which the less certain of two boxes with one name is dropped
SIZE_BONUS = 0.3  # per unit of log area, since questions are mostly about large things
NEARLY = 0.8  # a proposal can stand for a given box if it overlaps it nearly as much as the best one does
INSET = 0.001  # keeps an object that fills the picture from being taken for the picture itself
WHOLE = np.array([[0.0, 0.0, 1.0, 1.0]])


class OpenExtractor(Extractor):
    """A region is (detector's vector, encoder's vector, detector's offset), and a word is the first two of these."""

    def __init__(self, settings: OpenSettings, hardware: Hardware) -> None:
        super().__init__(settings, hardware)
        self.detector = Owl(settings.detector, hardware)
        self.encoder = Siglip(settings.encoder, hardware)
        categories = tomllib.loads(NAMES.read_text(encoding="utf-8"))["names"]
        self.names = sorted({name for members in categories.values() for name in members})

    def fingerprint(self, given_boxes: bool) -> str:
        return digest(self._identity, self.names, self.settings.tiles, given_boxes or self.settings.regions)[:8]

    @property
    def _identity(self) -> list[object]:
        return [RECIPE, self.detector.pretrained.fingerprint, self.encoder.pretrained.fingerprint]

    @property
    def detector_size(self) -> int:
        """How many of a region's or a word's numbers come from the detector."""
        return self.detector.pretrained.config["projection_dim"]

    @cached_property
    def _words(self) -> WordCache:
        return WordCache(growing("words", self._identity, Path.mkdir) / "words.sqlite", self._encode)

    def words(self, words: list[str]) -> Tensor:
        """(words, size) in float32, on the CPU."""
        return torch.from_numpy(self._words(words))

    def _encode(self, words: list[str]) -> np.ndarray:
        return torch.cat([self.detector.words(words), self.encoder.words(words)], dim=1).numpy()

    @cached_property
    def _name_vectors(self) -> Tensor:
        return self.words(self.names)[:, : self.detector_size]

    def regions(self, picture: Image.Image, boxes: np.ndarray | None = None) -> Regions:
        # Reading the tokenizers takes seconds, which a later question with a new word should not wait for.
        _ = self.detector.tokenizer, self.encoder.tokenizer
        scale = np.tile(picture.size, 2)
        proposals = self.detector.propose(picture)
        logits = (proposals.vectors @ self._name_vectors.T + proposals.offsets).numpy()
        given = WHOLE if boxes is None else (boxes / scale).clip(0, 1)
        chosen = _stand_ins(given, proposals, logits.max(axis=1))
        found = _best(proposals.corners, logits, self.settings.regions - 1) if boxes is None else []
        corners = np.vstack([given, proposals.corners[found].clip(INSET, 1 - INSET)])
        described = self.encoder.describe(picture, corners, self.settings.tiles)
        if (whole := (corners == WHOLE).all(axis=1)).any():
            described[whole] = self.encoder.whole(picture)
        features = torch.cat([proposals.vectors[chosen + found], described, proposals.offsets[chosen + found]], dim=1)
        return Regions(*picture.size, (corners * scale).astype(np.float32), features.numpy())


def _stand_ins(corners: np.ndarray, proposals: Proposals, certainty: np.ndarray) -> list[int]:
    """For each box, the most certain of the proposals that lie on it."""
    overlap = overlaps(corners, proposals.corners)
    near = overlap >= NEARLY * overlap.max(axis=1, keepdims=True)
    return np.where(near, certainty, -np.inf).argmax(axis=1).tolist()


def _best(corners: np.ndarray, logits: np.ndarray, most: int) -> list[int]:
    """Boxes are moved apart by their best names, so that a coat does not hide the person who wears it."""
    areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    scores = logits.max(axis=1) + SIZE_BONUS * np.log(areas + 1e-4)
    return distinct_boxes(corners + 2.0 * logits.argmax(axis=1)[:, None], scores, DUPLICATE, most)
