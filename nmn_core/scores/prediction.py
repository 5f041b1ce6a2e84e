"""Runs a model without any guidance."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from nmn_core.console import progress, track
from nmn_core.datasets.data import Data
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.splits import split_questions
from nmn_core.encoding.inputs import Inputs
from nmn_core.learning.loader import load_batches
from nmn_core.network.batch import Batch
from nmn_core.network.model import Result
from nmn_core.parsers.parsing import Parser, has_words
from nmn_core.run import Run, rewritten
from nmn_schemas import NmnError

BATCH_SIZE = 256
BLOCK = 4096  # questions answered between two saves


def run_batches(
    run: Run, inputs: Inputs, rows: np.ndarray, make: Callable[[np.ndarray], Batch] | None = None, quiet: bool = False
) -> Iterator[tuple[Batch, Result]]:
    """The results for this process's share of the rows."""
    hardware, model = run.hardware, run.model.eval()
    size = BATCH_SIZE * hardware.processes * (1 if hardware.device.type == "cpu" else 4)
    chunks = [rows[first : first + size] for first in range(0, len(rows), size)]
    batches = load_batches(make or model.collate(inputs), chunks, inputs, hardware, run.config.workers)
    for batch in filter(None, batches if quiet or len(chunks) < 2 else track(batches, "Answering", len(chunks))):
        with torch.no_grad(), hardware.autocast():
            result = model(batch)
        yield batch, result


def predict_rows(
    run: Run,
    inputs: Inputs,
    rows: np.ndarray,
    observe: Callable[[Batch, Result], None] | None = None,
    quiet: bool = False,
) -> np.ndarray:
    """Each row's answer, as an index into the run's answers. Every process gets them all."""
    answered = []
    for batch, result in run_batches(run, inputs, inputs.questions.grouped(rows), quiet=quiet):
        answered.append((batch.rows, result.logits.argmax(dim=1).cpu().numpy()))
        if observe:
            observe(batch, result)
    answers = np.full(len(inputs.questions), -1)
    for batch_rows, chosen in (pair for part in run.hardware.gather(answered) for pair in part):
        answers[batch_rows] = chosen
    return answers[rows]


def with_parsed_programs(run: Run, parser: Parser, questions: Questions, rows: np.ndarray) -> Questions:
    """These rows in memory, with the parser's programs. The dataset's object ids go with the programs they are for."""
    if "program" not in run.spec.reads:
        raise NmnError(f"The model {run.spec.name!r} of {run.path} reads no program. Leave out --parser.")
    examples = [questions[row] for row in rows]
    programs = parser.parse([example.question for example in examples])
    return Questions.of(
        replace(example, program=program, objects={}, attribute_types={})
        for example, program in zip(examples, programs, strict=True)
    )


def require_texts(questions: Questions, rows: np.ndarray, where: str) -> None:
    if blank := [each.id for row in rows if not has_words((each := questions[row]).question)]:
        raise NmnError(
            f"{where}: {len(blank):,} question(s), such as {blank[0]!r}, have no words for the parser to read. "
            "Add their text, or leave out --parser."
        )


class Prediction:
    """A split's answers, a block at a time. With a parser, nothing of one block is kept for the next."""

    def __init__(self, run: Run, data: Data, split: str | None, parser: Parser | None = None) -> None:
        self.run, self.parser, split = run, parser, split or data.report_split
        self.questions, splits, self.rows = split_questions(data, split, run.images.heldout)
        self.imagery, self.order = run.imagery(data, splits), self.questions.grouped(self.rows)
        if parser:
            # What would stop a late block stops the first.
            require_texts(self.questions, self.rows, f"{data.location}, split {split}")
            if self.imagery.regions:
                self.imagery.regions.require(self.questions.images)

    def blocks(self, done: int = 0) -> Iterator[np.ndarray]:
        """The answers to `order[done:]`, as indices into the run's answers."""
        run = self.run
        inputs = None if self.parser else run.inputs(rewritten(self.questions, run.config), self.imagery)
        with progress("Answering", len(self.order), done) as advance:
            for first in range(done, len(self.order), BLOCK):
                rows = self.order[first : first + BLOCK]
                if self.parser:
                    parsed = with_parsed_programs(run, self.parser, self.questions, rows)
                    inputs, rows = run.inputs(rewritten(parsed, run.config), self.imagery), np.arange(len(rows))
                assert inputs
                yield predict_rows(run, inputs, rows, quiet=True)
                advance(len(rows))

    def pairs(self, answers: np.ndarray) -> Iterator[tuple[str, str]]:
        """(question id, answer) in the dataset's order, from all the blocks together."""
        words = self.run.vocabulary.answers
        for row, answer in zip(self.rows, answers[np.argsort(self.order)], strict=True):
            yield self.questions[row].id, words[answer]


def predict(run: Run, data: Data, split: str | None, parser: Parser | None = None) -> Iterator[tuple[str, str]]:
    prediction = Prediction(run, data, split, parser)
    return prediction.pairs(np.concatenate(list(prediction.blocks())))
