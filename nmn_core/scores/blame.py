"""Finds the step that is to blame for a wrong answer."""

from functools import partial
from typing import Any

import numpy as np

from nmn_core.arrays import spans
from nmn_core.encoding.inputs import Inputs
from nmn_core.network.batch import Batch
from nmn_core.run import Run
from nmn_core.scores.prediction import run_batches
from nmn_core.teaching.guide import Guide


def blame(run: Run, inputs: Inputs, guide: Guide, rows: np.ndarray) -> np.ndarray:
    """Per wrongly answered row, the first step whose replacement by the teacher's value makes the answer right.

    Replacing the last step always does, so that one takes the blame when no single earlier step is enough.
    """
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
