"""A cache of large arrays that is filled a block at a time."""

import os
from collections.abc import Callable
from math import prod
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from nmn_core.arrays import Arrays, Layout, RowWriter, allocate
from nmn_core.cache import cached, reserve
from nmn_core.console import progress
from nmn_core.files import writing

STRIPES = 64
Block = dict[str, tuple[int, np.ndarray]]  # name -> first row, rows


def fill_blocks(
    what: str, key: object, layout: Layout, count: int, per_block: int, compute: Callable[[int, int], Block]
) -> Arrays:
    """Computes the blocks that the file lacks. Every process that wants it helps, and a killed one loses one block.

    Without a `key`, all rows are computed at once, in memory.
    """
    if key is None:
        return Arrays({name: rows for name, (_, rows) in compute(0, count).items()}, {})
    blocks = -(-count // per_block)

    def create(path: Path) -> None:
        size = sum(prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        reserve(path, size, what, ", or encode on the fly with --set cache_features=false")
        allocate(path, {**layout, "done": ((blocks,), np.uint8)}, {})

    path = cached(f"{what}.h5", key, create)
    done = Arrays.open(path)["done"]
    if done.all():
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
    return Arrays.open(path)
