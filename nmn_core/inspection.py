"""Runs questions and keeps every step's value."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from nmn_core.arrays import starts
from nmn_core.data import Data
from nmn_core.inputs import Inputs
from nmn_core.model import Result
from nmn_core.prediction import run_batches
from nmn_core.questions import Questions
from nmn_core.run import Run, rewritten
from nmn_core.values import Display
from nmn_core.wording import question_for
from nmn_schemas import Example, Program, Step, format_program, parse_program
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS


@dataclass
class InspectedStep:
    step: Step
    type: str
    value: Tensor  # an attention has one entry per box
    display: Display


@dataclass
class Inspection:
    example: Example  # with the program that the model ran
    answer: str
    confidence: float
    steps: list[InspectedStep]  # none for a model without modules
    boxes: np.ndarray | None  # (regions, 4) as fractions of the image

    def __str__(self) -> str:
        lines = [f"{format_program((each.step._replace(inputs=()),))}: {each.display.text}" for each in self.steps]
        return "\n".join([self.example.question, *lines, f"{self.answer} ({self.confidence:.0%})"])


def inspect_program(
    run: Run, data: Data, program: Program | str, image: str, question: str | None = None
) -> Inspection:
    """Without a `question`, the encoder reads the program put into English."""
    steps = parse_program(program) if isinstance(program, str) else program
    example = data.clean(Example("asked", image, question or "", steps))
    assert example.program
    example.question = question or question_for(example.program, data.installed, MAX_QUESTION_CHARACTERS - 1)
    inputs = run.inputs(rewritten(Questions.of([example]), run.config), run.imagery(data, data.splits))
    return next(inspect_rows(run, inputs, np.arange(1)))


def inspect_rows(run: Run, inputs: Inputs, rows: np.ndarray) -> Iterator[Inspection]:
    for batch, result in run_batches(run, inputs, rows):
        confidences, answers = result.logits.float().softmax(dim=1).max(dim=1)
        values = _step_values(result)
        bounds = starts(inputs.questions.step_counts[batch.rows])
        for index, row in enumerate(batch.rows):
            example, steps = inputs.questions[row], []
            count = int(batch.regions.mask[index].sum()) if batch.regions else 0
            for step, value in zip(example.program or (), values[bounds[index] : bounds[index + 1]], strict=False):
                name = run.model.blueprint.modules[step.module].output
                handler = run.model.blueprint.types[name]
                value = value[:count] if handler.per_region else value
                steps.append(InspectedStep(step, name, value, handler.show(value, run.vocabulary.answers)))
            boxes = batch.regions.boxes[index, :count].cpu().numpy() if batch.regions else None
            yield Inspection(example, run.vocabulary.answers[answers[index]], float(confidences[index]), steps, boxes)


def _step_values(result: Result) -> list[Tensor]:
    """Question by question."""
    if result.trace is None:
        return []
    trace = result.trace
    executed = [
        value for pair in zip(trace.schedule.groups, trace.outputs, strict=True) for value in trace.value(*pair).cpu()
    ]
    return [executed[place] for place in np.argsort(trace.schedule.order)]
