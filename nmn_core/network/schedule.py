"""Orders the steps of a batch of different programs into a few calls, one module at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.arrays import starts
from nmn_core.data.questions import Steps
from nmn_schemas import ModuleSpec

NEARLY = 0.9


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
    inputs: Tensor  # (MAX_INPUTS, steps) each input's row in the memory of its type
    arguments: Tensor  # (MAX_SLOTS, steps) places among the batch's arguments
    results: Tensor  # (questions,) the memory row of each last step
    by_type: dict[str, Tensor]  # the steps whose outputs fill each memory, row by row
    last: Tensor  # (questions,) each last step


def make_schedule(steps: Steps, specs: Sequence[ModuleSpec]) -> Schedule:
    """`specs` are the modules that `steps.modules` indexes."""
    count, bounds = len(steps.modules), starts(steps.counts)
    questions = np.repeat(np.arange(len(steps.counts)), steps.counts)
    # An absent input points past the end, at a step that counts as done.
    sources = np.where(steps.inputs >= 0, steps.inputs + bounds[questions, None], count).T.copy()
    groups: list[Group] = []
    order = np.empty(count, np.int64)
    filled: dict[str, list[np.ndarray]] = {}
    for spec, chosen in _calls(steps.modules, sources, specs):
        start = groups[-1].stop if groups else 0
        stop = start + len(chosen)
        groups.append(Group(spec.name, start, stop, questions[chosen]))
        order[start:stop] = chosen
        filled.setdefault(spec.output, []).append(np.arange(start, stop))
    by_type = {name: np.concatenate(parts) for name, parts in filled.items()}
    memory_rows = np.zeros(count + 1, np.int64)
    for written in by_type.values():
        memory_rows[order[written]] = np.arange(len(written))
    places = np.cumsum(steps.arguments >= 0).reshape(steps.arguments.shape) - 1
    return Schedule(
        groups,
        order,
        torch.from_numpy(questions[order]),
        torch.from_numpy(memory_rows[sources[:, order]]),
        torch.from_numpy(places[order].T.copy()),
        torch.from_numpy(memory_rows[bounds[1:] - 1]),
        {name: torch.from_numpy(written) for name, written in by_type.items()},
        torch.from_numpy(np.argsort(order)[bounds[1:] - 1]),
    )


def _calls(
    modules: np.ndarray, sources: np.ndarray, specs: Sequence[ModuleSpec]
) -> Iterator[tuple[ModuleSpec, np.ndarray]]:
    """Each call in order: its module, and the steps that it runs."""
    sources = sources[: max(len(spec.inputs) for spec in specs) or 1]
    done = np.arange(len(modules) + 1) == len(modules)
    waiting = np.bincount(modules, minlength=len(specs))
    feeds = np.array([not spec.inputs or spec.output in spec.inputs for spec in specs])
    while waiting.any():
        ready = np.flatnonzero(done[sources].all(axis=0) & ~done[:-1])
        share = np.bincount(modules[ready], minlength=len(specs)) / np.maximum(waiting, 1)
        # Modules that feed their own type go first: the others lose nothing by waiting for them.
        share = share * feeds if share[feeds].any() else share
        # A module waits until all its calls are ready. If none can, those that are nearest to that go.
        for module in np.flatnonzero(share == 1 if share.max() == 1 else share >= NEARLY * share.max()).tolist():
            chosen = ready[modules[ready] == module]
            yield specs[module], chosen
            done[chosen] = True
            waiting[module] -= len(chosen)
