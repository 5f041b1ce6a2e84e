"""Times the first and a later reading of a made-up Parquet set with its pictures inside."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetWriter
from timing import peak_gigabytes

from nmn_core import load_data

PICTURES = 4000
PICTURE_BYTES = 150_000  # about a COCO photograph
QUESTIONS_PER_PICTURE = 5
PICTURES_PER_GROUP = 20  # `datasets` puts 100 rows with pictures in a row group.


def write_set(path: Path) -> None:
    """Reading decodes no picture, so random bytes can stand for one."""
    random = np.random.default_rng(0)
    answers = [{"answer": "red", "answer_id": number} for number in range(10)]

    def group() -> pa.Table:
        pictures = [{"bytes": random.bytes(PICTURE_BYTES), "path": ""} for _ in range(PICTURES_PER_GROUP)]
        rows = [{"image": each, "question": "What color is it?", "answers": answers} for each in pictures]
        return pa.Table.from_pylist(rows * QUESTIONS_PER_PICTURE)

    with ParquetWriter(path, group().schema, use_dictionary=False) as writer:
        for _ in range(PICTURES // PICTURES_PER_GROUP):
            writer.write_table(group())


def read_set(folder: str) -> None:
    started, processor = time.perf_counter(), time.process_time()
    questions = load_data(folder).questions("test")
    print(
        f"{len(questions):,} questions on {len(questions.images):,} pictures: {time.perf_counter() - started:.1f} s, "
        f"{time.process_time() - processor:.1f} s of CPU, {peak_gigabytes():.2f} GB at the peak"
    )


def main() -> None:
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
        write_set(path := Path(folder, "test-00000-of-00001.parquet"))
        print(f"{path.stat().st_size / 1e9:.1f} GB of Parquet")
        for _ in ("first", "later"):
            subprocess.run([sys.executable, __file__, folder], env=os.environ | {"NMN_CACHE": cache}, check=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        read_set(sys.argv[1])
    else:
        main()
