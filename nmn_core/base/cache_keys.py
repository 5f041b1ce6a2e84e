"""The keys of what is derived: stamps of the input files, and of the code that derives it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic_core import from_json, to_json

from nmn_core.base.cache import Entry, cache_folder, digest, lock
from nmn_core.base.cache_jobs import mark_in_use
from nmn_core.base.code_stamps import core_stamp, file_stamp
from nmn_core.base.files import files_in, write_text


def cached(name: str, key: object, build: Callable[[Path], object]) -> Path:
    """The file or folder that `build` writes for this key. It is built again when the code of `build` changes."""
    return Entry(name, [key, file_stamp(build)]).get(build)


def is_cached(name: str, key: object, build: Callable[[Path], object]) -> bool:
    """Whether `cached` would find its entry. Nothing is built."""
    return Entry(name, [key, file_stamp(build)]).exists


def core_entry(name: str, key: object) -> Entry:
    """An entry that is derived again after any change to what the core computes."""
    return Entry(name, [key, core_stamp()])


def stamp(paths: Iterable[Path]) -> str:
    """Changes whenever one of the files does, or any file in one of the folders. A new mode or owner is no change."""
    files = [file for path in paths for file in files_in(path)]
    found = [file.stat() for file in files]
    identity = digest(
        [(os.path.realpath(file), info.st_size, info.st_mtime_ns) for file, info in zip(files, found, strict=True)]
    )
    return digest(identity, _first_times(identity, found))


def _first_times(identity: str, found: list[os.stat_result]) -> list[int]:
    """Only a file's ctime shows an edit that kept its size and its mtime. A chmod moves it too, and is told apart."""
    path = cache_folder() / f"stamps-{identity}.json"
    mark_in_use(path)
    now = [[info.st_ctime_ns, info.st_mode, info.st_uid, info.st_gid, info.st_nlink] for info in found]
    with lock(path):
        try:
            firsts, before = from_json(path.read_bytes())
        except (OSError, ValueError):
            firsts, before = [times[0] for times in now], None
        if before != now:
            triples = zip(firsts, before or now, now, strict=True)
            firsts = [new[0] if old[0] != new[0] and old[1:] == new[1:] else first for first, old, new in triples]
            write_text(path, to_json([firsts, now]).decode())
    return firsts
