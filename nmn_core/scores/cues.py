"""What a trace shows of how likely its answer is to be right."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from nmn_core.network.calibration import DOUBT, NAME, SURENESS, Cues
from nmn_core.network.values import EPSILON
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.scores.presupposition import presupposed
from nmn_schemas import Example

FAINTEST = 1e-3  # Memberships below this all say the same.


class Faintest(NamedTuple):
    """The lowest memberships with which the things that a question takes for granted were found."""

    step: float
    name: float
    among: int  # steps


def strongest_members(run: FrozenRun, example: Example, values: Sequence[Tensor]) -> list[float | None]:
    """For each step its highest membership, or None if it points at no regions."""
    blueprint = run.model.blueprint
    return [
        float(value.max()) if blueprint.types[blueprint.modules[step.module].output].per_region else None
        for step, value in zip(example.program or (), values, strict=False)
    ]


def faintest_members(run: FrozenRun, example: Example, values: Sequence[Tensor]) -> Faintest:
    strongest = strongest_members(run, example, values)
    granted = presupposed((example.program or ()) if values else (), run.model.blueprint.modules, strongest)
    step, name = (min((strongest[at] or 0.0 for at in steps), default=1.0) for steps in granted)
    return Faintest(step, name, len(granted.steps))


def cues_of(run: FrozenRun, example: Example, answer: str, probability: float, values: Sequence[Tensor]) -> Cues:
    """`values` are the steps'. Each kind of answer has its own slope and bias, since a guess at yes is often right."""
    program, modules = (example.program or ()) if values else (), run.model.blueprint.modules
    has_options = example.options or any(slot.option for step in program for slot in modules[step.module].slots)
    kind = (
        "yes or no"
        if answer in ("yes", "no")
        else "choice"
        if has_options
        else "number"
        if answer.isdecimal()
        else "word"
    )
    faintest = faintest_members(run, example, values)
    return {
        kind: 1.0,
        f"{kind}: {SURENESS}": math.log((probability + EPSILON) / (1 - probability + EPSILON)),
        "faintest object": math.log(max(FAINTEST, faintest.step)),
        NAME: math.log(max(FAINTEST, faintest.name)),
        "objects taken for granted": faintest.among,
    }


def with_doubt(cues: Cues, doubt: float) -> Cues:
    """`doubt` is the parser's, about its program."""
    return {**cues, DOUBT: math.log1p(doubt)}
