"""Runs questions and keeps every step's value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from nmn_core.arrays import starts
from nmn_core.datasets.data import Data
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.wording import question_for
from nmn_core.encoding.inputs import Imagery, Inputs
from nmn_core.network.batch import Batch
from nmn_core.network.model import Result
from nmn_core.network.values import Display, ValueType
from nmn_core.registry import registry
from nmn_core.run import Run, rewritten
from nmn_core.scores.prediction import run_batches
from nmn_core.teaching.guide import Guide
from nmn_schemas import Example, ModuleSpec, Program, Step, format_program, parse_program
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS
from nmn_schemas.program import check_program, sorted_options

TOP_ANSWERS = 5
LEAST_SHARE = 0.005
PICTURE_SIDE = 640


@dataclass
class InspectedStep:
    step: Step
    type: str
    value: Tensor  # an attention has one entry per box
    display: Display
    teacher: Display | None = None
    agrees: bool | None = None  # with the teacher

    @property
    def call(self) -> str:
        """The module and its arguments."""
        return format_program((self.step._replace(inputs=()),))


@dataclass(repr=False)
class Inspection:
    example: Example  # with the program that the model ran
    answer: str
    confidence: float
    steps: list[InspectedStep]  # none for a model without modules
    boxes: np.ndarray | None  # (regions, 4) as fractions of the image
    answers: list[tuple[str, float]] = field(default_factory=list)  # the likeliest
    size: tuple[float, float] | None = None  # of the image, in pixels
    picture: Image.Image | None = None  # scaled down
    labels: list[str] | None = None  # the detector's, per box
    blamed: int | None = None  # the step to blame for a wrong answer
    gold_program: Program | None = None  # the dataset's, where a parser wrote another

    @property
    def right(self) -> bool | None:
        return None if self.example.answer is None else self.answer == self.example.answer

    @property
    def program(self) -> str | None:
        """As text, if the model ran it."""
        return format_program(self.example.program) if self.steps and self.example.program else None

    def __str__(self) -> str:
        lines = [self.example.question, *([self.program] if self.program else [])]
        calls = [each.call + _sources(each.step) for each in self.steps]
        for number, (call, each) in enumerate(zip(calls, self.steps, strict=True), 1):
            lines.append(f"{number:>3}. {call:<{max(map(len, calls))}}  {each.display.text}{self._whereabouts(each)}")
        return "\n".join([*lines, f"Answer: {self.answer} ({self.confidence:.0%})"])

    __repr__ = __str__

    def _whereabouts(self, step: InspectedStep) -> str:
        """A region's number says nothing without the picture."""
        shares = step.display.regions
        if not shares or max(shares) <= 0.5 or self.boxes is None or self.size is None:
            return ""
        best = int(np.argmax(shares))
        box = (self.boxes[best] * np.tile(self.size, 2)).round().astype(int).tolist()
        label = f', "{self.labels[best]}" to the detector' if self.labels and self.labels[best] else ""
        return f"; {best} is at {box}{label}"

    def _repr_html_(self) -> str:
        from nmn_core.explaining.trace_page import notebook_html

        return notebook_html([self])

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Writes a page or a figure, by the suffix: .html, .png, .pdf or .svg."""
        from nmn_core.explaining.trace_files import save_traces

        save_traces(Path(path), [self], self.example.question, "", overwrite)


def _sources(step: Step) -> str:
    return f"({', '.join(f'#{source + 1}' for source in step.inputs)})" if step.inputs else ""


def inspect_program(
    run: Run, data: Data, program: Program | str, image: str, question: str | None = None
) -> Inspection:
    return inspect_example(run, program_example(program, image, question), run.imagery(data, data.splits))


def program_example(program: Program | str, image: str, question: str | None) -> Example:
    """Without a `question`, the encoder reads the program put into English."""
    modules = registry().all(ModuleSpec)
    checked = check_program(parse_program(program) if isinstance(program, str) else program, modules)
    steps = tuple(sorted_options(step, modules[step.module]) for step in checked)
    return Example("asked", image, question or question_for(steps, modules, MAX_QUESTION_CHARACTERS - 1), steps)


def inspect_example(run: Run, example: Example, imagery: Imagery) -> Inspection:
    inputs = run.inputs(rewritten(Questions.of([example]), run.config), imagery)
    inspection = next(inspect_rows(run, inputs, np.arange(1)))
    illustrate([inspection], imagery)
    return inspection


def inspect_rows(run: Run, inputs: Inputs, rows: np.ndarray, guide: Guide | None = None) -> Iterator[Inspection]:
    """The `guide` is asked after the model has answered, so nothing of the teacher's can reach it."""
    words = run.vocabulary.answers
    for batch, result in run_batches(run, inputs, rows):
        top = result.logits.float().softmax(dim=1).cpu().topk(min(TOP_ANSWERS, len(words)))
        # Among equals, topk may pick another than the evaluator's argmax.
        chosen = result.logits.argmax(dim=1).tolist()
        values, targets = _step_values(result), _step_targets(batch, guide)
        bounds = starts(inputs.questions.step_counts[batch.rows]).tolist()
        for index, row in enumerate(batch.rows):
            count = int(batch.regions.mask[index].sum()) if batch.regions else 0
            boxes = batch.regions.boxes[index, :count].cpu().numpy() if batch.regions else None
            shares = top.values[index].tolist()
            ranked = [chosen[index], *(each for each in top.indices[index].tolist() if each != chosen[index])]
            likeliest = [(words[each], share) for each, share in zip(ranked, shares, strict=False)]
            likeliest[1:] = [each for each in likeliest[1:] if each[1] >= LEAST_SHARE]
            seen = Inspection(inputs.questions[row], *likeliest[0], [], boxes, likeliest)
            for place, step in enumerate((seen.example.program or ()) if values else (), bounds[index]):
                name = run.model.blueprint.modules[step.module].output
                handler = run.model.blueprint.types[name]
                value = values[place][:count] if handler.per_region else values[place]
                seen.steps.append(InspectedStep(step, name, value, handler.show(value, words)))
                if targets is not None and not targets[place].isnan().all():
                    _compare(seen.steps[-1], handler, targets[place], words)
            if guide and seen.steps and seen.example.answer is not None:
                # The true answer has no target where training never saw it.
                seen.steps[-1].teacher, seen.steps[-1].agrees = Display(seen.example.answer), seen.right
            yield seen


def _step_values(result: Result) -> list[Tensor]:
    """Question by question."""
    if result.trace is None:
        return []
    trace = result.trace
    executed = [
        value for pair in zip(trace.schedule.groups, trace.outputs, strict=True) for value in trace.value(*pair).cpu()
    ]
    return [executed[place] for place in np.argsort(trace.schedule.order)]


def _step_targets(batch: Batch, guide: Guide | None) -> Tensor | None:
    """Question by question."""
    targets = guide(batch).targets if guide else None
    return None if targets is None or batch.schedule is None else targets[np.argsort(batch.schedule.order)]


def _compare(step: InspectedStep, handler: ValueType, target: Tensor, answers: Sequence[str]) -> None:
    value, target = step.value[None], target[None]
    step.teacher = handler.show(handler.forced(target, value)[0], answers)
    right, judged = handler.score(value, target)
    step.agrees = bool(right) if judged else None
    if step.teacher.regions is not None:
        true = [str(index) for index, share in enumerate(step.teacher.regions) if share > 0.5]
        text = f"region{'s' * (len(true) > 1)} {', '.join(true)}" if true else "no region"
        step.teacher = replace(step.teacher, text=text)
        if not true and not judged:
            step.agrees = max(step.display.regions or [0]) <= 0.5
    elif certain := [label for label, share in step.teacher.bars if share == 1]:
        step.teacher = replace(step.teacher, text=", ".join(certain))


def illustrate(inspections: Sequence[Inspection], imagery: Imagery) -> None:
    """Adds what is known of each image: its picture, its size and the detector's labels."""
    by_image: dict[str, list[Inspection]] = {}
    for each in inspections:
        by_image.setdefault(each.example.image, []).append(each)
    for image, sharing in by_image.items():
        picture, labels = imagery.picture(image), None
        size: tuple[float, float] | None = picture.size if picture else None
        if picture:
            picture = picture.copy()
            picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        if imagery.regions:
            regions = imagery.regions.read([image], features=False)[0]
            size = (regions.width, regions.height)
            labels = [f"{kind} {name}".strip() if name else "" for name, kind in regions.labels or ()]
        for each in sharing:
            each.picture, each.size, each.labels = picture, size, labels
