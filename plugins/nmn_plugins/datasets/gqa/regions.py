"""Finds the region features in a GQA folder, or in what --regions names."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nmn_core import RegionFiles
from nmn_core.kit import FoundRegions, ReadInPlace, file_kind
from nmn_plugins.datasets.gqa.found_regions import WANTED
from nmn_plugins.datasets.gqa.npz import NPZ, FoundNpzFiles, holds_regions, npz_files, read_npz
from nmn_plugins.datasets.gqa.object_files import HDF5, INDEX, MERGED, MERGED_INDEX, FoundObjectFiles, index_of
from nmn_plugins.datasets.gqa.tables import FoundTables, table_files, tables_for, with_other_shards
from nmn_plugins.datasets.gqa.tsv import BOTTOM_UP, LXMERT, Table
from nmn_schemas import NmnError

# Pictures are too many to list on every command.
_PASSED_OVER = ("images", "allImages")
_OTHER_FEATURES = ("*obj36*", "*.lmdb/data.mdb", "gqa_objects*.h5", "objectFeatures.zip")


def find_regions(root: Path, splits: list[str], chosen: Path | None, preferred: str | None) -> FoundRegions | None:
    """`preferred` names the extractor to take where there are several. What is `chosen` is read, or refused."""
    if chosen and chosen.is_file():
        return _in_file(chosen, root)
    found = _in_folder(chosen or root, root, splits, preferred)
    if chosen and found is None:
        refuse_unread_features(chosen)
        raise NmnError(f"{chosen} has no region features for {' + '.join(splits)}. Give --regions {WANTED}.")
    return found


def _in_file(path: Path, root: Path) -> FoundRegions:
    if index := index_of(path):
        if not index.is_file():
            raise NmnError(f"{path} needs {index.name} beside it.")
        return FoundObjectFiles(index)
    if file_kind(path) == "an HDF5 file" or path.suffix == ".h5":
        return ReadInPlace(RegionFiles([path]))
    if path.suffix == ".npz":
        read_npz(path)
        raise NmnError(f"{path} holds one image's regions. Give --regions its folder.")
    return in_tables([path], root)


def in_tables(paths: list[Path], root: Path) -> FoundRegions:
    tables = [Table(shard) for path in paths for shard in with_other_shards(path)]
    for table in tables:
        if table.layout is None:
            raise table.refusal()
    return FoundTables(tables, root)


def _in_folder(folder: Path, root: Path, splits: list[str], preferred: str | None) -> FoundRegions | None:
    near = _near(folder)
    finders: dict[str | None, Callable[[], FoundRegions | None]] = {
        HDF5: partial(_object_files, near),
        LXMERT.extractor: partial(_tables, near, root, splits, LXMERT.extractor),
        BOTTOM_UP.extractor: partial(_tables, near, root, splits, BOTTOM_UP.extractor),
        NPZ: partial(_npz_files, near),
    }
    order = sorted(finders, key=lambda extractor: extractor != preferred)
    return next(filter(None, (finders[extractor]() for extractor in order)), None)


def _object_files(folders: list[Path]) -> FoundRegions | None:
    """Merging the shards leaves their index behind, also where they are then deleted."""
    for folder in folders:
        only_merged = (folder / MERGED).is_file() and not any(folder.glob("gqa_objects_*.h5"))
        for name in (MERGED_INDEX, INDEX) if only_merged else (INDEX, MERGED_INDEX):
            if (folder / name).is_file():
                return FoundObjectFiles(folder / name)
    return None


def _tables(folders: list[Path], root: Path, splits: list[str], extractor: str) -> FoundRegions | None:
    tables = tables_for([Table(path) for folder in folders for path in table_files(folder)], splits)
    for table in tables:
        if table.layout is None and "obj36" in table.path.name:  # LXMERT's own, which no other may stand in for
            raise table.refusal()
    fitting = [table for table in tables if table.layout and table.layout.extractor == extractor]
    return FoundTables(fitting, root) if fitting else None


def _npz_files(folders: list[Path]) -> FoundRegions | None:
    if holds_regions(folders[0]):
        return FoundNpzFiles(folders[:1])
    holding = list(filter(holds_regions, _and_below(folders[1:])))
    return FoundNpzFiles(holding) if holding else None


def refuse_unread_features(folder: Path) -> None:
    """Where no regions were found, names a file that its owner may take for them."""
    near = _near(folder)
    try:
        for path in (path for each in near for path in table_files(each)):
            if (table := Table(path)).layout is None:
                raise table.refusal()
        for each in _and_below(near):
            if (first := next(npz_files(each), None)) is not None:
                read_npz(first)
        for path in (path for each in near for pattern in _OTHER_FEATURES for path in each.glob(pattern)):
            if path.is_file():
                _in_file(path, folder)
    except NmnError as error:
        raise NmnError(f"{folder} has no region features that nmn reads. {error}") from error


def _near(folder: Path) -> list[Path]:
    return _and_below([folder])


def _and_below(folders: list[Path]) -> list[Path]:
    """These folders, and then those directly in them."""
    inner = [
        Path(entry)
        for folder in folders
        for entry in os.scandir(folder)
        if entry.is_dir() and not entry.name.startswith(".") and entry.name not in _PASSED_OVER
    ]
    readable = [folder for folder in sorted(inner) if os.access(folder, os.R_OK | os.X_OK)]
    return list(dict.fromkeys([*folders, *readable]))
