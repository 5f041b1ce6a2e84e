"""The picture that a cell holds or names."""

import base64
import posixpath
import re
import unicodedata
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from nmn_core.kit import image_id
from nmn_plugins.datasets.table.cells import is_filled, text_of, unquoted, value_of
from nmn_schemas import NmnError

# How JPEG, PNG, GIF, WebP, BMP and TIFF begin in base64. The rest is long enough to be no file's name.
_BASE64 = re.compile(r"(?:data:image/[\w.+-]+;base64,|b')?(?=(?:/9j/|iVBOR|R0lGOD|UklGR|Qk|SUkq|TU0A)[\w+/]{40})")


class Held(NamedTuple):
    """A picture inside a table."""

    content: bytes
    name: str


def picture_in(cell: Any) -> Held | str:
    """The picture itself, or its file's name as it is written."""
    pictures = _flattened(cell)
    if not pictures:
        raise NmnError("it has no image. Name the picture on every row, or remove the row")
    if len(pictures) > 1:
        raise NmnError(f"it has {len(pictures)} pictures, and nmn answers questions about one. Remove the row")
    match picture := pictures[0]:
        case bytes():
            return Held(picture, "")
        case {"bytes": bytes(content)}:
            return Held(content, picture.get("path") or "")
        case {"path": str(path)}:
            return path
        case str() if start := _BASE64.match(picture):
            try:
                return Held(base64.b64decode(picture[start.end() :] + "=="), "")
            except ValueError as error:
                raise NmnError(f"its picture in base64 is cut short ({error}). Download the file again") from error
    name = value_of(picture)
    return str(picture) if name == text_of(picture) else name  # A file's name keeps its double spaces.


def _flattened(cell: Any) -> list[Any]:
    cell = unquoted(cell)
    if isinstance(cell, list):
        return [picture for item in cell for picture in _flattened(item)]
    return [cell] if (any(cell.values()) if isinstance(cell, dict) else is_filled(cell)) else []


@lru_cache(maxsize=1 << 12)
def place_of(name: str, root: Path, base: str) -> str:
    """The path of a named picture from `root`, less its suffix. A relative name starts from the folder `base`."""
    written = PureWindowsPath(name.strip())  # It splits at both kinds of slash.
    from_root = _within(written.parent, root) if written.anchor else f"{base}/{written.parent.as_posix()}"
    folder = posixpath.normpath(from_root)
    if folder.partition("/")[0] == ".." or ":" in folder:
        if written.parent.name.lower() != "images":
            raise NmnError(f"its image {name!r} is outside {root}. Put it there, and give its path from that folder")
        folder = "."
    is_plain = folder.lower() in (".", "images")
    return image_id(name) if is_plain else f"{unicodedata.normalize('NFC', folder)}/{image_id(name)}"


def _within(folder: PureWindowsPath, root: Path) -> str:
    """A whole path may be of another machine. Then its part from images/ on still holds."""
    for own in (PureWindowsPath(root), PureWindowsPath(root.resolve())):
        if folder.is_relative_to(own):
            return folder.relative_to(own).as_posix()
    _, images, rest = f"{folder.as_posix()}/".rpartition("/images/")
    return f"images/{rest}" if images else ".."
