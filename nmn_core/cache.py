"""Derived files, each named by a digest of everything that it depends on."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from pydantic_core import to_json

from nmn_core.console import say
from nmn_core.files import atomic
from nmn_schemas import NmnError

# Raise this when the core changes what it derives.
LAYOUT = 2
ANNOUNCED_BYTES = 10_000_000


def digest(*parts: object) -> str:
    """Runs and region files store some of these, so the recipe must never change."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:24]


def cache_path(name: str, key: object) -> Path:
    folder = Path(os.environ.get("NMN_CACHE") or user_cache_path("nmn", appauthor=False)).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{Path(name).stem}-{digest(LAYOUT, key)}{Path(name).suffix}"


def lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


def cached(name: str, key: object, build: Callable[[Path], object]) -> Path:
    """The file or folder for this key. One process builds it while others wait, and it appears only when whole."""
    path = cache_path(name, key)
    if not path.exists():
        with lock(path):
            if not path.exists():
                with atomic(path) as scratch:
                    build(scratch)
    return path


def reserve(path: Path, size: int, what: str, other_way: str = "") -> None:
    """Announces a large file, and refuses it if the disk has no room."""
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise NmnError(
            f"The cache of {what} needs {size / 1e9:.1f} GB, and {path.parent} has {free / 1e9:.1f} GB free. "
            f"Set NMN_CACHE to a larger disk{other_way}."
        )
    if size > ANNOUNCED_BYTES:
        say(f"Caching {what}: {size / 1e9:.2f} GB in {path.parent}")
