"""GQA's region features: its own HDF5 files, or LXMERT's TSV."""

import base64
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from nmn_core import RegionFiles, Regions, RegionSource, cached, write_regions
from nmn_core.cache import reserve
from nmn_core.console import say, track
from nmn_core.datasets.dataset import RECORD_ERRORS
from nmn_core.files import json_entries, stamp
from nmn_schemas import NmnError
from nmn_schemas.errors import explain
from nmn_schemas.words import normal_id, normal_word

TSV, HDF5 = "lxmert-tsv", "gqa-objects"
SURE_NAME, SURE_ATTRIBUTE = 0.15, 0.1  # the detector's confidence below which a label is left out
SAMPLE_BYTES = 1 << 18


def find_regions(root: Path, splits: list[str], chosen: Path | None, preferred: str | None) -> RegionSource | None:
    if chosen and chosen.is_file() and chosen.suffix == ".h5" and not chosen.name.startswith("gqa_objects"):
        return RegionFiles([chosen])
    if chosen and chosen.is_file() and ".tsv" in chosen.suffixes:
        return _imported([chosen], root)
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
    return _imported(tables, root) if tables else None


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


def _imported(tables: list[Path], root: Path) -> RegionFiles:
    def write(table: Path, vocabularies: list[Path], path: Path) -> None:
        say(f"Importing {table}")
        with _reading(table):
            size = _imported_size(table)
        reserve(path, size, table.name)
        with _reading(table):
            write_regions(path, TSV, track(read_tsv(table, vocabularies), f"Importing {table.name}"))

    paths = []
    for table in tables:
        pairs = [
            [folder / f"{kind}_vocab.txt" for kind in ("objects", "attributes")] for folder in (table.parent, root)
        ]
        vocabularies = next((pair for pair in pairs if all(map(Path.is_file, pair))), [])
        paths.append(cached("tsv.h5", stamp([table, *vocabularies]), partial(write, table, vocabularies)))
    return RegionFiles(paths, tables)


@contextmanager
def _reading(table: Path) -> Iterator[None]:
    try:
        yield
    except (NmnError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise NmnError(f"{table}: {explain(error)}. Download or extract it again.") from error


def _imported_size(table: Path) -> int:
    """Base64 holds three bytes in four. A gzipped table's ratio is estimated from its start."""
    if table.suffix != ".gz":
        return table.stat().st_size * 3 // 4
    with table.open("rb") as file:
        start = file.read(SAMPLE_BYTES)
    return len(zlib.decompressobj(wbits=31).decompress(start)) * table.stat().st_size * 3 // (4 * max(len(start), 1))


def read_tsv(path: Path, vocabularies: list[Path]) -> Iterator[tuple[str, Regions]]:
    """Streams the rows. With the detector's two vocabularies, they have labels."""
    # Lines are ids, so blank ones must keep their places. A line's first synonym stands for it.
    words = [
        [normal_word(line.partition(",")[0]) for line in each.read_text("utf-8-sig").splitlines()]
        for each in vocabularies
    ]
    if not all(words):
        raise NmnError(f"its vocabulary {vocabularies[words.index([])]} is empty")
    with gzip.open(path, "rb") if path.suffix == ".gz" else path.open("rb", buffering=1 << 20) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                yield _row(line.rstrip().split(b"\t"), words)
            except RECORD_ERRORS as error:
                raise NmnError(f"line {number} is damaged or cut short ({explain(error)})") from error


def _row(fields: list[bytes], words: list[list[str]]) -> tuple[str, Regions]:
    if len(fields) != 10:
        raise ValueError(f"it has {len(fields)} columns, not 10")
    image, height, width, names, name_scores, attributes, attribute_scores, count, boxes, features = fields

    def array(field: bytes, dtype: type = np.float32) -> np.ndarray:
        return np.frombuffer(base64.b64decode(field), dtype).reshape(int(count), -1)

    def labels(ids: bytes, scores: bytes, listed: list[str], floor: float) -> list[str]:
        sure = (array(scores)[:, 0] >= floor).tolist()
        return [
            listed[index] if ok and index < len(listed) else ""
            for index, ok in zip(array(ids, np.int64)[:, 0].tolist(), sure, strict=True)
        ]

    regions = Regions(float(width), float(height), array(boxes), array(features))
    if words:
        named = labels(names, name_scores, words[0], SURE_NAME)
        regions.labels = list(zip(named, labels(attributes, attribute_scores, words[1], SURE_ATTRIBUTE), strict=True))
    return normal_id(image.decode("utf-8-sig")), regions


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
            except RECORD_ERRORS as error:
                raise NmnError(f"{index}, image {image!r}: {explain(error)}.") from error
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
                    f"{self.folder / name} is missing or cut short ({explain(error)}). Download it again."
                ) from error
        return [loaded[image] for image in images]
