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
from nmn_core.base.code_stamps import file_stamp
from nmn_core.base.console import say
from nmn_core.base.files import atomic, files_in, remove, write_text
from nmn_core.base.printing import size_text
from nmn_schemas import NmnError

ANNOUNCED_BYTES = 10_000_000


def digest(*parts: object) -> str:
    """Runs and region files store some of these, so the recipe must never change."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:24]


class NotCached(Exception):
    """Raised in place of building an entry, while `is_cached` looks."""


class Seal(BaseModel):
    """What an entry held when it was finished. One that is still being filled lists no files."""

    data: str | None = None  # the dataset that it was derived for
    checksums: dict[str, int] = {}
    changes: str = ""  # a digest of the files' sizes and times. While it holds, they need not be read.


derived_for: ContextVar[str | None] = ContextVar("derived_for", default=None)
_looking = ContextVar("looking", default=False)


def cache_folder() -> Path:
    folder = Path(os.environ.get("NMN_CACHE") or user_cache_path("nmn", appauthor=False)).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


def cached(name: str, key: object, build: Callable[[Path], object]) -> Path:
    """The file or folder for this key and this code. One process builds it while others wait.

    It appears only when whole, and is built again if it has been damaged since.
    """
    return _entry(name, [key, file_stamp(build)], build, finished=True)


def growing(name: str, key: object, create: Callable[[Path], object]) -> Path:
    """An entry that its user goes on to fill, and may then `seal`."""
    return _entry(name, key, create, finished=False)


def _entry(name: str, key: object, build: Callable[[Path], object], finished: bool) -> Path:
    path = cache_folder() / f"{Path(name).stem}-{digest(key)}{Path(name).suffix}"
    mark_in_use(path)
    if _is_unchanged(path):
        return path
    require_no_looking()
    with lock(path):
        if not _is_sound(path):
            remove(path)
            with atomic(path) as scratch:
                build(scratch)
            _write_seal(path, _checksums(path) if finished else {})
    return path


def seal(path: Path) -> None:
    with lock(path):
        if not (read_seal(path) or Seal()).checksums:
            _write_seal(path, _checksums(path))


def seal_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.seal")


def read_seal(path: Path) -> Seal | None:
    try:
        return Seal.model_validate_json(seal_path(path).read_bytes()) if path.exists() else None
    except (OSError, ValidationError):
        return None


def _write_seal(path: Path, checksums: dict[str, int]) -> None:
    sealed = Seal(data=derived_for.get(), checksums=checksums, changes=_changes(path, checksums))
    write_text(seal_path(path), sealed.model_dump_json())


def _is_unchanged(path: Path) -> bool:
    sealed = read_seal(path)
    return sealed is not None and sealed.changes == _changes(path, sealed.checksums)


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


def _changes(path: Path, names: Iterable[str]) -> str:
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


def is_cached(step: Callable[[], object]) -> bool:
    """Whether the step finds all that it needs in the cache. Nothing is built."""
    token = _looking.set(True)
    try:
        step()
    except NotCached:
        return False
    finally:
        _looking.reset(token)
    return True


def require_no_looking() -> None:
    if _looking.get():
        raise NotCached


def require_room(size: int, what: str, other_way: str = "") -> None:
    folder = cache_folder()
    free = shutil.disk_usage(folder).free
    if size > free:
        raise NmnError(
            f"The cache of {what} needs {size_text(size)}, and {folder} has {size_text(free)} free. "
            f"Set NMN_CACHE to a larger disk, or free some with `nmn cache clean`{other_way}."
        )


def reserve(size: int, what: str, other_way: str = "") -> None:
    """Announces a large file, and refuses it if the disk has no room."""
    require_room(size, what, other_way)
    if size > ANNOUNCED_BYTES:
        say(f"Caching {what}: {size_text(size)} in {cache_folder()}")
