"""A question about "the cup" takes for granted that there is one. This finds the steps that must not be empty."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nmn_schemas import ModuleSpec, Program

EMPTY_BELOW = 0.5


class Presupposed(NamedTuple):
    steps: list[int]
    names: list[int]  # the steps without inputs from which those start, as Select[cup] for "the red cup"


def presupposed(program: Program, modules: Mapping[str, ModuleSpec], strongest: Sequence[float | None]) -> Presupposed:
    """`strongest` has each step's highest membership, or None for a step that points at no regions.

    "Is anyone wearing a helmet?" takes no helmet for granted, provided that the model has found nobody who wears one.
    """
    steps: set[int] = set()
    reached = {len(program) - 1}
    for index in reversed(range(len(program))):
        step = program[index]
        for place, source in enumerate(step.inputs if index in reached else ()):
            if place in modules[step.module].single and strongest[source] is not None:
                steps.add(source)
            elif strongest[index] is None and (best := strongest[source]) is not None and best < EMPTY_BELOW:
                continue
            reached.add(source)
    return Presupposed(sorted(steps), sorted({name for step in steps for name in _names(program, modules, step)}))


def _names(program: Program, modules: Mapping[str, ModuleSpec], index: int) -> list[int]:
    """Only along a chain of filters. Of two inputs, one may well be empty."""
    while len((step := program[index]).inputs) == 1 and not modules[step.module].single:
        index = step.inputs[0]
    return [] if program[index].inputs else [index]
