"""Programs that end in an attention or a boolean: what is found, and which part of a statement fails.

A model runs only programs that end in an answer. So a phrase is run as the question whether there is such a thing, and
the steps that this adds are then taken out of the trace.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmn_core.base.registry import registry
from nmn_core.data.regions import distinct_boxes
from nmn_core.explaining.declining import nothing_found
from nmn_core.explaining.trace_data import Found, TraceData
from nmn_schemas import MAX_REGIONS, ModuleSpec, Program, ProgramBuilder, Step, ValueTypeSpec, format_program

MEMBER_ABOVE = 0.5
BEST_ABOVE = 0.2  # Several candidates may share the probability of being the one that is meant.
SAME_OBJECT = 0.5  # IoU


class Task(NamedTuple):
    noun: str  # for the user's words
    question: str  # which a parser reads in their place
    truth: type  # of the value type that the program ends in
    example: str


FIND = Task("phrase", "Is there {}?", frozenset, "the cup on the table")
VERIFY = Task("statement", "Is it true that {}?", bool, "the cup is red")


def truth_of(step: Step) -> type:
    return registry().get(ValueTypeSpec, registry().get(ModuleSpec, step.module).output).truth


def as_yes_or_no(program: Program, modules: Mapping[str, ModuleSpec]) -> Program:
    """With the plain steps that lead from objects to a boolean, and from that to an answer, where it needs them."""
    for given, wanted in [(frozenset, bool), (bool, str)]:
        output = registry().get(ModuleSpec, program[-1].module).output
        steps = [Step(name, (), (len(program) - 1,)) for name, spec in modules.items() if _only_converts(spec, output)]
        if truth_of(program[-1]) is given:
            program += tuple(step for step in steps if truth_of(step) is wanted)[:1]
    return program


def _only_converts(spec: ModuleSpec, given: str) -> bool:
    """A stranger's module may have the same signature and mean the opposite, so the type's own plugins alone count."""
    owners = {registry().origin(each).package for each in (spec, registry().get(ValueTypeSpec, given))}
    return spec.inputs == (given,) and spec.output != given and not spec.slots and not spec.single and len(owners) == 1


def own_length(program: Program, task: Task) -> int | None:
    """Of the part that `as_yes_or_no` would turn into this program, if it ends as the task needs."""
    modules = registry().all(ModuleSpec)
    lengths = (length for length in (len(program) - 1, len(program) - 2) if length > 0)
    fitting = (length for length in lengths if truth_of(program[length - 1]) is task.truth)
    return next((length for length in fitting if as_yes_or_no(program[:length], modules) == program), None)


def end_after(seen: TraceData, length: int) -> None:
    """Takes the added steps out of the trace, and fills in `found` or `failing`."""
    program, modules = (seen.example.program or ())[:length], registry().all(ModuleSpec)
    seen.example, seen.steps = replace(seen.example, program=program), seen.steps[:length]
    if truth_of(program[-1]) is frozenset:
        seen.found = [] if seen.reason else _found(seen)
        if not seen.found and not seen.reason:
            empty = next(at for at, step in enumerate(seen.steps) if at == length - 1 or step.value.max() <= BEST_ABOVE)
            seen.decline(nothing_found(program, modules, empty))
    elif seen.answer == "no":
        whole = ProgramBuilder()
        for step in program:
            whole.add(*step)
        seen.failing = {step: format_program(whole.finish(step)[0]) for step in _false_parts(seen, length - 1)}


def _found(seen: TraceData) -> list[Found]:
    assert seen.boxes is not None and seen.size
    scores = seen.steps[-1].value.numpy()
    boxes = seen.boxes * np.tile(seen.size, 2)
    best, *others = distinct_boxes(boxes, scores, SAME_OBJECT, MAX_REGIONS)
    kept = [best] if scores[best] > BEST_ABOVE or seen.answer == "yes" else []
    kept += [region for region in others if scores[region] > MEMBER_ABOVE]
    return [Found(boxes[region].astype(float).round(1).tolist(), float(scores[region])) for region in kept]


def _false_parts(seen: TraceData, index: int) -> list[int]:
    """The smallest false statements within a false one. Where none is false alone, the weakest stands for them."""
    step = seen.steps[index].step
    if len(step.inputs) < 2 or any(truth_of(seen.steps[source].step) is not bool for source in step.inputs):
        return [index]
    weakest = min(step.inputs, key=lambda source: float(seen.steps[source].value))
    false = [source for source in step.inputs if seen.steps[source].value < 0.5] or [weakest]
    return sorted({part for source in false for part in _false_parts(seen, source)})
