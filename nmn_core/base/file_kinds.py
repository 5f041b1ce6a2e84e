"""Names the kind of a file that is not what was expected, so that it is not mistaken for a damaged one."""

import codecs
import re
from collections.abc import Collection
from pathlib import Path

from nmn_schemas import NmnError

JSON_KINDS = ("a JSON list", "a JSON object", "JSON Lines")
_START = 1 << 16
_RESAVE = "Load it with the library that wrote it, and save it in that form."
# A pattern for a file's first bytes: its kind, and how to convert it.
_KINDS = {
    rb"PK\x03\x04.{26}[^/]*/data\.pkl": ("a torch checkpoint", _RESAVE),
    rb"PK\x03\x04.{26}[\w-]+\.npy": ("a numpy archive", _RESAVE),
    rb"PK\x03\x04.*(\[Content_Types\]\.xml|xl/)": ("an Office document", _RESAVE),
    rb"PK\x03\x04": ("a zip archive", "Unpack it."),
    rb"\x1f\x8b": ("gzipped", "Unpack it with gunzip."),
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar": ("an archive", "Unpack it."),
    rb"\x89HDF": ("an HDF5 file", _RESAVE),
    rb"\x93NUMPY": ("a numpy array", _RESAVE),
    rb"\x80[\x02-\x05]": ("a pickle", _RESAVE),
    rb"PAR1": ("a Parquet table", _RESAVE),
    rb"ARROW1|\xff{4}": ("an Arrow table", _RESAVE),
    rb"SQLite format": ("an SQLite database", _RESAVE),
    rb".{16}\xde\xc0\xef\xbe": ("an LMDB database", _RESAVE),
    rb".{4}\x00{4}\{\"": ("a safetensors file", _RESAVE),
    rb"\xff\xfe|\xfe\xff": ("UTF-16 text", "Save it as UTF-8."),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the file itself with `git lfs pull`."),
    rb"(?i)\s*<(!doctype html|html)": ("a web page", "Download the file itself."),
    rb"\s*\{[^\n]*\}\s*\n\s*\{": ("JSON Lines", "Join its records in that form."),
    rb"\s*\{": ("a JSON object", "Save its records in that form."),
    rb"\s*\[": ("a JSON list", "Save its records in that form."),
}


def _recognised(path: Path) -> tuple[str, str] | None:
    with path.open("rb") as file:
        start = file.read(_START).removeprefix(codecs.BOM_UTF8)
    return next((kind for pattern, kind in _KINDS.items() if re.match(pattern, start, re.DOTALL)), None)


def file_kind(path: Path) -> str | None:
    """Such as "gzipped", "a numpy archive" or "JSON Lines". Plain text and unknown kinds give None."""
    found = _recognised(path)
    return found and found[0]


def refuse_other_kind(path: Path, wanted: str, accepted: Collection[str] = (), remedy: str | None = None) -> None:
    """`wanted` says what nmn reads here, and `accepted` lists the kinds of `file_kind` that may be that."""
    if (found := _recognised(path)) and found[0] not in accepted:
        advice = remedy if remedy and found[1] == _RESAVE else found[1]
        raise NmnError(f"{path} seems to be {found[0]}, and nmn reads {wanted} here. {advice}")
