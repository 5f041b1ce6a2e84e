"""`nmn cache list` and `nmn cache clean`."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nmn_core.base.cache import Seal, cache_folder, read_seal
from nmn_core.base.cache_jobs import entries_in_use, jobs_lock
from nmn_core.base.files import files_in, remove
from nmn_schemas import NmnError, suggest

# An entry, and the hidden files around it. Nothing else in the folder is ours to remove.
_OURS = re.compile(r"\.?((.+)-[0-9a-f]{24}(?:\.(?!lock|seal|partial)\w+)?)(?:\.(?:locks?|seal|partial|safetensors))*")


@dataclass
class CacheEntry:
    name: str
    kind: str
    data: str | None
    in_use: bool
    bytes: int = 0
    paths: list[Path] = field(default_factory=list, repr=False)


def list_cache() -> list[CacheEntry]:
    """The largest first."""
    with jobs_lock(cache_folder()):
        return _entries()


def clean_cache(data: str | None = None, kinds: Collection[str] = ()) -> tuple[list[CacheEntry], list[CacheEntry]]:
    """Removes the entries for this data and of these kinds. Returns them, and those that a running job keeps."""
    kinds = [kinds] if isinstance(kinds, str) else kinds
    with jobs_lock(cache_folder()):
        entries = _entries()
        for kind in set(kinds) - (present := {each.kind for each in entries}):
            raise NmnError(f"The cache holds nothing of the kind {kind!r}. {suggest(kind, present)}".strip())
        places = data and {data, os.path.abspath(Path(data).expanduser())}  # noqa: PTH100
        if places and not any(each.data in places for each in entries):
            raise NmnError(f"The cache holds nothing for {data}. `nmn cache list` shows what it has.")
        chosen = [each for each in entries if (not places or each.data in places) and (not kinds or each.kind in kinds)]
        removed = [each for each in chosen if not each.in_use]
        for path in (path for each in removed for path in each.paths):
            remove(path)
    return removed, [each for each in chosen if each.in_use]


def _entries() -> list[CacheEntry]:
    folder = cache_folder()
    used = entries_in_use(folder)
    entries: dict[str, CacheEntry] = {}
    for path in folder.iterdir():
        if found := _OURS.fullmatch(path.name):
            name, kind = found.groups()
            if name not in entries:
                entries[name] = CacheEntry(name, kind, (read_seal(folder / name) or Seal()).data, name in used)
            entries[name].paths.append(path)
            with suppress(FileNotFoundError):  # A running job has renamed it.
                entries[name].bytes += sum(file.stat().st_size for file in files_in(path))
    return sorted(entries.values(), key=lambda each: -each.bytes)
