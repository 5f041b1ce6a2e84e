"""Finds the step that is to blame for a wrong answer."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nmn_core.base.arrays import spans
from nmn_core.network.batch import Batch
from nmn_core.network.inputs import Inputs
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.scores.prediction import run_batches
from nmn_core.teaching.guide import Guide
from nmn_core.teaching.targets import Gap
from nmn_schemas import Program

DETECTOR = "detector"


class Blame(NamedTuple):
    step: int
    undetected: bool = False  # The detector missed an object that this step needs, so the step is not at fault.


def blame(run: FrozenRun, inputs: Inputs, guide: Guide, rows: np.ndarray) -> list[Blame | None]:
    """Per wrongly answered row. None where the teacher knows too little to tell."""
    assert guide.targets
    mending = _first_mending_steps(run, inputs, guide, rows).tolist()
    programs = [inputs.questions[row].program or () for row in rows]
    return [
        _blame(program, guide.targets.gaps(row, len(program)), step)
        for row, program, step in zip(rows, programs, mending, strict=True)
    ]


def _blame(program: Program, gaps: list[Gap], mending: int) -> Blame | None:
    """Replacing the last step always mends, so that shows nothing unless all the others had the teacher's value."""
    feeding = {mending}
    for step in reversed(range(mending + 1)):
        feeding.update(program[step].inputs if step in feeding else ())
    is_last = mending == len(program) - 1
    for step in sorted(feeding):
        if gaps[step] == Gap.UNDETECTED or is_last and gaps[step] == Gap.SOME_UNDETECTED:
            return Blame(step, undetected=True)
    return None if is_last and Gap.UNKNOWN in gaps[:-1] else Blame(mending)


def _first_mending_steps(run: FrozenRun, inputs: Inputs, guide: Guide, rows: np.ndarray) -> np.ndarray:
    """Per row, the first step whose replacement by the teacher's value makes the answer right."""
    assert guide.targets
    blamed = inputs.questions.step_counts.astype(np.int64) - 1
    collate, by_image = run.model.collate(inputs), inputs.questions.grouped(rows)
    for step in range(int(blamed[rows].max())):
        make = partial(_with_one_forced, collate, guide, step)
        waiting = by_image[blamed[by_image] > step]
        waiting = waiting[guide.targets.known(waiting, step)]
        mended = [
            batch.rows[(result.logits.argmax(dim=1) == batch.guidance.answers).cpu().numpy()]
            for batch, result in run_batches(run, inputs, waiting, make)
            if batch.guidance
        ]
        for part in (each for parts in run.hardware.gather(mended) for each in parts):
            blamed[part] = step
    return blamed[rows]


def _with_one_forced(collate: Any, guide: Guide, step: int, rows: np.ndarray) -> Batch:
    batch, counts = collate(rows), guide.questions.step_counts[rows]
    batch.guidance = guide(batch, spans(np.zeros(len(rows), np.int64), counts) == step)
    return batch
