"""Finds GQA's region features, and reads its own HDF5 files."""

from pathlib import Path

import h5py
import numpy as np

from nmn_core import RegionFiles, Regions, RegionSource
from nmn_core.kit import json_entries
from nmn_plugins.datasets.gqa.tsv import TSV, imported
from nmn_schemas import NmnError, cause_of

HDF5 = "gqa-objects"


def find_regions(root: Path, splits: list[str], chosen: Path | None, preferred: str | None) -> RegionSource | None:
    if chosen and chosen.is_file() and chosen.suffix == ".h5" and not chosen.name.startswith("gqa_objects"):
        return RegionFiles([chosen])
    if chosen and chosen.is_file() and ".tsv" in chosen.suffixes:
        return imported([chosen], root)
    folder = root if chosen is None else chosen if chosen.is_dir() else chosen.parent
    tables = _tables(folder, splits) if chosen is None or chosen.is_dir() else []
    indexes = [path for pattern in ("", "*/") for path in sorted(folder.glob(f"{pattern}gqa_objects*_info.json"))]
    if chosen and chosen.is_file():
        merged = chosen.name in ("gqa_objects.h5", "gqa_objects_merged_info.json")
        indexes = [path for path in indexes if ("merged" in path.name) == merged]
    if indexes and not (tables and preferred == TSV):
        return ObjectFiles(indexes[0])
    if chosen and not tables:
        raise NmnError(f"{chosen} is not a TSV of regions, a region file, or beside a gqa_objects_info.json.")
    return imported(tables, root) if tables else None


def _tables(folder: Path, splits: list[str]) -> list[Path]:
    """A table that is named for another split is left out, since each takes long to import."""
    found = [
        path
        for pattern in ("[!.]*.tsv", "[!.]*.tsv.gz", "*/[!.]*.tsv", "*/[!.]*.tsv.gz")
        for path in sorted(folder.glob(pattern))
    ]
    found = [path for path in found if not (path.suffix == ".gz" and path.with_suffix("") in found)]
    wanted = {split.partition("-")[0] for split in splits}
    names = {path: {"train", "val", "testdev"} & set(path.name.partition(".")[0].split("_")) for path in found}
    if wanted == {"testdev"} and any("testdev" in each for each in names.values()):
        return [path for path in found if "testdev" in names[path]]
    # LXMERT's testdev table holds the images of test and challenge too.
    return [
        path for path in found if not names[path] or names[path] & wanted or not wanted <= {"train", "val", "testdev"}
    ]


class ObjectFiles(RegionSource):
    """`gqa_objects_N.h5` with `gqa_objects_info.json`, or the merged `gqa_objects.h5`, read in place."""

    extractor = HDF5

    def __init__(self, index: Path) -> None:
        self.folder, self.counts = index.parent, {}
        self._places: dict[str, tuple[str, int, float, float]] = {}
        for image, info in json_entries(index):
            try:
                # Shards are uneven, so a row is never computed from another field.
                name, row = (
                    ("gqa_objects.h5", info["index"])
                    if "merged" in index.name
                    else (f"gqa_objects_{int(info['file'])}.h5", info["idx"])
                )
                self._places[image] = (name, int(row), float(info["width"]), float(info["height"]))
                self.counts[image] = int(info["objectsNum"])
            except (KeyError, ValueError, TypeError) as error:
                raise NmnError(f"{index}, image {image!r}: {cause_of(error)}.") from error
        self.files = [index, *(self.folder / name for name in sorted({place[0] for place in self._places.values()}))]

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
                raise NmnError(
                    f"{self.folder / name} is missing or cut short ({cause_of(error)}). Download it again."
                ) from error
        return [loaded[image] for image in images]
