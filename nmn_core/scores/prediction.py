"""Runs a model without any guidance."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from nmn_core.base.arrays import starts
from nmn_core.base.console import progress, say, track
from nmn_core.data.data import Data
from nmn_core.data.questions import Questions
from nmn_core.network.answers import among_options, lacking_options, spelt
from nmn_core.network.batch import Batch
from nmn_core.network.calibration import Cues
from nmn_core.network.inputs import Inputs
from nmn_core.network.model import Result
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.loader import load_batches
from nmn_core.runs.parsed_questions import BLOCK, declined_note, require_texts, with_programs
from nmn_core.runs.parser import Parser
from nmn_core.scores.cues import cues_of, with_doubt
from nmn_core.scores.scoring import DECLINED
from nmn_core.scores.seen import caveats
from nmn_schemas import Example, NmnError, format_program

BATCH_SIZE = 256


def run_batches(
    run: FrozenRun,
    inputs: Inputs,
    rows: np.ndarray,
    make: Callable[[np.ndarray], Batch] | None = None,
    quiet: bool = False,
) -> Iterator[tuple[Batch, Result]]:
    """The results for this process's share of the rows."""
    hardware, model = run.hardware, run.model.eval()
    size = BATCH_SIZE * hardware.processes * (1 if hardware.device.type == "cpu" else 4)
    chunks = _chunks(rows, inputs.size_classes(rows), size)
    batches = load_batches(make or model.collate(inputs), chunks, inputs, hardware, run.config.workers)
    for batch in filter(None, batches if quiet or len(chunks) < 2 else track(batches, "Answering", len(chunks))):
        with torch.no_grad(), hardware.autocast():
            result = model(batch)
        if inputs.questions.has_options:
            result = result._replace(logits=among_options(result.logits, inputs.questions, run.vocabulary, batch.rows))
        yield batch, result


def _chunks(rows: np.ndarray, size_classes: np.ndarray, size: int) -> list[np.ndarray]:
    """In order, each of one size class. Pairs of regions take four times the memory with each class."""
    bounds = [*np.flatnonzero(np.diff(size_classes, prepend=-1)).tolist(), len(rows)]
    return [
        rows[first : min(first + length, stop)]
        for start, stop in pairwise(bounds)
        for length in [max(1, size >> 2 * int(size_classes[start]))]
        for first in range(start, stop, length)
    ]


class AnsweredQuestion(NamedTuple):
    example: Example
    answer: str
    probability: float  # the model's own
    values: list[Tensor]  # of its steps


def answered_questions(run: FrozenRun, inputs: Inputs, batch: Batch, result: Result) -> Iterator[AnsweredQuestion]:
    answers = spelt(inputs.questions, run.vocabulary, batch.rows, result.logits.argmax(dim=1).cpu().numpy())
    probabilities = result.logits.float().softmax(dim=1).amax(dim=1).tolist()
    values, bounds = step_values(result), starts(inputs.questions.step_counts[batch.rows]).tolist()
    for at, row in enumerate(batch.rows):
        yield AnsweredQuestion(
            inputs.questions[row], answers[at], probabilities[at], values[bounds[at] : bounds[at + 1]]
        )


def predict_rows(
    run: FrozenRun,
    inputs: Inputs,
    rows: np.ndarray,
    observe: Callable[[Batch, Result], None] | None = None,
    quiet: bool = False,
) -> np.ndarray:
    """Each row's place among the run's answers. Every process gets them all."""
    answered = []
    for batch, result in run_batches(run, inputs, inputs.questions.grouped(rows), quiet=quiet):
        logits = result.logits.float()
        if (broken := logits.softmax(dim=1)[:, 0].isnan().cpu().numpy()).any():
            question = inputs.questions[batch.rows[broken.argmax()]].id
            raise NmnError(
                f"{run.path} computes NaN for the question {question!r}. Check its modules' bodies and its weights."
            )
        answered.append((batch.rows, logits.argmax(dim=1).cpu().numpy()))
        if observe:
            observe(batch, result)
    parts = [part for own in run.hardware.gather(answered) for part in own]
    done, places = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(done)
    return places[order[np.searchsorted(done, rows, sorter=order)]]


def answer_rows(run: FrozenRun, inputs: Inputs, rows: np.ndarray) -> list[str]:
    return spelt(inputs.questions, run.vocabulary, rows, predict_rows(run, inputs, rows, quiet=True))


def parser_for(
    run: FrozenRun, parser: Parser | None, questions: Questions, rows: np.ndarray, where: str
) -> Parser | None:
    """The parser that is given, or else the run's own if some of these rows lack a program."""
    if parser is not None and "program" not in run.spec.reads:
        raise NmnError(f"The model {run.spec.name!r} of {run.path} reads no program. Leave out --parser.")
    waiting = rows if parser is not None else rows[questions.step_counts[rows] == 0]
    chosen = parser if parser is not None else run.parser if waiting.size else None
    if chosen is not None:
        require_texts(questions, waiting, where)
    return chosen


def parsed_rows(
    run: FrozenRun, parser: Parser, examples: list[Example], replacing: bool
) -> tuple[Questions, dict[str, str]]:
    """A table in memory of the examples that can run, and by id why each other one is declined."""
    accepted, declined = with_programs(parser, examples, None if run.model.rewrite else run.record.modules, replacing)
    return Questions.of(accepted), declined


class Answered(BaseModel):
    """A block of answers. Confidences and programs are kept only for details."""

    answers: list[str]
    confidences: list[float] = []
    programs: list[str | None] = []
    declined: dict[str, str] = {}


class Prediction:
    """A split's answers, a block at a time. With a parser, nothing of one block is kept for the next."""

    def __init__(
        self, run: FrozenRun, data: Data, split: str | None, parser: Parser | None = None, details: bool = False
    ) -> None:
        split = split or data.report_split
        self.run, self.data, self.details = run, data, details
        self.questions, splits, self.rows = data.split_questions(split, run.images.heldout)
        self.order = self.questions.grouped(self.rows)
        # What would stop a late block stops the first.
        self.replacing = parser is not None
        self.parser = parser_for(run, parser, self.questions, self.rows, f"{data.location}, split {split}")
        self.image_source = run.image_source(data, splits)
        if self.image_source.regions:
            self.image_source.regions.require(self.questions.images)

    def blocks(self, done: int = 0) -> Iterator[Answered]:
        """The answers to `order[done:]`."""
        with progress("Answering", len(self.order), done) as advance:
            for first in range(done, len(self.order), BLOCK):
                rows = self.order[first : first + BLOCK]
                yield self._answered(self._inputs, rows) if self.parser is None else self._parsed(self.parser, rows)
                advance(len(rows))

    @cached_property
    def _inputs(self) -> Inputs:
        return self.run.inputs(rewritten(self.questions, self.run.config), self.image_source)

    def _answered(self, inputs: Inputs, rows: np.ndarray, parsed: Collection[str] = ()) -> Answered:
        """`parsed` has the ids of the questions whose programs the parser wrote."""
        run, cues = self.run, dict[str, Cues]()

        def note_cues(batch: Batch, result: Result) -> None:
            cues.update(
                {each.example.id: cues_of(run, *each) for each in answered_questions(run, inputs, batch, result)}
            )

        places = predict_rows(run, inputs, rows, note_cues if self.details else None, quiet=True)
        block = Answered(answers=spelt(inputs.questions, run.vocabulary, rows, places))
        if self.details:
            examples = [inputs.questions[row] for row in rows]
            cues = {key: each for part in run.hardware.gather(cues) for key, each in part.items()}
            texts = {each.id: each.question for each in examples if each.id in parsed}
            doubts = dict(zip(texts, self.parser.doubts(list(texts.values())) if self.parser else (), strict=True))
            confidence = run.calibration.confidence
            block.confidences = [
                round(confidence(with_doubt(cues[each.id], doubts.get(each.id, 0))), 4) for each in examples
            ]
            block.programs = [format_program(each) if (each := inputs.questions[row].program) else None for row in rows]
        return block

    def _parsed(self, parser: Parser, rows: np.ndarray) -> Answered:
        examples = [self.questions[row] for row in rows]
        table, declined = parsed_rows(self.run, parser, examples, self.replacing)
        ran = Answered(answers=[])
        if len(table):
            inputs = self.run.inputs(rewritten(table, self.run.config), self.image_source)
            parsed = {each.id for each in examples if self.replacing or each.program is None}
            ran = self._answered(inputs, np.arange(len(table)), parsed)

        def spread(values: list[Any], filler: Any) -> list[Any]:
            given = iter(values)
            return [filler if each.id in declined else next(given) for each in examples]

        if not self.details:
            return Answered(answers=spread(ran.answers, DECLINED), declined=declined)
        return Answered(
            answers=spread(ran.answers, DECLINED),
            confidences=spread(ran.confidences, 0.0),
            programs=spread(ran.programs, None),
            declined=declined,
        )

    def in_order(self, blocks: Iterable[Answered]) -> Iterator[tuple[Example, str, dict[str, Any]]]:
        """Each question with its answer and details, in the dataset's order, from all the blocks together."""
        whole = Answered(answers=[])
        for block in blocks:
            whole.answers += map(sys.intern, block.answers)
            whole.confidences += block.confidences
            whole.programs += block.programs
            whole.declined |= block.declined
        if whole.declined:
            say(declined_note(whole.declined, f"get the answer {DECLINED}"))
        for note in caveats({"lacking_options": lacking_options(self.questions, self.run.vocabulary, self.rows)}):
            say(note)
        for row, place in zip(self.rows, np.argsort(self.order).tolist(), strict=True):
            example = self.questions[row]
            details = self._details(example, whole, place) if self.details else {}
            yield example, whole.answers[place], details

    @staticmethod
    def _details(example: Example, whole: Answered, place: int) -> dict[str, Any]:
        return {
            "image": example.image,
            "question": example.question,
            "program": whole.programs[place],
            "confidence": whole.confidences[place],
            "true_answer": example.answer,
            "reason": whole.declined.get(example.id),
        }


def step_values(result: Result) -> list[Tensor]:
    """Each step's value, question by question."""
    if result.trace is None:
        return []
    trace = result.trace
    executed = [
        value for pair in zip(trace.schedule.groups, trace.outputs, strict=True) for value in trace.value(*pair).cpu()
    ]
    return [executed[place] for place in np.argsort(trace.schedule.order)]
