"""A trace as data: every step's value, beside the teacher's."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from nmn_core.network.calibration import Calibration, Cues
from nmn_core.network.values import Display
from nmn_core.scores.blame import DETECTOR
from nmn_core.scores.cues import with_doubt
from nmn_schemas import Example, Program, Step, format_program
from nmn_schemas.errors import sentence
from nmn_schemas.program_text import format_step
from nmn_schemas.words import answer_key


@dataclass
class InspectedStep:
    step: Step
    type: str
    value: Tensor  # an attention has one entry per box
    display: Display
    teacher: Display | None = None
    agrees: bool | None = None  # with the teacher
    forced: bool = False  # The user put this value in place of the model's.

    @property
    def call(self) -> str:
        """The module and its arguments."""
        return format_step(self.step)


class Found(NamedTuple):
    box: list[float]  # left, top, right and bottom, in pixels
    score: float


@dataclass(repr=False)
class TraceData:
    example: Example  # with the program that the model ran
    answer: str | None  # None where the question is declined
    confidence: float
    steps: list[InspectedStep]  # none for a model without modules
    boxes: np.ndarray | None  # (regions, 4) as fractions of the image
    answers: list[tuple[str, float]] = field(default_factory=list)  # the likeliest
    size: tuple[float, float] | None = None  # of the image, in pixels
    picture: Image.Image | None = None  # scaled down
    labels: list[str] | None = None  # the detector's, per box
    blamed: int | None = None  # the step to blame for a wrong answer
    undetected: bool = False  # The fault at that step is the detector's, which missed an object.
    reason: str | None = None  # why the question is declined
    gold_program: Program | None = None  # the dataset's, where a parser wrote another
    cues: Cues = field(default_factory=dict)  # from which the confidence follows
    found: list[Found] | None = None  # best first, where the program ends in an attention
    failing: dict[int, str] = field(default_factory=dict)  # where it ends in a boolean: its false parts, by step

    @property
    def right(self) -> bool | None:
        if self.example.answer is None:
            return None
        true = (self.example.answer, *self.example.answers)
        return self.answer is not None and answer_key(self.answer) in map(answer_key, true)

    @property
    def outcome(self) -> str:
        if self.found is not None:
            boxes = ", ".join(f"{list(map(round, each.box))} ({each.score:.2f})" for each in self.found)
            return f"No box: {sentence(self.reason)}" if self.reason else f"Found: {boxes}"
        if self.reason:
            return f"No answer: {sentence(self.reason)}"
        return "\n".join([f"Answer: {self.answer} ({self.confidence:.0%})", *self.failures])

    @property
    def failures(self) -> list[str]:
        return [f"It fails at step {step + 1}: {part}" for step, part in self.failing.items()]

    @property
    def culprit(self) -> str | None:
        """What `nmn eval` counts this wrong answer against."""
        if self.blamed is None:
            return None
        return DETECTOR if self.undetected else self.steps[self.blamed].step.module

    @property
    def program(self) -> str | None:
        """As text, if the model ran it."""
        return format_program(self.example.program) if self.steps and self.example.program else None

    def __str__(self) -> str:
        lines = [self.example.question, *([self.program] if self.program else [])]
        calls = [each.call + _sources(each.step) for each in self.steps]
        for number, (call, each) in enumerate(zip(calls, self.steps, strict=True), 1):
            lines.append(f"{number:>3}. {call:<{max(map(len, calls))}}  {self._outcome(each)}")
        return "\n".join([*lines, self.outcome])

    __repr__ = __str__

    def decline(self, reason: str | None) -> None:
        """The guesses stay in `answers`."""
        if reason:
            self.answer, self.reason = None, reason

    def doubt(self, calibration: Calibration, parsers: float) -> None:
        """Takes the parser's doubt about its program into the confidence."""
        if self.cues:
            self.cues = with_doubt(self.cues, parsers)
            self.confidence = calibration.confidence(self.cues)

    def _outcome(self, step: InspectedStep) -> str:
        return step.display.text + self._whereabouts(step) + (" (forced)" if step.forced else "")

    def _whereabouts(self, step: InspectedStep) -> str:
        """A region's number says nothing without the picture."""
        shares = step.display.regions
        if not shares or max(shares) <= 0.5 or self.boxes is None or self.size is None:
            return ""
        best = step.display.named_regions[0]
        box = (self.boxes[best] * np.tile(self.size, 2)).round().astype(int).tolist()
        label = f', "{self.labels[best]}" to the detector' if self.labels and self.labels[best] else ""
        return f"; {best} is at {box}{label}"


def _sources(step: Step) -> str:
    return f"({', '.join(f'#{source + 1}' for source in step.inputs)})" if step.inputs else ""
