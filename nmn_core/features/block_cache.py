"""A cache of large arrays that is filled a block at a time."""

import os
from collections.abc import Callable
from math import prod
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from nmn_core.base.arrays import Arrays, ArrayShapes, RowWriter, allocate
from nmn_core.base.cache import Entry, reserve
from nmn_core.base.console import progress
from nmn_core.base.files import remove, writing

STRIPES = 64
Block = dict[str, tuple[int, np.ndarray]]  # name -> first row, rows


def fill_blocks(
    what: str,
    entry: Entry | None,
    layout: ArrayShapes,
    count: int,
    per_block: int,
    compute: Callable[[int, int], Block],
) -> Arrays:
    """Computes the blocks that the file lacks. Every process that wants it helps, and a killed one loses one block.

    Without an `entry`, all rows are computed at once, in memory.
    """
    if entry is None:
        return Arrays({name: rows for name, (_, rows) in compute(0, count).items()}, {})
    blocks = -(-count // per_block)

    def create(path: Path) -> None:
        size = sum(prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        reserve(size, what, ", or encode on the fly with --set cache_features=false")
        allocate(path, {**layout, "done": ((blocks,), np.uint8)}, {})

    path = entry.get(create, finished=False)
    try:
        done = Arrays.open(path)["done"]
    except (OSError, KeyError, ValueError):
        remove(path)  # It was damaged while it was being filled, so no seal could show that.
        done = Arrays.open(entry.get(create, finished=False))["done"]
    if done.all():
        entry.finish()
        return Arrays.open(path)
    with writing(path), path.open("rb+") as file, progress(f"Caching {what}", blocks, int(done.sum())) as advance:
        writer = RowWriter(path, file)
        for wait in (False, True):
            for stripe in range(min(blocks, STRIPES)):
                try:
                    claim = FileLock(path.parent / f".{path.name}.locks" / str(stripe)).acquire(blocking=wait)
                except Timeout:
                    continue
                with claim:
                    missing = np.flatnonzero(Arrays.open(path)["done"][stripe::STRIPES] == 0)
                    for block in (stripe + STRIPES * missing).tolist():
                        for name, (first, rows) in compute(
                            block * per_block, min(count, (block + 1) * per_block)
                        ).items():
                            writer.write(name, first, rows)
                        file.flush()
                        os.fsync(file.fileno())  # The rows must be on the disk before the mark that vouches for them.
                        writer.write("done", block, np.ones(1, np.uint8))
                        file.flush()
                        advance(1)
    entry.finish()
    return Arrays.open(path)
