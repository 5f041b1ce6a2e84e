"""Puts a value of the user's in place of a step's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core.explaining.inspection import Inspection, inspect_rows
from nmn_core.explaining.trace_data import InspectedStep
from nmn_core.network.answers import answers_for
from nmn_core.network.batch import Batch
from nmn_core.network.inputs import Inputs
from nmn_core.runs.frozen_run import FrozenRun
from nmn_schemas import NmnError, cause_of

Forced = Mapping[int, Any]  # by a step's number in the trace, which counts from 1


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
            values[number - 1] = _value(run, step, given, answers_for(run.vocabulary, plain.example.program))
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
