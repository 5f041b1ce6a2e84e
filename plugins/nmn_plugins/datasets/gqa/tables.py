"""Chooses among a folder's tables of regions, and imports them into the cache."""

import os
import re
from collections.abc import Callable, Collection
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np

from nmn_core import RegionFiles, RegionPreview, cached, stamp, write_regions
from nmn_core.kit import FoundRegions, is_cached, is_gzipped, reserve, say, track, unzipped_size
from nmn_plugins.datasets.gqa.tsv import Table
from nmn_schemas import NmnError

LABELLED_SPLITS = {"train", "val", "testdev"}
SEARCHED_GZIP_BYTES = 100_000_000  # A larger gzipped table takes too long to search for an image.
_TABLE_NAME = re.compile(r"([^.].*\.tsv)(\.\d+)?(\.gz)?", re.IGNORECASE)


def table_files(folder: Path) -> list[Path]:
    """Less those that are there in a handier form too: a gzipped one unzipped, or a shard (`.tsv.0`) merged."""
    named = {entry.name: _TABLE_NAME.fullmatch(entry.name) for entry in os.scandir(folder) if entry.is_file()}
    handier = {name: {found[1], found[1] + (found[2] or "")} - {name} for name, found in named.items() if found}
    return [folder / name for name in sorted(handier) if handier.keys().isdisjoint(handier[name])]


def with_other_shards(path: Path) -> list[Path]:
    if not (own := _TABLE_NAME.fullmatch(path.name)) or not own[2]:
        return [path]
    shards = re.compile(rf"{re.escape(own[1])}\.\d+{re.escape(own[3] or '')}")
    return [each for each in sorted(path.parent.iterdir()) if shards.fullmatch(each.name)]


def tables_for(tables: list[Table], splits: list[str]) -> list[Table]:
    """A table that is named for another split is left out, since each takes long to import."""
    wanted = {split.partition("-")[0] for split in splits}
    if wanted == {"testdev"} and (own := [table for table in tables if "testdev" in _splits_of(table)]):
        return own
    if not wanted <= LABELLED_SPLITS:  # The images of test and challenge may be in any of them.
        return tables
    return [table for table in tables if not _splits_of(table) or _splits_of(table) & wanted]


def _splits_of(table: Table) -> set[str]:
    return LABELLED_SPLITS & set(table.path.name.partition(".")[0].split("_"))


class FoundTables(FoundRegions):
    """Tables of one layout. The detector's vocabularies are looked for beside each, and then in `root`."""

    def __init__(self, tables: list[Table], root: Path) -> None:
        assert tables[0].layout
        self.tables = tables
        self.root = root
        self.extractor = tables[0].layout.extractor

    def open(self) -> RegionFiles:
        copies = {table: self._imported(table) for table in self.tables}
        for first, second in combinations(self.tables, 2):
            if _splits_of(first) == _splits_of(second):
                _require_agreement(*(RegionFiles([copies[table]], [table.path]) for table in (first, second)))
        return RegionFiles(list(copies.values()), [table.path for table in self.tables])

    def preview(self) -> RegionPreview:
        sizes = {table.sample[0][0].features.shape[1]: table.path for table in self.tables}
        if len(sizes) > 1:
            told = " and ".join(f"{path} has {size}" for size, path in sizes.items())
            raise NmnError(f"{told} features per region, so two extractors made them. Pick one with --regions.")
        images = sum(unzipped_size(each.path) / fmean(length for _, length in each.sample) for each in self.tables)
        per_image = fmean(len(regions.boxes) for table in self.tables for regions, _ in table.sample)
        cache_bytes = sum(_imported_bytes(table) for table in self.tables if not self._is_imported(table))
        return RegionPreview(self.extractor, next(iter(sizes)), per_image, round(images), cache_bytes)

    def lacks(self, images: Collection[str]) -> bool:
        return all(self._table_lacks(table, set(images)) for table in self.tables)

    def _table_lacks(self, table: Table, images: set[str]) -> bool:
        if self._is_imported(table):
            return images.isdisjoint(RegionFiles([self._imported(table)]).counts)
        if is_gzipped(table.path) and table.path.stat().st_size > SEARCHED_GZIP_BYTES:
            return False
        return table.lacks(images)

    def _is_imported(self, table: Table) -> bool:
        return is_cached(*self._copy_of(table))

    def _imported(self, table: Table) -> Path:
        return cached(*self._copy_of(table))

    def _copy_of(self, table: Table) -> tuple[str, object, Callable[[Path], None]]:
        pairs = [
            [folder / f"{kind}_vocab.txt" for kind in ("objects", "attributes")]
            for folder in (table.path.parent, self.root)
        ]
        vocabularies = next((pair for pair in pairs if all(map(Path.is_file, pair))), [])

        def write(path: Path) -> None:
            say(f"Importing {table.path}")
            reserve(_imported_bytes(table), table.path.name)
            with table.reading():
                write_regions(path, self.extractor, track(table.rows(vocabularies), f"Importing {table.path.name}"))

        return "tsv.h5", stamp([table.path, *vocabularies]), write

    def __str__(self) -> str:
        return ", ".join(str(table.path) for table in self.tables)


def _imported_bytes(table: Table) -> int:
    """Base64 holds three bytes in four."""
    with table.reading():
        return unzipped_size(table.path) * 3 // 4


def _require_agreement(first: RegionFiles, second: RegionFiles) -> None:
    """Otherwise the one whose name sorts last would win, with no sign of it."""
    if image := min(first.counts.keys() & second.counts.keys(), default=None):
        ours, theirs = (source.read([image])[0].features for source in (first, second))
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-2):
            raise NmnError(f"{first} and {second} have different features for {image!r}. Pick one with --regions.")
