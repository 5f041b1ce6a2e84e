"""The executor: runs a batch of different programs, with their outputs in a memory buffer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from nmn_core.network.batch import Guidance
from nmn_core.network.schedule import Group, Schedule
from nmn_core.network.teacher_forcing import force
from nmn_core.network.values import Exact, ValueType
from nmn_schemas import ModuleSpec, NmnError


class Memory:
    """The outputs of one value type so far."""

    def __init__(self) -> None:
        self._parts: list[Tensor] = []

    def write(self, values: Tensor) -> None:
        self._parts.append(values)

    def all(self) -> Tensor:
        if len(self._parts) > 1:
            self._parts = [torch.cat(self._parts)]
        return self._parts[0]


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
        outputs = [out for _, out in self._of_type(name)]
        return self._joined(
            name, [self.types[name].logits(out.value) if isinstance(out, Exact) else out for out in outputs]
        )

    def _joined(self, name: str, parts: list[Tensor]) -> Tensor:
        if parts:
            return torch.cat(parts)
        regions = self.mask.shape[1:] if self.mask is not None and self.types[name].per_region else ()
        return torch.zeros((0, *regions), device=self.schedule.questions.device)

    def values(self, name: str) -> Tensor:
        """A row for each of `steps(name)`."""
        return self._joined(name, [self.value(group, output) for group, output in self._of_type(name)])

    def value(self, group: Group, output: Tensor | Exact) -> Tensor:
        if isinstance(output, Exact):
            return output.value
        mask = None if self.mask is None else self.mask[group.start : group.stop]
        return self.types[self.modules[group.module].output].activate(output, mask)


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
    memories = {name: Memory() for group in schedule.groups for name in modules[group.module].inputs}
    for group in schedule.groups:
        spec, steps = modules[group.module], slice(group.start, group.stop)
        inputs = [
            memories[name].all().index_select(0, schedule.inputs[place, steps])
            for place, name in enumerate(spec.inputs)
        ]
        output = run_body(group, inputs)
        output = Exact(output.value.float()) if isinstance(output, Exact) else output.float()
        trace.outputs.append(output)
        if spec.output in memories:
            memories[spec.output].write(force(trace.value(group, output), types[spec.output], guidance, steps))
    return trace
