"""HDF5 files of plain arrays, read through memory maps.

No HDF5 handle stays open, so loader workers can be forked or spawned, and reading a row costs one copy.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import IO, Any, Self

import h5py
import numpy as np

ArrayShapes = Mapping[str, tuple[tuple[int, ...], Any]]  # name -> shape, dtype


class Arrays:
    """Named arrays and a little JSON, in a file or in memory."""

    def __init__(self, columns: dict[str, np.ndarray], notes: dict[str, Any], path: Path | None = None) -> None:
        self.columns, self.notes, self.path = columns, notes, path

    @classmethod
    def open(cls, path: Path) -> Self:
        with h5py.File(path, locking=False) as file:
            columns = {
                name: np.asarray(np.memmap(path, data.dtype, "r", data.id.get_offset(), data.shape))
                if data.size
                else np.empty(data.shape, data.dtype)
                for name, data in file.items()
            }
            return cls(columns, json.loads(file.attrs["notes"]), path)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return (Arrays.open, (self.path,)) if self.path else (Arrays, (self.columns, self.notes))


def allocate(path: Path, layout: ArrayShapes, notes: dict[str, Any]) -> None:
    """Makes a file of zeros, without writing them."""
    # numpy copies a whole misaligned array before it takes any rows from it.
    with h5py.File(path, "w", locking=False, alignment_threshold=1, alignment_interval=64) as file:
        file.attrs["notes"] = json.dumps(notes)
        for name, (shape, dtype) in layout.items():
            properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            file.create_dataset(name, shape, dtype, dcpl=properties, fill_time="never")


class RowWriter:
    """Fills an allocated file. Several processes may write different rows at once."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.file = file
        with h5py.File(path, locking=False) as opened:
            self.places = {
                name: (data.id.get_offset(), prod(data.shape[1:]) * data.dtype.itemsize)
                for name, data in opened.items()
            }

    def seek(self, name: str, row: int) -> None:
        offset, row_bytes = self.places[name]
        self.file.seek((offset or 0) + int(row) * row_bytes)

    def write(self, name: str, row: int, rows: np.ndarray) -> None:
        self.seek(name, row)
        self.file.write(rows.tobytes())


def write_arrays(path: Path, chunks: Iterable[Mapping[str, np.ndarray]], notes: dict[str, Any]) -> None:
    """Joins chunks of rows without holding them in memory. `notes` is read last, so the chunks may fill it."""
    with ExitStack() as stack:
        spools: dict[str, IO[bytes]] = {}
        layout: dict[str, tuple[tuple[int, ...], Any]] = {}
        for chunk in chunks:
            for name, rows in chunk.items():
                if name not in spools:
                    spools[name] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                spools[name].write(rows.tobytes())
                before = layout[name][0][0] if name in layout else 0
                layout[name] = ((before + len(rows), *rows.shape[1:]), rows.dtype)
        allocate(path, layout, notes)
        writer = RowWriter(path, stack.enter_context(path.open("rb+")))
        for name, spool in spools.items():
            spool.seek(0)
            writer.seek(name, 0)
            shutil.copyfileobj(spool, writer.file)


def starts(counts: np.ndarray) -> np.ndarray:
    """Where each run of a ragged array starts, and last where they all end."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def spans(first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The indices of the runs `first[i] : first[i] + counts[i]`, one run after another."""
    bounds = starts(counts)
    return np.repeat(first - bounds[:-1], counts) + np.arange(bounds[-1])


class Blobs:
    """Byte strings stored end to end."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.starts = starts(arrays["blob_sizes"])

    @staticmethod
    def pack(blobs: list[bytes]) -> dict[str, np.ndarray]:
        return {
            "blobs": np.frombuffer(b"".join(blobs), np.uint8),
            "blob_sizes": np.array(list(map(len, blobs)), np.int32),
        }

    def __getitem__(self, row: int) -> bytes:
        return self.arrays["blobs"][self.starts[row] : self.starts[row + 1]].tobytes()
