"""Fits a run's calibration to questions that it was not trained on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nmn_core.network.calibration import Calibration, Cues
from nmn_core.network.inputs import Inputs
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.parser import Parser
from nmn_core.scores.cues import cues_of, faintest_members, with_doubt
from nmn_core.scores.prediction import answered_questions, run_batches
from nmn_schemas.words import answer_key

HIGHEST_BOUND = 0.3
DOUBTED_STEPS, DOUBTED_NAMES = 0.005, 0.02  # the shares of the questions that fall under each bound
FEWEST_FOR_A_BOUND = 100
MOST_MEASURED = 3000


class _Outcome(NamedTuple):
    cues: Cues
    right: bool
    faintest_step: float
    faintest_name: float


def calibrated(
    run: FrozenRun, inputs: Inputs, rows: np.ndarray, earlier: Calibration, parser: Parser | None = None
) -> Calibration:
    """It starts from the `earlier` one. `parser` is given if it wrote these questions' programs."""
    own = list(_outcomes(run, inputs, rows[:: -(-len(rows) // MOST_MEASURED)], parser))
    cues, right, steps, names = zip(*(each for part in run.hardware.gather(own) for each in part), strict=True)
    bounds = {
        "found_above": _bound(steps, DOUBTED_STEPS, earlier.found_above),
        "named_above": _bound(names, DOUBTED_NAMES, earlier.named_above),
    }
    return earlier.model_copy(update=bounds).fitted(cues, right)


def _bound(memberships: Sequence[float], share: float, earlier: float) -> float:
    """A model's attentions may all be faint, as on real photographs. A few questions can only lower the bound."""
    measured = float(np.quantile(memberships, share))
    return min(measured, HIGHEST_BOUND if len(memberships) >= FEWEST_FOR_A_BOUND else earlier)


def _outcomes(run: FrozenRun, inputs: Inputs, rows: np.ndarray, parser: Parser | None) -> Iterator[_Outcome]:
    for batch, result in run_batches(run, inputs, rows, quiet=True):
        answered = list(answered_questions(run, inputs, batch, result))
        doubts = parser.doubts([each.example.question for each in answered]) if parser else [0.0] * len(answered)
        for (example, answer, probability, values), doubt in zip(answered, doubts, strict=True):
            faintest = faintest_members(run, example, values)
            yield _Outcome(
                with_doubt(cues_of(run, example, answer, probability, values), doubt),
                answer_key(answer) == answer_key(example.answer or ""),
                faintest.step,
                faintest.name,
            )
