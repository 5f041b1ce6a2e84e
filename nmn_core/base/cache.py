"""Derived files, each named by a digest of everything that it depends on."""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from nmn_core.base.cache_jobs import mark_in_use
from nmn_core.base.console import say, size_text
from nmn_core.base.files import atomic, files_in, remove, write_text
from nmn_schemas import NmnError

ANNOUNCED_BYTES = 10_000_000


def digest(*parts: object) -> str:
    """Runs and region files store some of these, so the recipe must never change."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:24]


class Seal(BaseModel):
    """What an entry held when it was finished. One that is still being filled lists no files."""

    data: str | None = None  # the dataset that it was derived for
    checksums: dict[str, int] = {}
    changes: str = ""  # a digest of the files' sizes and times. While it holds, they need not be read.


# It only labels new entries, for `nmn cache list` and `nmn cache clean --data`.
derived_for: ContextVar[str | None] = ContextVar("derived_for", default=None)


def cache_folder() -> Path:
    folder = Path(os.environ.get("NMN_CACHE") or user_cache_path("nmn", appauthor=False)).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


class Entry:
    """A file or folder of the cache. Its key holds all that it depends on."""

    def __init__(self, name: str, key: object) -> None:
        self.path = cache_folder() / f"{Path(name).stem}-{digest(key)}{Path(name).suffix}"

    @property
    def exists(self) -> bool:
        """Whether it has been finished."""
        return bool((read_seal(self.path) or Seal()).checksums)

    def get(self, build: Callable[[Path], object], finished: bool = True) -> Path:
        """One process builds it while others wait. It appears only when whole, and is built again if it is damaged."""
        mark_in_use(self.path)
        if _is_unchanged(self.path):
            return self.path
        with lock(self.path):
            if not _is_sound(self.path):
                remove(self.path)
                with atomic(self.path) as scratch:
                    build(scratch)
                _write_seal(self.path, _checksums(self.path) if finished else {})
        return self.path

    def finish(self) -> None:
        """Seals an entry that was filled after it was made."""
        with lock(self.path):
            if not self.exists:
                _write_seal(self.path, _checksums(self.path))


def growing(name: str, key: object, create: Callable[[Path], object]) -> Path:
    """An entry that its user goes on to fill."""
    return Entry(name, key).get(create, finished=False)


def seal_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.seal")


def read_seal(path: Path) -> Seal | None:
    try:
        return Seal.model_validate_json(seal_path(path).read_bytes()) if path.exists() else None
    except (OSError, ValidationError):
        return None


def _write_seal(path: Path, checksums: dict[str, int]) -> None:
    sealed = Seal(data=derived_for.get(), checksums=checksums, changes=sizes_and_times(path, checksums))
    write_text(seal_path(path), sealed.model_dump_json())


def _is_unchanged(path: Path) -> bool:
    sealed = read_seal(path)
    return sealed is not None and sealed.changes == sizes_and_times(path, sealed.checksums)


def _is_sound(path: Path) -> bool:
    """A copied cache has other times and the same bytes."""
    if _is_unchanged(path):
        return True
    if (sealed := read_seal(path)) is None:
        return False
    if not sealed.checksums.items() <= _checksums(path).items():
        say(f"{path} is damaged, and is built again.")
        return False
    _write_seal(path, sealed.checksums)
    return True


def sizes_and_times(path: Path, names: Iterable[str]) -> str:
    try:
        found = [(path / name).stat() for name in names]
    except OSError:
        return "missing"
    return digest([(info.st_size, info.st_mtime_ns, info.st_ctime_ns) for info in found])


def _checksums(path: Path) -> dict[str, int]:
    return {file.relative_to(path).as_posix(): _checksum(file) for file in files_in(path)}


def _checksum(file: Path) -> int:
    total = 0
    with file.open("rb", buffering=0) as opened:
        while chunk := opened.read(1 << 20):
            total = zlib.crc32(chunk, total)
    return total


def require_room(size: int, what: str, other_way: str = "", reusable: int = 0) -> None:
    """`reusable` is how much of `size` the cache may turn out to hold already."""
    folder = cache_folder()
    free = shutil.disk_usage(folder).free
    if size > free + reusable:
        raise NmnError(
            f"The cache of {what} needs {size_text(size)}, and {folder} has {size_text(free)} free. "
            f"Set NMN_CACHE to a larger disk, or free some with `nmn cache clean`{other_way}."
        )


def reserve(size: int, what: str, other_way: str = "") -> None:
    """Announces a large file, and refuses it if the disk has no room."""
    require_room(size, what, other_way)
    if size > ANNOUNCED_BYTES:
        say(f"Caching {what}: {size_text(size)} in {cache_folder()}")
