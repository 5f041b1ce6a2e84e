"""Region features that were found on the disk, and may not have been read yet."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from statistics import fmean

from nmn_core import RegionPreview, RegionSource

PROBLEMS_SHOWN = 20
WANTED = "LXMERT's or bottom-up-attention's TSV, GQA's HDF5, a folder of per-image .npz, or a region file of its own"
CONVERT = "Pass each image's boxes and features to `nmn_core.write_regions`, as docs/data.md shows."


class FoundRegions(ABC):
    @abstractmethod
    def open(self) -> RegionSource:
        """It may take long the first time."""

    @abstractmethod
    def preview(self) -> RegionPreview:
        """It takes a moment, and raises `NmnError` for files that are plainly not whole."""

    @abstractmethod
    def lacks(self, images: Collection[str]) -> bool:
        """Whether it surely has none of these images."""


class ReadInPlace(FoundRegions):
    def __init__(self, source: RegionSource) -> None:
        self.source = source

    def open(self) -> RegionSource:
        return self.source

    def preview(self) -> RegionPreview:
        counts = list(self.source.counts.values())
        return RegionPreview(self.source.extractor, self.source.feature_size, fmean(counts), len(counts))

    def lacks(self, images: Collection[str]) -> bool:
        return self.source.counts.keys().isdisjoint(images)

    def __str__(self) -> str:
        return str(self.source)


def listed(problems: list[str]) -> str:
    more = [f"and {len(problems) - PROBLEMS_SHOWN:,} more"] if len(problems) > PROBLEMS_SHOWN else []
    return "; ".join(problems[:PROBLEMS_SHOWN] + more)
