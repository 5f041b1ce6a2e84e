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


class Reading(NamedTuple):
    """A wave's inputs of one type, group after group."""

    places: slice  # in the schedule's `reads`
    sizes: list[int]
    questions: np.ndarray


class Wave(NamedTuple):
    """Groups that need nothing from each other."""

    groups: list[Group]
    readings: dict[str, Reading]


class Schedule(NamedTuple):
    """Tensors have a row per step, in execution order, unless noted."""

    waves: list[Wave]
    order: np.ndarray  # each step's place when the steps are listed question by question
    questions: Tensor
    reads: Tensor  # (2, inputs): each one's row in the memory of its type, and its question
    arguments: Tensor  # (MAX_SLOTS, steps) places among the batch's arguments
    results: Tensor  # (questions,) the memory row of each last step
    by_type: dict[str, Tensor]  # the steps whose outputs fill each memory, row by row
    last: Tensor  # (questions,) each last step

    @property
    def groups(self) -> list[Group]:
        return [group for wave in self.waves for group in wave.groups]


def make_schedule(steps: Steps, specs: Sequence[ModuleSpec]) -> Schedule:
    """`specs` are the modules that `steps.modules` indexes."""
    count, bounds = len(steps.modules), starts(steps.counts)
    questions = np.repeat(np.arange(len(steps.counts)), steps.counts)
    # An absent input points past the end, at a step that counts as done.
    sources = np.where(steps.inputs >= 0, steps.inputs + bounds[questions, None], count).T.copy()
    waves: list[Wave] = []
    order: list[np.ndarray] = []
    read = [np.empty(0, np.int64)]
    filled: dict[str, list[np.ndarray]] = {}
    start = 0
    for calls in _calls_by_wave(steps.modules, sources, specs):
        wave = Wave([], {})
        inputs: dict[str, list[np.ndarray]] = {}
        for spec, chosen in calls:
            wave.groups.append(Group(spec.name, start, start + len(chosen), questions[chosen]))
            filled.setdefault(spec.output, []).append(np.arange(start, start + len(chosen)))
            order.append(chosen)
            start += len(chosen)
            for place, name in enumerate(spec.inputs):
                inputs.setdefault(name, []).append(sources[place, chosen])
        for name, parts in inputs.items():
            first, joined = sum(map(len, read)), np.concatenate(parts)
            wave.readings[name] = Reading(slice(first, first + len(joined)), list(map(len, parts)), questions[joined])
            read.append(joined)
        waves.append(wave)
    flat, reads = np.concatenate(order), np.concatenate(read)
    by_type = {name: np.concatenate(parts) for name, parts in filled.items()}
    memory_rows = np.empty(count, np.int64)
    for written in by_type.values():
        memory_rows[flat[written]] = np.arange(len(written))
    places = np.cumsum(steps.arguments >= 0).reshape(steps.arguments.shape) - 1
    return Schedule(
        waves,
        flat,
        torch.from_numpy(questions[flat]),
        torch.from_numpy(np.stack([memory_rows[reads], questions[reads]])),
        torch.from_numpy(places[flat].T.copy()),
        torch.from_numpy(memory_rows[bounds[1:] - 1]),
        {name: torch.from_numpy(written) for name, written in by_type.items()},
        torch.from_numpy(np.argsort(flat)[bounds[1:] - 1]),
    )


def _calls_by_wave(
    modules: np.ndarray, sources: np.ndarray, specs: Sequence[ModuleSpec]
) -> Iterator[list[tuple[ModuleSpec, np.ndarray]]]:
    """Each wave's modules, with the steps that they run."""
    sources = sources[: max(len(spec.inputs) for spec in specs) or 1]
    done = np.arange(len(modules) + 1) == len(modules)
    waiting = np.bincount(modules, minlength=len(specs))
    feeds = np.array([not spec.inputs or spec.output in spec.inputs for spec in specs])
    while waiting.any():
        ready = np.flatnonzero(done[sources].all(axis=0) & ~done[:-1])
        share = np.bincount(modules[ready], minlength=len(specs)) / np.maximum(waiting, 1)
        # Modules that feed their own type go first: the others lose nothing by waiting for them.
        share = share * feeds if share[feeds].any() else share
        calls = []
        # A module waits until all its calls are ready. If none can, those that are nearest to that go.
        for module in np.flatnonzero(share == 1 if share.max() == 1 else share >= NEARLY * share.max()).tolist():
            chosen = ready[modules[ready] == module]
            calls.append((specs[module], chosen))
            done[chosen] = True
            waiting[module] -= len(chosen)
        yield calls
