"""A question about "the cup" takes for granted that there is one. This finds the steps that must not be empty."""

from collections.abc import Mapping

import numpy as np

from nmn_core.base.arrays import starts
from nmn_core.network.inputs import Inputs
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.scores.prediction import run_batches, step_values
from nmn_schemas import ModuleSpec, Program

HIGHEST = 0.3
DOUBTED_SHARE = 0.015  # of the held-out questions
UNMEASURED = 0.05
MOST_MEASURED = 3000


def presupposed(program: Program, modules: Mapping[str, ModuleSpec]) -> list[int]:
    return sorted({step.inputs[place] for step in program for place in modules[step.module].single})


def found_above(run: FrozenRun) -> float:
    """The membership that a step must reach somewhere, to have found its object."""
    if run.model.found_above is not None:
        return run.model.found_above
    report = run.folder.read_report() if run.folder.report.exists() else {}
    return report.get("found_above", UNMEASURED)


def measure_found_above(run: FrozenRun, inputs: Inputs, rows: np.ndarray) -> float:
    """A model's attentions may all be faint, as on real photographs, so each run has its own threshold."""
    modules = run.model.blueprint.modules
    faintest = []
    for batch, result in run_batches(run, inputs, rows[:: -(-len(rows) // MOST_MEASURED)], quiet=True):
        values = step_values(result)
        firsts = starts(inputs.questions.step_counts[batch.rows])
        for place in range(len(batch.rows)) if values else ():
            steps = presupposed(inputs.questions[batch.rows[place]].program or (), modules)
            faintest.append(min((float(values[firsts[place] + step].max()) for step in steps), default=1.0))
    everyones = [each for own in run.hardware.gather(faintest) for each in own]
    return min(HIGHEST, float(np.quantile(everyones, DOUBTED_SHARE))) if everyones else UNMEASURED
