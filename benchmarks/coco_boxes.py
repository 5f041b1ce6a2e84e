"""Scores `verify` and `find` against COCO's boxes, beside what a script over Count or Select achieves.

python benchmarks/coco_boxes.py path/to/annotations.json path/to/photographs --ids odd --words
"""

import json
import operator
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Annotated, NamedTuple

import numpy as np
import typer
from typer import Option

from nmn_core import Run, load_run
from nmn_core.kit import overlaps, percent, print_table, track

SAME_OBJECT = 0.5  # the overlap above which a box is the right one
MEMBER = 0.5  # the membership above which the script takes a region of Select's
NEAR = 2  # A statement's number is at most this far from the true count.
NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
PLURALS = {"person": "people", "mouse": "mice", "knife": "knives"} | {
    word: word for word in ("sheep", "skis", "scissors", "broccoli")
}
COMPARISONS = {"Equal": operator.eq, "MoreThan": operator.gt}
Box = Sequence[float]  # left, top, right and bottom, in pixels
DEGREES: dict[str, Callable[[Box], float]] = {
    "leftmost": lambda box: -(box[0] + box[2]),
    "largest": lambda box: (box[2] - box[0]) * (box[3] - box[1]),
}


class Ids(StrEnum):
    even = "even"
    odd = "odd"
    all = "all"


class Photograph(NamedTuple):
    path: Path
    boxes: dict[str, list[Box]]  # for each name that may be asked about


class Statement(NamedTuple):
    """It compares the count of a name with a number, or with the count of another name."""

    kind: str
    text: str
    comparison: str
    name: str
    other: int | str

    @property
    def program(self) -> str:
        if self.other == 0:
            return f"Not(Exist(Select[{self.name}]))"
        other = f"Number[{self.other}]" if isinstance(self.other, int) else f"Quantity(Select[{self.other}])"
        return f"{self.comparison}(Quantity(Select[{self.name}]), {other})"

    def holds(self, count: Callable[[str], int]) -> bool:
        other = self.other if isinstance(self.other, int) else count(self.other)
        return COMPARISONS[self.comparison](count(self.name), other)


def photographs(annotations: Path, folder: Path, ids: Ids, least_share: float) -> list[Photograph]:
    """A name is left out of a photograph where one of its boxes covers less than `least_share` of it."""
    coco = json.loads(annotations.read_bytes())
    names = {each["id"]: each["name"] for each in coco["categories"]}
    chosen = {
        each["id"]: Photograph(folder / each["file_name"], {name: [] for name in names.values()})
        for each in coco["images"]
        if ids in (Ids.all, Ids.odd if each["id"] % 2 else Ids.even)
    }
    for each in coco["annotations"]:
        if each["image_id"] in chosen and not each.get("iscrowd"):
            left, top, width, height = each["bbox"]
            chosen[each["image_id"]].boxes[names[each["category_id"]]].append((left, top, left + width, top + height))
    for each in (each for each in coco["images"] if each["id"] in chosen):
        boxes, least = chosen[each["id"]].boxes, least_share * each["width"] * each["height"]
        for name in [name for name in boxes if any(DEGREES["largest"](box) < least for box in boxes[name])]:
            del boxes[name]
    return list(chosen.values())


def plural(name: str) -> str:
    return PLURALS.get(name, name + ("es" if name.endswith(("s", "ch", "sh")) else "s"))


def so_many(number: int, name: str) -> str:
    return f"{NUMBERS[number] if number < len(NUMBERS) else number} {name if number == 1 else plural(name)}"


def statements(photograph: Photograph) -> Iterator[Statement]:
    """Each true statement is followed by a false one of its kind."""
    draw = random.Random(photograph.path.name)
    counts = {name: len(boxes) for name, boxes in photograph.boxes.items() if boxes}
    absent = [name for name in photograph.boxes if name not in counts]
    for name, count in counts.items():
        below, above = range(max(1, count - NEAR), count), range(count + 1, count + NEAR + 1)
        for number in (count, draw.choice([*below, *above])):
            text = f"there {'is' if number == 1 else 'are'} exactly {so_many(number, name)}"
            yield Statement("a number", text, "Equal", name, number)
        for lacking in (draw.choice(absent), name):
            yield Statement("no", f"there are no {plural(lacking)}", "Equal", lacking, 0)
        for number in (draw.choice(below), draw.choice(above) - 1) if below else ():
            text = f"there {'is' if number == 1 else 'are'} more than {so_many(number, name)}"
            yield Statement("more than a number", text, "MoreThan", name, number)
        if fewer := [other for other in counts if counts[other] < count]:
            other = draw.choice(fewer)
            for first, second in ((name, other), (other, name)):
                text = f"there are more {plural(first)} than {plural(second)}"
                yield Statement("more than another name", text, "MoreThan", first, second)


def verified(run: Run, photograph: Photograph, words: bool) -> Iterator[tuple[str, list[bool]]]:
    """Each statement's kind, and whether the script, the program and the words judge it rightly."""

    @cache
    def counted(name: str) -> int:
        seen = run.ask(photograph.path, program=f"Count(Select[{name}])")
        return int(seen.answers[0][0])

    for statement in statements(photograph):
        truth = statement.holds(lambda name: len(photograph.boxes[name]))
        results = [run.verify(photograph.path, program=statement.program)]
        results += [run.verify(photograph.path, statement.text)] if words else []
        wanted = "yes" if truth else "no"
        yield statement.kind, [statement.holds(counted) == truth, *(each.answer == wanted for each in results)]


def found(run: Run, photograph: Photograph, words: bool) -> Iterator[tuple[str, list[bool]]]:
    """The same for each phrase about a name that has several boxes."""
    for name, boxes in photograph.boxes.items():
        for degree, measure in DEGREES.items() if len(boxes) > 1 else ():
            results = [run.find(photograph.path, program=f"Extreme[{degree}](Select[{name}])")]
            results += [run.find(photograph.path, f"the {degree} {name}")] if words else []
            shares, regions = results[0].steps[0].value.numpy(), results[0].boxes * np.tile(results[0].size, 2)
            scripted = max(regions[(shares > MEMBER) | (shares == shares.max())], key=measure)
            guesses = [[scripted], *([each.box for each in result.found[:1]] for result in results)]
            truth = np.array([max(boxes, key=measure)])
            yield degree, [any(overlaps(truth, np.array([box])) > SAME_OBJECT for box in each) for each in guesses]


def main(
    annotations: Path,
    folder: Path,
    ids: Annotated[Ids, Option(help="The photographs to score, by their COCO id.")] = Ids.all,
    least_share: Annotated[float, Option(help="Skip names with a box under this share of the photograph.")] = 0.01,
    words: Annotated[bool, Option(help="Also score the statements and phrases as the parser reads them.")] = False,
    run_name: Annotated[str, Option("--run", help="The run to score.")] = "zero-shot",
) -> None:
    run, chosen = load_run(run_name), photographs(annotations, folder, ids, least_share)
    for heading, judge in {"Statements": verified, "Phrases": found}.items():
        outcomes = defaultdict(list)
        for photograph in track(chosen, heading, len(chosen)):
            for kind, rights in judge(run, photograph, words):
                outcomes[kind].append(rights)
        outcomes["all"] = [rights for each in outcomes.values() for rights in each]
        rows = [
            (kind, f"{len(each):,}", *(percent(fmean(column)) for column in zip(*each, strict=True)))
            for kind, each in outcomes.items()
        ]
        print_table([heading, "Number", "Script", "Programs", *(["Words"] if words else [])], rows)


if __name__ == "__main__":
    typer.run(main)
