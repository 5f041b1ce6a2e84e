"""Runs the commands of docs/gqa.md on stand-ins for GQA's download and the published models, with no network.

It shows that the commands run on files of the real layout. Its scores mean nothing.
"""

import json
import os
import re
import resource
import shlex
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from gqa_download import write_download
from hub_stand_ins import write_hub
from workloads import read_questions

from nmn_schemas import question_tokens

PAGE = Path(__file__).parents[1] / "docs" / "gqa.md"
DOWNLOAD = "~/gqa"  # as the page calls it


def documented_commands() -> list[list[str]]:
    """The lines of each block of commands that works on the download."""
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    return [shlex.split(line) for block in blocks if DOWNLOAD in block for line in block.splitlines()]


def shortened(command: list[str], epochs: int) -> list[str]:
    if "ablate" in command:
        return [*command, "--epochs", str(epochs), "--seeds", "1"]
    return [*command, "--epochs", str(epochs)] if "train" in command[1:3] else command


def rehearse(folder: Path, options: Namespace) -> None:
    print(f"Writing the stand-ins to {folder}", flush=True)
    to_submit = write_download(folder / "gqa", options.scale)
    texts = (f"{each['question']} {each['answer']}" for each in read_questions(folder / "gqa"))
    write_hub(folder / "hub", sorted({word for text in texts for word in question_tokens(text)}), options.tiny)
    offline = {"HF_HUB_CACHE": str(folder / "hub"), "HF_HUB_OFFLINE": "1", "NMN_CACHE": str(folder / "cache")}
    for command in documented_commands():
        run(shortened(command, options.epochs), folder, os.environ | offline)
    answers = json.loads((folder / "submission.json").read_bytes())
    if sorted(each["questionId"] for each in answers) != sorted(to_submit):
        sys.exit("submission.json does not answer each question of the submission split once.")
    print(f"\nThe rehearsal is through: submission.json answers all {len(answers):,} questions.")


def run(command: list[str], folder: Path, environment: dict[str, str]) -> None:
    print(f"\n$ {shlex.join(command)}", flush=True)
    arguments = [word.replace(DOWNLOAD, str(folder / "gqa")) for word in command[1:]]
    before = _children_seconds()
    if subprocess.run([sys.executable, "-m", "nmn_cli", *arguments], cwd=folder, env=environment).returncode:
        sys.exit(f"{shlex.join(command)} failed.")
    print(f"({_children_seconds() - before:.0f} s of CPU time)", flush=True)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.001, help="the share of GQA's size, by default a thousandth")
    parser.add_argument("--tiny", action="store_true", help="use tiny models in place of full-size ones")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to work in, which is then kept")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Give --keep a new folder.")
    with TemporaryDirectory() as scratch:
        rehearse((options.keep or Path(scratch)).resolve(), options)


if __name__ == "__main__":
    main()
