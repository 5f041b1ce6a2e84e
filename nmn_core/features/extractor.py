"""The interface of a region extractor."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from PIL import Image

from nmn_core.base.cache import digest
from nmn_core.base.code_stamps import class_stamp
from nmn_core.base.hardware import Hardware
from nmn_core.data.regions import Regions


class Extractor(ABC):
    batch_size = 1
    picture_side: int | None = None  # More pixels on the shorter side add nothing, so a JPEG may come reduced.
    feature_size: int | None = None  # if it is known without extracting

    def __init__(self, settings: Any, hardware: Hardware) -> None:
        """It should be quick. Load networks when `regions` first needs them."""
        self.settings, self.hardware = settings, hardware

    def fingerprint(self, given_boxes: bool) -> str:
        """Changes when the features would mean something else, as with other weights. A run refuses another."""
        return digest(self.settings, class_stamp(type(self)))[:8]

    @abstractmethod
    def regions(self, picture: Image.Image, boxes: np.ndarray | None = None) -> Regions:
        """The regions of an RGB picture. Where the user supplies `boxes`, in pixels, it describes just those."""

    def batch(self, pictures: list[Image.Image], boxes: list[np.ndarray | None]) -> list[Regions]:
        """The regions of up to `batch_size` pictures."""
        return [self.regions(picture, own) for picture, own in zip(pictures, boxes, strict=True)]
