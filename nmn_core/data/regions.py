"""An image's regions, and the interface of their source."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nmn_core.base.cache_keys import stamp
from nmn_core.base.code_stamps import file_stamp
from nmn_schemas import MAX_REGIONS, NmnError

# Detectors overshoot the border a little. A box further out is in other units, or belongs to another image.
BOX_MARGIN = 0.1


@dataclass
class Regions:
    width: float
    height: float
    boxes: np.ndarray  # (regions, 4): left, top, right, bottom, in pixels
    features: np.ndarray  # (regions, size)
    # The detector's name and attribute per region, "" where it is unsure. Only the weak teacher reads them.
    labels: list[tuple[str, str]] | None = None

    def __post_init__(self) -> None:
        self.boxes, self.features = np.asarray(self.boxes), np.asarray(self.features)

    @property
    def corners(self) -> np.ndarray:
        """The boxes as fractions of the image."""
        return (self.boxes.astype(np.float32) / np.array([self.width, self.height] * 2)).clip(0, 1).astype(np.float32)

    def problem(self) -> str | None:
        count = len(self.boxes)
        if self.boxes.shape != (count, 4) or self.features.ndim != 2 or len(self.features) != count:
            return f"its boxes have shape {self.boxes.shape} and its features {self.features.shape}"
        if self.labels is not None and len(self.labels) != count:
            return f"it has {len(self.labels):,} labels for {count:,} boxes"
        if not 0 < count <= MAX_REGIONS:
            return f"it has {count:,} regions, and must have 1 to {MAX_REGIONS:,}"
        if not (np.isfinite(self.features).all() and np.isfinite(self.boxes).all()):
            return "its features or boxes hold NaN or infinity"
        if not 0 < min(self.width, self.height) <= max(self.width, self.height) < np.inf:
            return f"its size is {self.width} x {self.height}"
        scaled = self.boxes / np.array([self.width, self.height] * 2)
        if (outside := np.flatnonzero((np.abs(scaled - 0.5) > 0.5 + BOX_MARGIN).any(axis=1))).size:
            return f"the box {self.boxes[outside[0]].tolist()} is outside the {self.width:g} x {self.height:g} image"
        if self.boxes.max() <= 1 < min(self.width, self.height) / 2:
            return "its boxes look like fractions of the image, and must be pixels"
        if (self.boxes[:, 2:] < self.boxes[:, :2]).any():
            return "its boxes must be left, top, right, bottom"
        return None


class RegionSource(ABC):
    """Regions by image id. It keeps no file open, so that it can be sent to loader workers."""

    extractor: str  # names what made the features; a run refuses any other
    files: list[Path]
    counts: dict[str, int]  # image id -> number of regions

    @abstractmethod
    def load(self, images: list[str], features: bool) -> list[Regions]:
        """Without `features`, each `Regions.features` may have no columns."""

    def read(self, images: list[str], features: bool = True) -> list[Regions]:
        self.require(images)
        loaded = self.load(images, features)
        for image, regions in zip(images, loaded, strict=True):
            if problem := regions.problem():
                raise NmnError(f"{self}, image {image!r}: {problem}. Extract or download its features again.")
        return loaded

    def require(self, images: Collection[str]) -> None:
        if missing := [image for image in images if image not in self.counts]:
            raise NmnError(
                f"{self} has no regions for {len(missing):,} image(s), such as {missing[0]!r}. "
                "Add their features, or pick the right file with --regions."
            )

    @property
    def feature_size(self) -> int:
        return self.read([next(iter(self.counts))])[0].features.shape[1]

    @property
    def key(self) -> object:
        return [self.extractor, stamp(self.files), file_stamp(type(self))]

    def __str__(self) -> str:
        return ", ".join(map(str, self.files[:3])) + (", ..." if len(self.files) > 3 else "")


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of each box of `first` with each of `second`."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return shared / np.maximum(areas[0][:, None] + areas[1] - shared, 1e-9)


class OneImage(RegionSource):
    """The regions of a picture that is being asked about."""

    def __init__(self, image: str, extractor: str, regions: Regions) -> None:
        self.extractor, self.files, self.regions = extractor, [], regions
        self.counts = {image: len(regions.boxes)}

    def load(self, images: list[str], features: bool) -> list[Regions]:
        return [self.regions] * len(images)


def distinct_boxes(boxes: np.ndarray, scores: np.ndarray, overlap: float, most: int) -> list[int]:
    """The places of the best boxes, less any that overlaps a better one by more than `overlap`."""
    duplicates = overlaps(boxes, boxes) > overlap
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if len(kept) < most and not duplicates[index, kept].any():
            kept.append(index)
    return kept
