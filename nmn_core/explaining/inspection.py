"""Runs questions and keeps every step's value, also with some steps forced."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.arrays import starts
from nmn_core.explaining.trace_data import InspectedStep, TraceData
from nmn_core.explaining.trace_files import save_traces
from nmn_core.explaining.trace_page import notebook_html
from nmn_core.network.answers import answers_for
from nmn_core.network.batch import Batch
from nmn_core.network.inputs import ImageSource, Inputs
from nmn_core.network.values import Display, ValueType
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.scores.cues import cues_of
from nmn_core.scores.prediction import run_batches, step_values
from nmn_core.teaching.guide import Guide
from nmn_schemas import NmnError, cause_of

TOP_ANSWERS = 5
LEAST_SHARE = 0.005
PICTURE_SIDE = 640
Forced = Mapping[int, Any]  # by a step's number in the trace, which counts from 1


class Inspection(TraceData):
    """A trace that can draw itself."""

    def _repr_html_(self) -> str:
        return notebook_html([self])

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Writes a page or a figure, by the suffix: .html, .png, .pdf or .svg."""
        save_traces(Path(path), [self], self.example.question, "", overwrite)


def inspect_rows(
    run: FrozenRun,
    inputs: Inputs,
    rows: np.ndarray,
    guide: Guide | None = None,
    make: Callable[[np.ndarray], Batch] | None = None,
) -> Iterator[Inspection]:
    """The `guide` is asked after the model has answered, so nothing of the teacher's can reach it."""
    calibration = run.calibration
    for batch, result in run_batches(run, inputs, rows, make):
        top = result.logits.float().softmax(dim=1).cpu().topk(min(TOP_ANSWERS, len(run.vocabulary.answers)))
        # Among equals, topk may pick another than the evaluator's argmax.
        chosen = result.logits.argmax(dim=1).tolist()
        values, targets = step_values(result), _step_targets(batch, guide)
        bounds = starts(inputs.questions.step_counts[batch.rows]).tolist()
        for index, row in enumerate(batch.rows):
            example = inputs.questions[row]
            words = answers_for(run.vocabulary, example)
            count = int(batch.regions.mask[index].sum()) if batch.regions else 0
            boxes = batch.regions.boxes[index, :count].cpu().numpy() if batch.regions else None
            shares = top.values[index].tolist()
            ranked = [chosen[index], *(each for each in top.indices[index].tolist() if each != chosen[index])]
            likeliest = [(words[each], share) for each, share in zip(ranked, shares, strict=False)]
            likeliest[1:] = [each for each in likeliest[1:] if each[1] >= LEAST_SHARE]
            seen = Inspection(example, *likeliest[0], [], boxes, likeliest)
            for place, step in enumerate((seen.example.program or ()) if values else (), bounds[index]):
                name = run.model.blueprint.modules[step.module].output
                handler = run.model.blueprint.types[name]
                value = values[place][:count] if handler.per_region else values[place]
                seen.steps.append(InspectedStep(step, name, value, handler.show(value, words)))
                if targets is not None and not targets[place].isnan().all():
                    _compare(seen.steps[-1], handler, targets[place], words)
            if not batch.interventions:  # The calibration says nothing of a trace that someone has changed.
                seen.cues = cues_of(run, example, *likeliest[0], [each.value for each in seen.steps])
                seen.confidence = calibration.confidence(seen.cues)
            if guide and seen.steps and seen.example.answer is not None:
                # The true answer has no target where training never saw it.
                seen.steps[-1].teacher, seen.steps[-1].agrees = Display(seen.example.answer), seen.right
            yield seen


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
        true = max(step.teacher.regions, default=0) > 0.5
        step.teacher = replace(step.teacher, text=step.teacher.region_text(with_shares=False))
        attends = max(step.display.regions or [0]) > 0.5
        if not true:
            step.agrees = not attends
        elif step.agrees and not attends:
            step.agrees = None  # Its best region is a true one, which `eval` counts as right, but it is faint.
    elif certain := [label for label, share in step.teacher.bars if share == 1]:
        step.teacher = replace(step.teacher, text=", ".join(certain))


def illustrate(inspections: Sequence[Inspection], image_source: ImageSource) -> None:
    """Adds what is known of each image: its picture, its size and the detector's labels."""
    by_image: dict[str, list[Inspection]] = {}
    for each in inspections:
        by_image.setdefault(each.example.image, []).append(each)
    for image, sharing in by_image.items():
        picture, labels = image_source.picture(image), None
        size: tuple[float, float] | None = picture.size if picture else None
        if picture:
            picture = picture.copy()
            picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        if image_source.regions:
            regions = image_source.regions.read([image], features=False)[0]
            size = (regions.width, regions.height)
            labels = [f"{kind} {name}".strip() if name else "" for name, kind in regions.labels or ()]
        for each in sharing:
            each.picture, each.size, each.labels = picture, size, labels


def intervened(run: FrozenRun, inputs: Inputs, plain: Inspection, force: Forced) -> Inspection:
    """The one question of `inputs` again. `plain` is its trace without them, which gives each value's shape."""
    if not plain.steps:
        raise NmnError(f"The model {run.spec.name!r} of {run.path} has no steps to force.")
    values = {}
    for number, given in force.items():
        if not isinstance(number, int) or not 1 <= number <= len(plain.steps):
            raise NmnError(
                f"There is no step {number!r} to force. The trace numbers them from 1 to {len(plain.steps)}."
            )
        step = plain.steps[number - 1]
        try:
            values[number - 1] = _value(run, step, given, answers_for(run.vocabulary, plain.example))
        except (ValueError, RuntimeError, TypeError) as error:
            raise NmnError(
                f"Step {number}, {step.call}, cannot be forced to {given!r}: {cause_of(error).rstrip(' .')}."
            ) from error
    collate = run.model.collate(inputs)

    def make(rows: np.ndarray) -> Batch:
        batch = collate(rows)
        assert batch.schedule
        batch.interventions = {
            place: values[step] for place, step in enumerate(batch.schedule.order.tolist()) if step in values
        }
        return batch

    seen = next(inspect_rows(run, inputs, np.arange(1), make=make))
    for place in values:
        seen.steps[place].forced = True
    return seen


def _value(run: FrozenRun, step: InspectedStep, given: Any, answers: list[str]) -> Tensor:
    """A tensor, an array or a list of floats is the value itself. Anything else is read as `--force` reads it."""
    handler = run.model.blueprint.types[step.type]
    listed = isinstance(given, list | tuple | set | frozenset)
    if isinstance(given, Tensor | np.ndarray) or listed and any(isinstance(each, float) for each in given):
        value = torch.as_tensor(given).float().cpu()
    else:
        value = handler.parse(",".join(map(str, given)) if listed else str(given).strip(), step.value, answers)
    if value.shape != step.value.shape:
        raise ValueError(f"its value has the shape {tuple(step.value.shape)}")
    if not handler.logits(value[None]).isfinite().all():
        raise ValueError(f"that is out of the range of {step.type}")
    return value
