"""How many distinct questions a second `english` parses and checks for declining, on one thread.

    python benchmarks/parsing.py FOLDER... [--precision float32] [--programs FILE]

Each folder is a dataset. Its questions are parsed once, so that nothing is found in a cache.
"""

import json
import time
from argparse import ArgumentParser
from pathlib import Path

import torch

from nmn_core import Hardware, load_data, load_parser
from nmn_schemas import format_program, has_words, normal_question

BLOCK = 4096  # as many as `nmn train` and `nmn predict` hand to a parser at once


def distinct_questions(folder: str) -> list[str]:
    dataset = load_data(folder).dataset
    questions = (example.question for split in dataset.splits() for example in dataset.examples(split))
    return list(dict.fromkeys(normal_question(question) for question in questions if has_words(question)))


def main() -> None:
    arguments = ArgumentParser(description="Times the english parser.")
    arguments.add_argument("folders", nargs="+", help="Datasets whose questions are parsed.")
    arguments.add_argument("--precision", default="auto", help="As in `--set precision=...`.")
    arguments.add_argument("--most", type=int, default=BLOCK, help="Questions taken from each folder.")
    arguments.add_argument("--programs", type=Path, help="Writes each program and reason here, for comparing.")
    given = arguments.parse_args()
    torch.set_num_threads(1)
    results = {}
    for folder in given.folders:
        questions = distinct_questions(folder)[: given.most]
        parser = load_parser("english", Hardware("cpu", given.precision))
        parser.parse(["Is this a warm-up?"])
        wall, processor = time.perf_counter(), time.process_time()
        blocks = [questions[first : first + BLOCK] for first in range(0, len(questions), BLOCK)]
        programs = [program for block in blocks for program in parser.parse(block)]
        reasons = list(map(parser.decline, questions, programs))
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        count = len(questions)
        print(f"{Path(folder).name}: {count:,} questions, {count / wall:,.0f} a second", end=" ")
        print(f"({count / processor:,.0f} a second of CPU time)")
        results.update(zip(questions, zip(map(format_program, programs), reasons, strict=True), strict=True))
    if given.programs:
        given.programs.write_text(json.dumps(results, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
