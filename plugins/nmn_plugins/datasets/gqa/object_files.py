"""Reads GQA's own HDF5 files of region features."""

import re
from pathlib import Path

import h5py
import numpy as np

from nmn_core import RegionPreview, Regions, RegionSource
from nmn_core.kit import ReadInPlace, json_entries, refuse_other_kind
from nmn_plugins.datasets.gqa.found_regions import CONVERT
from nmn_schemas import NmnError, cause_of

HDF5 = "gqa-objects"
INDEX = "gqa_objects_info.json"
MERGED = "gqa_objects.h5"
MERGED_INDEX = "gqa_objects_merged_info.json"


class ObjectFiles(RegionSource):
    """`gqa_objects_N.h5` with `gqa_objects_info.json`, or the merged `gqa_objects.h5`, read in place."""

    extractor = HDF5

    def __init__(self, index: Path) -> None:
        self.folder = index.parent
        self.counts = {}
        self._places: dict[str, tuple[str, int, float, float]] = {}
        for image, info in json_entries(index):
            try:
                # Shards are uneven, so a row is never computed from another field.
                name, row = (
                    (MERGED, info["index"])
                    if index.name == MERGED_INDEX
                    else (f"gqa_objects_{int(info['file'])}.h5", info["idx"])
                )
                self._places[image] = (name, int(row), float(info["width"]), float(info["height"]))
                self.counts[image] = int(info["objectsNum"])
            except (KeyError, ValueError, TypeError) as error:
                raise NmnError(f"{index}, image {image!r}: {cause_of(error)}.") from error
        if not self.counts:
            raise NmnError(f"{index} lists no images. Download it again.")
        self.files = [index, *(self.folder / name for name in sorted({place[0] for place in self._places.values()}))]

    def require_shards(self) -> None:
        """Opening a shard shows whether it is whole."""
        one_of_each = {place[0]: image for image, place in self._places.items()}
        self.load(list(one_of_each.values()), features=False)

    def load(self, images: list[str], features: bool) -> list[Regions]:
        loaded: dict[str, Regions] = {}
        for name in {self._places[image][0] for image in images}:
            try:
                with h5py.File(self.folder / name, locking=False) as file:
                    boxes, vectors = file["bboxes"], file["features"]
                    for image in {image for image in images if self._places[image][0] == name}:
                        (_, row, width, height), count = self._places[image], self.counts[image]
                        values = vectors[row, :count] if features else np.empty((count, 0), np.float32)
                        loaded[image] = Regions(width, height, boxes[row, :count], values)
            except (OSError, KeyError, IndexError) as error:
                raise _unreadable(self.folder / name, error) from error
        return [loaded[image] for image in images]


class FoundObjectFiles(ReadInPlace):
    source: ObjectFiles

    def __init__(self, index: Path) -> None:
        super().__init__(ObjectFiles(index))

    def preview(self) -> RegionPreview:
        self.source.require_shards()
        return super().preview()


def index_of(file: Path) -> Path | None:
    """The index that belongs to one of these files."""
    if file.name in (MERGED, MERGED_INDEX):
        return file.with_name(MERGED_INDEX)
    return file.with_name(INDEX) if re.fullmatch(r"gqa_objects_(\d+\.h5|info\.json)", file.name) else None


def _unreadable(shard: Path, error: Exception) -> NmnError:
    if not shard.is_file():
        return NmnError(f"{shard} is missing. Download it again.")
    refuse_other_kind(shard, "GQA's HDF5", ("an HDF5 file",), CONVERT)
    if isinstance(error, KeyError):
        return NmnError(f"{shard} seems to be another tool's HDF5 file, without `features` and `bboxes`. {CONVERT}")
    return NmnError(f"{shard} is cut short ({cause_of(error)}). Download it again.")
