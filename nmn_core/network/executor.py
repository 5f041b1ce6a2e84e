"""The executor: runs a batch of different programs, with their outputs in a memory buffer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nmn_core.network.batch import Guidance
from nmn_core.network.schedule import Group, Schedule
from nmn_core.network.teacher_forcing import Forcing
from nmn_core.network.values import Exact, ValueType
from nmn_schemas import ModuleSpec, NmnError


@dataclass
class Trace:
    """What each group of steps computed, before any forcing."""

    schedule: Schedule
    modules: Mapping[str, ModuleSpec]
    types: Mapping[str, ValueType]
    outputs: list[Tensor | Exact]
    mask: Tensor | None  # (steps, regions)

    def _require_type(self, name: str) -> None:
        if name not in (given := {spec.output for spec in self.modules.values()}):
            raise NmnError(
                f"A plugin reads steps of the type {name!r}, and this model's give {', '.join(sorted(given))}."
            )

    def _of_type(self, name: str) -> list[tuple[Group, Tensor | Exact]]:
        self._require_type(name)
        pairs = zip(self.schedule.groups, self.outputs, strict=True)
        return [(group, output) for group, output in pairs if self.modules[group.module].output == name]

    def steps(self, name: str) -> Tensor:
        """The places of the steps of this type, which index `mask` and the teacher's targets."""
        self._require_type(name)
        return self.schedule.by_type.get(name, self.schedule.questions[:0])

    def logits(self, name: str) -> Tensor:
        """A row for each of `steps(name)`."""
        outputs = [output for _, output in self._of_type(name)]
        return _joined(outputs, Exact, self.types[name].logits) if outputs else self._nothing(name)

    def values(self, name: str) -> Tensor:
        """A row for each of `steps(name)`."""
        made = self._of_type(name)
        return self.joined_values(name, made) if made else self._nothing(name)

    def _nothing(self, name: str) -> Tensor:
        regions = self.mask.shape[1:] if self.mask is not None and self.types[name].per_region else ()
        return torch.zeros((0, *regions), device=self.schedule.questions.device)

    def joined_values(self, name: str, made: Sequence[tuple[Group, Tensor | Exact]]) -> Tensor:
        def activate(logits: Tensor) -> Tensor:
            spans = [slice(group.start, group.stop) for group, output in made if not isinstance(output, Exact)]
            mask = None if self.mask is None else _cat([self.mask[span] for span in spans])
            return self.types[name].activate(logits, mask)

        return _joined([output for _, output in made], Tensor, activate)

    def value(self, group: Group, output: Tensor | Exact) -> Tensor:
        return self.joined_values(self.modules[group.module].output, [(group, output)])


def _cat(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(parts)) if len(parts) > 1 else parts[0]


def _joined(outputs: Sequence[Tensor | Exact], kind: type, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """The outputs' rows in order. Those of this kind go through `convert`, all in one call."""
    parts = [each.value if isinstance(each, Exact) else each for each in outputs]
    places = [place for place, each in enumerate(outputs) if isinstance(each, kind)]
    if len(places) == len(parts):
        return convert(_cat(parts))
    if places:
        chosen = [parts[place] for place in places]
        for place, converted in zip(places, convert(_cat(chosen)).split(list(map(len, chosen))), strict=True):
            parts[place] = converted
    return _cat(parts)


class Memory:
    """The outputs of one value type so far. New ones are activated and forced together, when they are first read."""

    def __init__(self, name: str, trace: Trace, guidance: Guidance | None) -> None:
        self.name, self.trace = name, trace
        self._forcing = Forcing(trace.types[name], guidance, trace.steps(name))
        self._values: list[Tensor] = []
        self._new: list[tuple[Group, Tensor | Exact]] = []

    def write(self, group: Group, output: Tensor | Exact) -> None:
        self._new.append((group, output))

    def read(self, rows: Tensor) -> Tensor:
        if self._new:
            values = self._forcing(self.trace.joined_values(self.name, self._new), sum(map(len, self._values)))
            self._values, self._new = [_cat([*self._values, values])], []
        return self._values[0].index_select(0, rows)


def execute(
    schedule: Schedule,
    modules: Mapping[str, ModuleSpec],
    types: Mapping[str, ValueType],
    run_body: Callable[[Group, list[Tensor]], Tensor | Exact],
    mask: Tensor | None,
    guidance: Guidance | None,
) -> Trace:
    """`mask` is (questions, regions). Nothing here loops over questions or waits for the device."""
    trace = Trace(schedule, modules, types, [], None if mask is None else mask[schedule.questions])
    memories = {name: Memory(name, trace, guidance) for name in schedule.by_type}
    for group in schedule.groups:
        spec = modules[group.module]
        rows = schedule.inputs[:, group.start : group.stop]
        output = run_body(group, [memories[name].read(rows[place]) for place, name in enumerate(spec.inputs)])
        output = Exact(output.value.float()) if isinstance(output, Exact) else output.float()
        trace.outputs.append(output)
        memories[spec.output].write(group, output)
    return trace
