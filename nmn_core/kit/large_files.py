"""Opens files that may be gzipped, and estimates from its start how much a large file holds."""

import gzip
import io
import zlib
from pathlib import Path

from nmn_core.base.file_kinds import file_kind

FIRST_BYTES = 1 << 18
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


def is_gzipped(path: Path) -> bool:
    """By its bytes, since browsers unzip a download and keep its name."""
    return file_kind(path) == "gzipped"


def open_unzipped(path: Path, buffer: int = 1 << 13) -> io.BufferedReader:
    return io.BufferedReader(gzip.open(path) if is_gzipped(path) else io.FileIO(path), buffer)


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(FIRST_BYTES)


def unzipped_size(path: Path) -> int:
    size = path.stat().st_size
    if not is_gzipped(path):
        return size
    start = first_bytes(path)
    return len(zlib.decompressobj(wbits=31).decompress(start)) * size // len(start)


def estimated_count(path: Path, key: str) -> int:
    """About how often a JSON file has this key."""
    start = first_bytes(path)
    return start.count(f'"{key}"'.encode()) * path.stat().st_size // max(len(start), 1)
