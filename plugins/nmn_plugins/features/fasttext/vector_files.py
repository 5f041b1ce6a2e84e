"""Reads files of word vectors as streams, so that one of 7 GB needs little memory.

gensim is not used here: it loads a file whole, misreads a gzipped .bin, and stops at tokens with spaces.
"""

import codecs
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedReader
from itertools import takewhile
from statistics import mode
from typing import NamedTuple

import numpy as np

from nmn_schemas import NmnError

FASTTEXT_MAGIC = struct.pack("<i", 793712314)
ROWS_AT_ONCE = 4096
SAMPLED_LINES = 20
LARGEST_SIZE = 10_000
_COUNTS = re.compile(rb"\s*(\d+)[ \t]+([1-9]\d*)[ \t\r]*\n")
_VECTOR_ENTRY = re.compile(rb"-?(0\.\d+|\d+\.\d{2,})")  # unlike the end of a phrase such as "web 2.0"
_NOT_TEXT = re.compile(rb"[^\s!-~]")

# Words, and rows of the matrix. The n-th word of a file has its n-th row, and subwords' rows follow.
Part = tuple[list[bytes], np.ndarray]


class Subwords(NamedTuple):
    """fastText's character n-grams, which share `buckets` rows."""

    buckets: int = 0
    shortest: int = 0
    longest: int = 0

    def of(self, word: str) -> list[int]:
        marked = f"<{word}>"
        pieces = [
            marked[start : start + length]
            for start in range(len(marked))
            for length in range(max(self.shortest, 1), min(self.longest, len(marked) - start) + 1)
            if length > 1 or 0 < start < len(marked) - 1
        ]
        return [_fasttext_hash(piece) % self.buckets for piece in pieces] if self.buckets else []


def _fasttext_hash(piece: str) -> int:
    """FNV-1a, over bytes that are signed as they are in fastText."""
    value = 2166136261
    for byte in memoryview(piece.encode()).cast("b"):
        value = (value ^ byte) * 16777619 & 0xFFFFFFFF
    return value


class VectorFormat(NamedTuple):
    read: Callable[[BufferedReader, "VectorFormat"], Iterator[Part]]
    size: int
    words: int | None  # as its header says
    header_bytes: int
    row_bytes: float  # about what a row takes in the file
    subwords: Subwords = Subwords()


def recognise(start: bytes) -> VectorFormat | None:
    """The format of a file that starts with these bytes, whatever its name. None if it holds no word vectors."""
    return _fasttext_format(start) or _word2vec_format(start)


def _fasttext_format(start: bytes) -> VectorFormat | None:
    """Files from before 2017 lack the magic number, the version and the pruning index."""
    modern = start.startswith(FASTTEXT_MAGIC)
    header = struct.Struct("<8x12id3i2q" if modern else "<12id3iq")
    if len(start) < header.size:
        if modern:
            raise EOFError("it ends in its header")
        return None
    size, *_, buckets, shortest, longest, _, _, entries, words, labels = header.unpack_from(start)[:16]
    if not (0 < size <= LARGEST_SIZE and entries == words + labels and words > 0 and min(buckets, labels) >= 0):
        return None
    if labels:
        raise NmnError("it seems to be a fastText classifier, and nmn reads word vectors, such as cc.en.300.bin")
    read = partial(_fasttext_parts, modern=modern)
    return VectorFormat(read, size, words, header.size, 4 * size, Subwords(buckets, shortest, longest))


def _word2vec_format(start: bytes) -> VectorFormat | None:
    """Text with or without a first line of counts, or word2vec's binary rows after such a line."""
    skipped = len(start) - len(start.removeprefix(codecs.BOM_UTF8))
    counts = _COUNTS.match(start, skipped)
    header_bytes = counts.end() if counts else skipped
    body = start[header_bytes:]
    lines = [line for line in body.split(b"\n", SAMPLED_LINES)[:SAMPLED_LINES] if line.strip()]
    if not counts and not lines:
        return None
    size = int(counts[2]) if counts else mode(len(line.split()) - 1 for line in lines)
    text_rows = sum(_is_row(line, size) for line in lines)
    if not counts and (size < 2 or 2 * text_rows < len(lines)):
        return None
    words = int(counts[1]) if counts else None
    if not text_rows and _NOT_TEXT.search(body.partition(b" ")[2][: 4 * size]):
        return VectorFormat(_binary_parts, size, words, header_bytes, 4 * size)
    return VectorFormat(_text_parts, size, words, header_bytes, max(map(len, lines), default=1))


def _is_row(line: bytes, size: int) -> bool:
    try:
        _text_row(line, size)
    except ValueError:
        return False
    return True


def _text_row(line: bytes, size: int) -> Part:
    """Numbers are counted from the right, since a token may hold spaces or be one."""
    fields = line.rsplit(None, size)
    word = fields.pop(0).strip() if len(fields) > size or not line[:1].isspace() else b" "
    if len(fields) != size:
        raise ValueError(f"it has {len(fields)} numbers, and the others have {size}")
    if len(parts := word.split()) > 1 and _VECTOR_ENTRY.fullmatch(parts[-1]):
        raise ValueError(f"it has more than the {size} numbers of the others")
    with np.errstate(over="ignore"):  # What is too large becomes infinite, and is refused as that.
        return [word], np.array([fields], np.float32)


def _text_parts(file: BufferedReader, found: VectorFormat) -> Iterator[Part]:
    header_lines = file.read(found.header_bytes).count(b"\n")
    rows = 0
    for number, line in enumerate(file, header_lines + 1):
        if line.isspace():
            continue
        try:
            yield _text_row(line, found.size)
        except ValueError as error:
            raise NmnError(f"its line {number:,} is not a word with its vector ({error}); mend or remove it") from error
        rows += 1
    if found.words is not None and rows < found.words:
        raise NmnError(
            f"its first line counts {found.words:,} words, and it has {rows:,}. Download it again or, "
            "if it was shortened on purpose, remove that line"
        )


def _binary_parts(file: BufferedReader, found: VectorFormat) -> Iterator[Part]:
    file.read(found.header_bytes)
    for _ in range(found.words or 0):
        yield [_word(file, b" ").lstrip(b"\n")], _matrix(file, 1, found.size)


def _fasttext_parts(file: BufferedReader, found: VectorFormat, modern: bool) -> Iterator[Part]:
    file.read(found.header_bytes)
    words = []
    for _ in range(found.words or 0):
        words.append(_word(file, b"\0"))
        file.read(9)  # its count and its type
    yield words, np.empty((0, found.size), np.float32)
    shape = struct.Struct("<x2q" if modern else "<2q")
    rows, size = shape.unpack(_exactly(file, shape.size))
    if (rows, size) != (len(words) + found.subwords.buckets, found.size):
        raise EOFError("its matrix does not fit its header")
    for block in _blocks(file, rows, size):
        yield [], block
    # The output layer is of no use here, but a file that lacks part of it is not whole.
    for _ in _blocks(file, shape.unpack(_exactly(file, shape.size))[0], size):
        pass


def _blocks(file: BufferedReader, rows: int, size: int) -> Iterator[np.ndarray]:
    return (_matrix(file, min(ROWS_AT_ONCE, rows - first), size) for first in range(0, rows, ROWS_AT_ONCE))


def _matrix(file: BufferedReader, rows: int, size: int) -> np.ndarray:
    return np.frombuffer(_exactly(file, 4 * rows * size), "<f4").reshape(rows, size)


def _exactly(file: BufferedReader, count: int) -> bytes:
    if len(content := file.read(count)) < count:
        raise EOFError("it ends before its last vector")
    return content


def _word(file: BufferedReader, end: bytes) -> bytes:
    return b"".join(takewhile(bool, iter(partial(file.read, 1), end)))
