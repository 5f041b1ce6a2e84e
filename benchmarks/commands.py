"""Every command from start to exit, and the Python API, on a small and a large input."""

import csv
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
SIZES = {"small": (1_200, 100, 12), "large": (36_000, 3_000, 120)}
QUESTION, PROGRAM = "What color is the cup?", "QueryAttr[color](Select[cup])"
# Word vectors and a compact parser keep the frozen transformers, which have a case of their own, out of these figures.
SET_UP = [
    "train --data small --regions small.h5 --features fasttext --encoder local --set nmn.width=768 "
    "--set synthesize=0 --epochs 8 --out run",
    "train --init run --set synthesize=0 --epochs 1 --out tuned",
    "ask zero-shot small-table/images/0.jpg 'Is there a cup?'",  # which fills the cache of words
    "parser train --data small --encoder local --epochs 8 --out parser",
]
GQA = "--data {size} --regions {size}.h5"
WITH_GRAPHS = "--data {size}-graphs --regions {size}-graphs.h5"
DEMO = "--set demo.images={images} --set demo.test_images=10"
ONE_EPOCH = f"{DEMO} --set synthesize=0 --epochs 1"
COMMANDS = {
    "data check": "data check {size}-graphs --regions {size}-graphs.h5",
    "data synthesize": "data synthesize {size}-graphs --regions {size}-graphs.h5 --per-image 12 --out {size}-synthetic",
    "eval, first time": f"eval run {WITH_GRAPHS} --split train",
    "eval": f"eval run {WITH_GRAPHS} --split train",
    "predict": f"predict run {GQA} --split train --out {{size}}.json",
    "predict --parser": f"predict run {GQA} --split train --parser parser --out {{size}}-parsed.json",
    "predict --details": f"predict run {GQA} --split train --details --out {{size}}-details.json",
    "predict --parser english": f"predict run {GQA} --split train --parser english --out {{size}}-english.json",
    "compare": f"compare run tuned {GQA} --split train --out {{size}}.tex --out {{size}}.pdf",
    "compare --out FILE.html": f"compare run tuned {GQA} --split train --out {{size}}-compared.html",
    "score": "score {size}.json --data {size} --split train",
    "explain --wrong": f"explain run {WITH_GRAPHS} --split train --wrong --out {{size}}.html",
    "ask --parser": f"ask run 7 '{QUESTION}' {GQA} --parser parser",
    "parser eval": "parser eval parser --data {size} --split train",
    "features extract": "features extract {size}-table/images --out {size}-extracted.h5",
    "data check, on a table": "data check {size}-table",
    "eval zero-shot, which extracts and parses": "eval zero-shot --data {size}-table",
    "train --model open-nmn": "train --model open-nmn --data {size}-table --epochs 1 --out {size}-open",
    "ask zero-shot, on a known photograph": f"ask zero-shot {{size}}-table/images/1.jpg '{QUESTION}'",
    "data check demo, which generates it": f"data check demo {DEMO}",
    "parser train": f"parser train {DEMO} --epochs 1",
    "train --features fasttext": f"train --features fasttext {ONE_EPOCH}",
    **{f"train --model {model}": f"train --model {model} {ONE_EPOCH}" for model in ("classic-nmn", "nscl", "film")},
    "ablate --vary, two runs": f"ablate --features fasttext {DEMO} --epochs 1 --vary matching=soft,hard --seeds 1 "
    "--out {size}-sweep",
    "cache list": "cache list",
}


def prepare(folder: Path, gqa: Path, graphs: Path, scale: float) -> None:
    # It loads torch, whose memory would count towards the peak of each command that this process starts.
    from workloads import read_graphs, read_questions, write_gqa

    records, random = read_questions(gqa), np.random.default_rng(0)
    for size, counts in SIZES.items():
        questions, images, pictures = (round(count * scale) if size == "large" else count for count in counts)
        for name, own, scenes in (
            (size, records, None),
            (f"{size}-graphs", read_questions(graphs), read_graphs(graphs)),
        ):
            write_gqa(folder / name, own, questions, 2048, scenes)
            (folder / name / "regions.h5").rename(folder / f"{name}.h5")
        (folder / f"{size}-images").write_text(str(images))
        _write_table(folder / f"{size}-table", list(islice(cycle(records), questions)), pictures, random)


def _write_table(folder: Path, records: list[dict], pictures: int, random: np.random.Generator) -> None:
    """Real questions without their programs, about made-up pictures."""
    (folder / "images").mkdir(parents=True)
    for number in range(pictures):
        blotches = Image.fromarray(random.integers(256, size=(12, 16, 3), dtype=np.uint8))
        blotches.resize((640, 480)).save(folder / "images" / f"{number}.jpg")
    rows = ([f"{row % pictures}.jpg", each["question"], each["answer"]] for row, each in enumerate(records))
    with (folder / "questions.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["image", "question", "answer"], *rows])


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
    arguments += [] if command.startswith(("data", "score", "cache")) else ["--device", device]
    started = time.perf_counter()
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        printed = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"nmn {command} failed: {printed.decode()}")
    return {"seconds": time.perf_counter() - started, "gigabytes": peak_gigabytes(usage)}


def _calls(folder: Path, size: str, device: str) -> dict:
    from nmn_core import compare, load_parser, load_run

    run, regions = load_run(folder / "run", device), folder / f"{size}.h5"
    parser, data = load_parser(folder / "parser", run.hardware), run.data(folder / size, regions=regions)
    zero_shot, english = load_run("zero-shot", device), load_parser("english", run.hardware)
    texts = [example.question for example in data.questions("train")]
    photograph = folder / f"{size}-table" / "images" / "1.jpg"
    calls = {
        "compare": lambda: compare([folder / "run", folder / "tuned"], folder / size, "train", regions=regions),
        "english.parse": lambda: english.parse(texts),
        "zero_shot.ask": lambda: zero_shot.ask(photograph, QUESTION),
        "load_run": lambda: load_run(folder / "run", device),
        "run.predict": lambda: list(run.predict("train", data)),
        "run.execute": lambda: run.execute(PROGRAM, "7", data=data),
        "run.ask": lambda: run.ask("7", QUESTION, parser, data=data),
    }

    def once(call):
        return lambda: (call(), 1)[1]

    return {name: once(call) for name, call in calls.items()}
