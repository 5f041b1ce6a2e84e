"""Word vectors in the cache, from which only the rows that the data needs are read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from nmn_core import cached, stamp
from nmn_core.kit import (
    FIRST_BYTES,
    GZIP_ERRORS,
    file_kind,
    is_cached,
    is_gzipped,
    open_unzipped,
    refuse_other_kind,
    reserve,
    text_hash,
    track,
    unzipped_size,
)
from nmn_plugins.features.fasttext.vector_files import Subwords, VectorFormat, recognise
from nmn_schemas import NmnError, cause_of

WANTED = "word vectors (fastText's or word2vec's .bin, or lines of a word and its numbers)"
_CONVERT = "Load it with the library that wrote it, and write such lines, as gensim's save_word2vec_format does."


class VectorFile:
    def __init__(self, path: Path) -> None:
        """It reads the file's start alone."""
        self.path = path
        with _whole(), open_unzipped(path) as file:
            found = recognise(file.read(FIRST_BYTES))
            if found is None or file_kind(path) == "a zip archive":  # A stored one shows its text.
                refuse_other_kind(path, WANTED, ("gzipped",), _CONVERT)
                kind = "holds something else" if path.stat().st_size else "is empty"
                raise NmnError(f"it {kind}, and nmn reads {WANTED} here, gzipped or not")
            self.format: VectorFormat = found
            if found.subwords.buckets and not is_gzipped(path) and path.stat().st_size < self._matrix_bytes:
                raise EOFError("it is smaller than its header says")

    @property
    def _matrix_bytes(self) -> int:
        words = self.format.words or int(unzipped_size(self.path) / self.format.row_bytes)
        return 4 * self.format.size * (words + self.format.subwords.buckets)

    @property
    def cache_bytes(self) -> int:
        return 0 if is_cached("fasttext", stamp([self.path]), self._import) else self._matrix_bytes

    def imported(self) -> Path:
        return cached("fasttext", stamp([self.path]), self._import)

    def _import(self, target: Path) -> None:
        reserve(self._matrix_bytes, self.path.name)
        target.mkdir()
        words: list[bytes] = []
        written = 0
        with _whole(), open_unzipped(self.path) as file, (target / "matrix").open("wb") as matrix:
            for listed, rows in track(self.format.read(file, self.format), f"Importing {self.path.name}"):
                words += listed
                if not np.isfinite(rows).all():
                    row = written + int(np.isfinite(rows).all(axis=1).argmin())
                    owner = repr(_text(words[row])) if row < len(words) else "a subword"
                    raise NmnError(f"the vector of {owner} holds NaN or infinity")
                matrix.write(rows.tobytes())
                written += len(rows)
            file.read(1)  # gzip verifies its checksum at the end.
        if not words:
            raise NmnError("it lists no words")
        hashes = np.array([text_hash(_text(word)) for word in words])
        order = np.argsort(hashes, kind="stable")
        np.save(target / "hashes.npy", hashes[order])
        np.save(target / "rows.npy", order)
        (target / "notes.json").write_text(json.dumps([self.format.size, self.format.subwords]), encoding="utf-8")


class Vectors:
    def __init__(self, folder: Path) -> None:
        """`folder` is what `VectorFile.imported` returns."""
        size, subwords = json.loads((folder / "notes.json").read_bytes())
        self.subwords = Subwords(*subwords)
        self.matrix = np.memmap(folder / "matrix", "<f4", "r").reshape(-1, size)
        self.hashes = np.load(folder / "hashes.npy", mmap_mode="r")
        self.rows = np.load(folder / "rows.npy", mmap_mode="r")

    def of(self, word: str) -> np.ndarray:
        """The mean of the word's own row and its subwords' rows. With neither it is zeros."""
        key = text_hash(word)
        place = np.searchsorted(self.hashes, key)
        own = [self.rows[place]] if place < len(self.hashes) and self.hashes[place] == key else []
        rows = own + [len(self.rows) + bucket for bucket in self.subwords.of(word)]
        return np.asarray(self.matrix[rows].mean(axis=0)) if rows else np.zeros(self.matrix.shape[1], np.float32)


_text = partial(bytes.decode, errors="replace")  # Published lists have tokens that end in half a character.


@contextmanager
def _whole() -> Iterator[None]:
    try:
        yield
    except GZIP_ERRORS as error:
        raise NmnError(f"it is cut short or damaged ({cause_of(error)}); download it again") from error
