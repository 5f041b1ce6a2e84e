"""What a second process adds to `nmn features extract`, and whether its memory grows with the pictures."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import psutil
import typer
from PIL import Image
from typer import Argument, Option

# Regions of the size that `open` makes, without its networks, so that a thousand pictures take seconds.
QUICK_EXTRACTOR = """
import numpy as np
from nmn_core import Extractor, Regions, hookimpl
from nmn_schemas import ExtractorSpec

nmn_interface = 1

class Quick(Extractor):
    def regions(self, picture, boxes=None):
        features = np.asarray(picture.convert("L").resize((1280, 64)), np.float32)
        return Regions(*picture.size, np.tile(np.float32([0, 0, *picture.size]), (64, 1)), features)

@hookimpl
def nmn_register(register):
    register(ExtractorSpec(name="quick", extractor=Quick))
"""


def copies(photographs: list[Path], count: int, folder: Path) -> Path:
    """Each has other pixels, since equal pictures are extracted once."""
    folder.mkdir()
    for number in range(count):
        turn, place = divmod(number, len(photographs))
        Image.open(photographs[place]).convert("RGB").rotate(turn / 10).save(folder / f"{number}.jpg")
    return folder


def extract(pictures: Path, extractor: str, processes: int) -> tuple[float, float]:
    """From an empty cache, with one thread to a process: the seconds, and the peak gigabytes that no file backs."""
    work = Path(tempfile.mkdtemp(dir=pictures.parent))
    (work / "quick.py").write_text(QUICK_EXTRACTOR, encoding="utf-8")
    variables = {"NMN_CACHE": str(work / "cache"), "NMN_PLUGINS": str(work / "quick.py"), "OMP_NUM_THREADS": "1"}
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", str(processes)] * (processes > 1)
    command = ["features", "extract", pictures, "--extractor", extractor, "--out", work / "out.h5", "--device", "cpu"]
    started, peak = time.perf_counter(), 0
    job = psutil.Popen(
        [sys.executable, *launcher, "-m", "nmn_cli", *command], env=os.environ | variables, stdout=subprocess.DEVNULL
    )
    while job.poll() is None:
        memory = job.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.1)
    if job.returncode:
        raise RuntimeError("The extraction failed.")
    return time.perf_counter() - started, peak / 1e9


def main(
    folder: Annotated[Path, Argument(help="A folder of JPEG photographs.")],
    pictures: Annotated[int, Option(help="How many of them the processes share.")] = 48,
) -> None:
    photographs = sorted(folder.glob("*.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        shared = copies(photographs, pictures, Path(scratch) / "shared")
        one, two = (extract(shared, "open", processes)[0] for processes in (1, 2))
        print(f"{pictures} photographs: {one:.1f} s in one process, {two:.1f} s in two, {one / two:.2f} times as fast")
        for count in (100, 1000):
            gigabytes = extract(copies(photographs, count, Path(scratch) / str(count)), "quick", 1)[1]
            print(f"{count:,} pictures: {gigabytes:.3f} GB of its own memory")


if __name__ == "__main__":
    typer.run(main)
