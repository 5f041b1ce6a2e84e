"""How a run does on questions as `nmn ask` takes them, and the calibration that an untrained run ships with."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from typer import Argument, Option

from nmn_core import Calibration, Inspection, Run, load_run
from nmn_core.kit import percent, print_table, track
from nmn_core.scores.calibrating import DOUBTED_NAMES, DOUBTED_STEPS
from nmn_core.scores.cues import faintest_members
from nmn_schemas import Example, has_words
from nmn_schemas.words import answer_key

BINS = 10


def asked(run: Run, source: str, most: int) -> list[tuple[Example, Inspection]]:
    """`source` is FOLDER:SPLIT, and may end in :even or :odd to choose by the last digit of the image's id."""
    folder, split, *parity = source.split(":")
    data = run.data(Path(folder))
    examples = [each for each in data.questions(split) if has_words(each.question)]
    if parity:
        examples = [each for each in examples if int(each.image[-1]) % 2 == ("even", "odd").index(parity[0])]
    examples = examples[:: -(-len(examples) // most)]
    return [(each, run.ask(data.dataset.picture_file(each.image), each.question)) for each in track(examples, source)]


def is_right(example: Example, answer: str | None) -> bool:
    return answer is not None and answer_key(answer) == answer_key(example.answer)


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidences * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))


def figures(pairs: list[tuple[Example, Inspection]]) -> list[str]:
    right = np.array([is_right(example, seen.answer) for example, seen in pairs])
    answered = np.array([seen.answer is not None for _, seen in pairs])
    confidences = np.array([seen.confidence for _, seen in pairs])
    error = calibration_error(confidences[answered], right[answered])
    return [f"{len(pairs):,}", percent(right.mean()), percent(1 - answered.mean()), f"{error:.3f}"]


def fitted(run: Run, pairs: list[tuple[Example, Inspection]]) -> Calibration:
    """From the questions that the parser accepts, whatever the run's present calibration makes of them."""
    parser = run.asking_parser
    read = [pair for pair in pairs if pair[1].cues and not parser.objection(pair[0].question, pair[1].example.program)]
    faintest = [faintest_members(run, seen.example, [each.value for each in seen.steps]) for _, seen in read]
    steps, names, _ = np.transpose(faintest)
    found_above, named_above = round(np.quantile(steps, DOUBTED_STEPS), 6), round(np.quantile(names, DOUBTED_NAMES), 6)
    right = [is_right(example, seen.answers[0][0]) for example, seen in read]
    return Calibration(found_above=found_above, named_above=named_above).fitted([seen.cues for _, seen in read], right)


def main(
    sources: Annotated[list[str], Argument(help="Each is FOLDER:SPLIT, or FOLDER:SPLIT:even or :odd.")],
    run: Annotated[str, Option(help="A run that takes picture files.")] = "zero-shot",
    most: Annotated[int, Option(help="Questions from each source, evenly spread.")] = 2000,
    fit: Annotated[Path | None, Option(help="Fits a calibration to all the sources, and writes it here.")] = None,
) -> None:
    opened = load_run(run)
    results = {source: asked(opened, source, most) for source in sources}
    columns = ["Source", "Questions", "Right", "Declined", "Calibration error"]
    print_table(columns, [[Path(source).name, *figures(pairs)] for source, pairs in results.items()])
    everything = [pair for pairs in results.values() for pair in pairs]
    reasons = Counter(" ".join(seen.reason.split()[:4]) for _, seen in everything if seen.reason)
    print_table(["Declined because", "Questions"], reasons.most_common(8))
    if fit:
        fit.write_text(json.dumps(fitted(opened, everything).model_dump(), indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
