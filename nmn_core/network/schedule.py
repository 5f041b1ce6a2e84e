"""Orders the steps of a batch of different programs into a few calls, one module at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.arrays import starts
from nmn_core.data.questions import Steps
from nmn_schemas import ModuleSpec


class Group(NamedTuple):
    """One call of a module: steps `start` to `stop` in execution order."""

    module: str
    start: int
    stop: int
    questions: np.ndarray  # (calls,) on the host, so that planning with it never waits for the device


class Schedule(NamedTuple):
    """Tensors have a row per step, in execution order, unless noted."""

    groups: list[Group]
    order: np.ndarray  # each step's place when the steps are listed question by question
    questions: Tensor
    inputs: Tensor  # (MAX_INPUTS, steps) rows in the memory of the input's type
    arguments: Tensor  # (MAX_SLOTS, steps) places among the batch's arguments
    results: Tensor  # (questions,) the memory row of each last step
    by_type: dict[str, Tensor]  # the steps whose outputs fill each memory, row by row
    last: Tensor  # (questions,) each last step


def make_schedule(steps: Steps, specs: Sequence[ModuleSpec]) -> Schedule:
    """`specs` are the modules that `steps.modules` indexes."""
    count = len(steps.modules)
    bounds = starts(steps.counts)
    questions = np.repeat(np.arange(len(steps.counts)), steps.counts)
    # An absent input points past the end, at a step that counts as done.
    sources = np.where(steps.inputs >= 0, steps.inputs + bounds[questions, None], count).T.copy()
    sources_used = sources[: max(len(spec.inputs) for spec in specs) or 1]
    done = np.arange(count + 1) == count
    waiting = np.bincount(steps.modules, minlength=len(specs))
    memory_rows = np.zeros(count + 1, np.int64)
    filled: dict[str, list[np.ndarray]] = {}
    groups: list[Group] = []
    order: list[np.ndarray] = []
    start = 0
    while waiting.any():
        ready = np.flatnonzero(done[sources_used].all(axis=0) & ~done[:-1])
        modules = steps.modules[ready]
        # A module waits until all its calls are ready. If none can, the one that is nearest to that goes.
        share = np.bincount(modules, minlength=len(specs)) / np.maximum(waiting, 1)
        for module in np.flatnonzero(share == 1).tolist() if share.max() == 1 else [_least_blocked(share, specs)]:
            chosen, spec = ready[modules == module], specs[module]
            earlier = filled.setdefault(spec.output, [])
            memory_rows[chosen] = sum(map(len, earlier)) + np.arange(len(chosen))
            earlier.append(np.arange(start, start + len(chosen)))
            groups.append(Group(spec.name, start, start + len(chosen), questions[chosen]))
            order.append(chosen)
            start += len(chosen)
            done[chosen] = True
            waiting[module] -= len(chosen)
    flat = np.concatenate(order)
    places = np.cumsum(steps.arguments >= 0).reshape(steps.arguments.shape) - 1
    return Schedule(
        groups,
        flat,
        torch.from_numpy(questions[flat]),
        torch.from_numpy(memory_rows[sources[:, flat]].copy()),
        torch.from_numpy(places[flat].T.copy()),
        torch.from_numpy(memory_rows[bounds[1:] - 1]),
        {name: torch.from_numpy(np.concatenate(parts)) for name, parts in filled.items()},
        torch.from_numpy(np.argsort(flat)[bounds[1:] - 1]),
    )


def _least_blocked(share: np.ndarray, specs: Sequence[ModuleSpec]) -> int:
    """Prefers modules that feed their own type: the others lose nothing by waiting for them."""
    feeds = np.array([spec.output in spec.inputs for spec in specs])
    return int(np.where(share > 0, share + feeds, 0).argmax())
