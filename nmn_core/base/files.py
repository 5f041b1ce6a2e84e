"""Reading users' files, and writing ours whole or not at all."""

import codecs
import errno
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import ijson
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from nmn_core.base.file_kinds import JSON_KINDS, file_kind, refuse_other_kind
from nmn_schemas import NmnError, cause_of

Record = TypeVar("Record", bound=BaseModel)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class NoRoomError(OSError):
    """The disk is full. It is no fault of the file that was being read at the time."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file that the disk had no room for. HDF5 and safetensors give the cause in their text alone."""
    try:
        yield
    except Exception as error:
        cause = next((text for text in map(os.strerror, _NO_ROOM) if text in str(error)), None)
        if cause is None or isinstance(error, NoRoomError):
            raise
        raise NoRoomError(
            f"{path} cannot be written: {cause}. Make room, and repeat the command with --resume if it has that."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path, for a file or a folder, that takes `path`'s place only when the block succeeds."""
    scratch = path.with_name(f".{path.name}.partial")
    remove(scratch)
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            _publish(scratch, path)
    finally:
        remove(scratch)


def _publish(finished: Path, path: Path) -> None:
    """Renames a finished file or folder, once its bytes are on the disk."""
    for file in files_in(finished):
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())
    finished.replace(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def files_in(path: Path, skip: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    """The file itself, or the files in the folder at any depth and behind links, in a fixed order."""
    if path.is_file():
        yield path
    visited = set()
    for folder, inner, names in os.walk(path, followlinks=True):
        visited.add(os.path.realpath(folder))
        below = (Path(folder, name) for name in sorted(inner))
        inner[:] = [each.name for each in below if os.path.realpath(each) not in visited and not skip(each)]
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names)))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def read_record(path: Path, kind: type[Record], newest_format: int | None = None) -> Record:
    """Reads one of our JSON files, refusing one from a later version."""
    try:
        content = from_json(path.read_text(encoding="utf-8-sig"))
        if newest_format is not None and isinstance(content, dict):
            check_format(path, content.get("format"), newest_format)
        return kind.model_validate(content)
    except (ValidationError, ValueError) as error:
        raise NmnError(f"{path} is damaged: {cause_of(error)}") from error


def check_format(path: Path, found: Any, newest: int) -> None:
    if isinstance(found, int) and found > newest:
        raise NmnError(f"{path} has format {found}, and this version of nmn reads up to {newest}. Upgrade nmn.")


def json_entries(path: Path, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Streams the keys and values of a JSON object of any size."""
    refuse_other_kind(path, "one JSON object, keyed by id", ("a JSON object",))
    return _stream_json(path, partial(ijson.kvitems, prefix=prefix))


def json_items(path: Path, prefix: str = "item") -> Iterator[Any]:
    """Streams the items of a JSON list of any size. The prefix `questions.item` reaches a list inside an object."""
    kind = "a JSON list" if prefix == "item" else "a JSON object"
    refuse_other_kind(path, kind, (kind,))
    return _stream_json(path, partial(ijson.items, prefix=prefix))


def json_records(path: Path) -> Iterator[Any]:
    """Streams the items of a JSON list, or the values of JSON Lines."""
    refuse_other_kind(path, "a JSON list or JSON Lines", JSON_KINDS)
    if file_kind(path) == "a JSON list":
        return json_items(path)
    return _stream_json(path, partial(ijson.items, prefix="", multiple_values=True))


def _stream_json(path: Path, parse: Any) -> Iterator[Any]:
    count = 0
    with path.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:  # ijson reads bytes, and knows no byte-order mark.
            file.seek(0)
        try:
            for record in parse(file, use_float=True):
                yield record
                count += 1
        except (ijson.JSONError, UnicodeDecodeError) as error:
            if file_kind(path) is None and path.stat().st_size:
                raise NmnError(
                    f"{path} seems to be plain text or a table, and nmn reads JSON here. Convert it."
                ) from error
            if re.search(r"\b(NaN|Infinity)\b", str(error)):
                raise NmnError(f"{path} holds NaN or Infinity, which JSON lacks. Write null in their place.") from error
            raise NmnError(
                f"{path} is cut short or is not UTF-8 JSON, after record {count:,}: {cause_of(error).rstrip('.')}. "
                "Download or save it again."
            ) from error


def text_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, numbered from 1."""
    refuse_other_kind(path, "lines of UTF-8 text", JSON_KINDS)
    with path.open(encoding="utf-8-sig") as file:
        try:
            yield from ((number, line.strip()) for number, line in enumerate(file, 1) if line.strip())
        except UnicodeDecodeError as error:
            raise NmnError(f"{path} is not UTF-8 text ({cause_of(error)}). Save it as UTF-8.") from error


def inside(folder: Path, name: str) -> Path:
    """`folder / name`, for a name that came from a file and may not lead elsewhere."""
    if name in ("", ".", "..") or any(mark in name for mark in "/\\:\0"):
        raise NmnError(f"{name!r} cannot name a file in {folder}: it must not hold a path.")
    return folder / name


def content_hash(path: Path) -> str:
    """Unlike a stamp, it stays the same when the file is copied or moved."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
