"""Runs a model without any guidance."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from nmn_core.batch import Batch
from nmn_core.console import track
from nmn_core.data import Data
from nmn_core.files import atomic
from nmn_core.inputs import Inputs
from nmn_core.loader import load_batches
from nmn_core.model import Result
from nmn_core.questions import Questions
from nmn_core.run import Run, rewritten
from nmn_schemas import NmnError

BATCH_SIZE = 256
HELDOUT = "heldout"


def split_questions(data: Data, split: str | None, heldout: list[str]) -> tuple[Questions, list[str], np.ndarray]:
    """A split's table, the dataset's splits behind it, and its rows. `heldout` is part of the training table."""
    if split is None:
        raise NmnError(f"{data.location} has no split to report on. Choose one with --split: {', '.join(data.splits)}.")
    if split != HELDOUT or split in data.splits:
        questions = data.questions(split)
        return questions, [split], np.arange(len(questions))
    questions = data.questions(*data.train_splits)
    rows = np.flatnonzero(np.isin(questions.images, heldout)[questions.image])
    if not rows.size:
        raise NmnError(f"{data.location} has none of the images that this run held out.")
    return questions, data.train_splits, rows


def run_batches(
    run: Run, inputs: Inputs, rows: np.ndarray, make: Callable[[np.ndarray], Batch] | None = None
) -> Iterator[tuple[Batch, Result]]:
    """The results for this process's share of the rows."""
    hardware, model = run.hardware, run.model.eval()
    size = BATCH_SIZE * hardware.processes * (1 if hardware.device.type == "cpu" else 4)
    chunks = [rows[first : first + size] for first in range(0, len(rows), size)]
    batches = load_batches(make or model.collate(inputs), chunks, inputs, hardware, run.config.workers)
    for batch in filter(None, track(batches, "Answering", len(chunks)) if len(chunks) > 1 else batches):
        with torch.no_grad(), hardware.autocast():
            result = model(batch)
        yield batch, result


def predict_rows(
    run: Run, inputs: Inputs, rows: np.ndarray, observe: Callable[[Batch, Result], None] | None = None
) -> np.ndarray:
    """Each row's answer, as an index into the run's answers. Every process gets them all."""
    answered = []
    for batch, result in run_batches(run, inputs, rows):
        answered.append((batch.rows, result.logits.argmax(dim=1).cpu().numpy()))
        if observe:
            observe(batch, result)
    answers = np.full(len(inputs.questions), -1)
    for batch_rows, chosen in (pair for part in run.hardware.gather(answered) for pair in part):
        answers[batch_rows] = chosen
    return answers[rows]


def predict(run: Run, data: Data, split: str | None) -> Iterator[tuple[str, str]]:
    questions, splits, rows = split_questions(data, split or data.report_split, run.images.heldout)
    inputs = run.inputs(rewritten(questions, run.config), run.imagery(data, splits))
    answers = predict_rows(run, inputs, rows)
    return ((questions[row].id, run.vocabulary.answers[answer]) for row, answer in zip(rows, answers, strict=True))


def write_predictions(path: Path, predictions: Iterable[tuple[str, str]]) -> int:
    """Writes the list that GQA's server takes, and returns its length."""
    count = 0
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        for count, (question, answer) in enumerate(predictions, 1):
            file.write(("\n" if count == 1 else ",\n") + json.dumps({"questionId": question, "prediction": answer}))
        file.write("\n]\n")
    return count
