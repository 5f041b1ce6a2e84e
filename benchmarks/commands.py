"""Every command from start to exit, and the Python API, on a small and a large input."""

import os
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image
from timing import peak_gigabytes, rates

# Per size: GQA questions, demo images with ten questions each, and photographs.
SIZES = {"small": (1_200, 100, 4), "large": (36_000, 3_000, 120)}
QUESTION, PROGRAM = "What color is the cup?", "QueryAttr[color](Select[cup])"
# Word vectors and a compact parser keep the frozen transformers, which have a case of their own, out of these figures.
SET_UP = [
    "train --data small --regions small.h5 --features fasttext --encoder local --set nmn.width=768 "
    "--set synthesize=0 --epochs 8 --out run",
    "parser train --data small --encoder local --epochs 8 --out parser",
]
GQA = "--data {size} --regions {size}.h5"
DEMO = "--set demo.images={images} --set demo.test_images=10"
COMMANDS = {
    "data check": "data check {size} --regions {size}.h5",
    "data synthesize": "data synthesize {size} --regions {size}.h5 --per-image 12 --out {size}-synthetic",
    "eval, first time": f"eval run {GQA} --split train",
    "eval": f"eval run {GQA} --split train",
    "predict": f"predict run {GQA} --split train --out {{size}}.json",
    "predict --parser": f"predict run {GQA} --split train --parser parser --out {{size}}-parsed.json",
    "score": "score {size}.json --data {size} --split train",
    "explain --wrong": f"explain run {GQA} --split train --wrong --out {{size}}.html",
    "ask --parser": f"ask run 7 '{QUESTION}' {GQA} --parser parser",
    "parser eval": "parser eval parser --data {size} --split train",
    "features extract": "features extract {size}-pictures --out {size}-extracted.h5",
    "data check demo, which generates it": f"data check demo {DEMO}",
    "parser train": f"parser train {DEMO} --epochs 1",
} | {
    f"train --model {model}": f"train --model {model} {DEMO} --features fasttext --set synthesize=0 --epochs 1"
    for model in ("nmn", "classic-nmn", "nscl", "film")
}


def prepare(folder: Path, gqa: Path, scale: float) -> None:
    # It loads torch, whose memory would count towards the peak of each command that this process starts.
    from workloads import QUESTIONS_PER_IMAGE, read_graphs, read_questions, write_gqa, write_object

    records, graphs, random = read_questions(gqa), read_graphs(gqa).values(), np.random.default_rng(0)
    for size, counts in SIZES.items():
        questions, images, pictures = (round(count * scale) if size == "large" else count for count in counts)
        write_gqa(folder / size, records, questions, feature_size=2048)
        (folder / size / "regions.h5").rename(folder / f"{size}.h5")
        scenes = islice(cycle(graphs), -(-questions // QUESTIONS_PER_IMAGE))
        write_object(folder / size / "train_sceneGraphs.json", enumerate(scenes))
        (folder / f"{size}-images").write_text(str(images))
        (folder / f"{size}-pictures").mkdir()
        for number in range(pictures):
            blotches = Image.fromarray(random.integers(256, size=(12, 16, 3), dtype=np.uint8))
            blotches.resize((640, 480)).save(folder / f"{size}-pictures" / f"{number}.jpg")


def measure(folder: Path, device: str, rounds: int) -> dict:
    timings: dict[str, dict] = defaultdict(dict)
    for command in SET_UP:
        _timed(command, folder, device)
    for size in SIZES:
        fields = {"size": size, "images": (folder / f"{size}-images").read_text()}
        for name, command in COMMANDS.items():
            timings[f"nmn {name}"][size] = _timed(command.format(**fields), folder, device)
    for size in SIZES:
        for name, rate in rates(_calls(folder, size, device), rounds if size == "small" else 1).items():
            timings[name][size] = {"seconds": 1 / rate, "gigabytes": peak_gigabytes()}
    return {"commands": timings}


def _timed(command: str, folder: Path, device: str) -> dict:
    arguments = [sys.executable, "-m", "nmn_cli", *shlex.split(command)]
    arguments += [] if command.startswith(("data", "score")) else ["--device", device]
    started = time.perf_counter()
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        printed = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"nmn {command} failed: {printed.decode()}")
    return {"seconds": time.perf_counter() - started, "gigabytes": peak_gigabytes(usage)}


def _calls(folder: Path, size: str, device: str) -> dict:
    from nmn_core import load_parser, load_run

    run = load_run(folder / "run", device)
    parser, data = load_parser(folder / "parser", run.hardware), run.data(folder / size, regions=folder / f"{size}.h5")
    calls = {
        "load_run": lambda: load_run(folder / "run", device),
        "run.predict": lambda: list(run.predict("train", data)),
        "run.execute": lambda: run.execute(PROGRAM, "7", data=data),
        "run.ask": lambda: run.ask("7", QUESTION, parser, data=data),
    }

    def once(call):
        return lambda: (call(), 1)[1]

    return {name: once(call) for name, call in calls.items()}
