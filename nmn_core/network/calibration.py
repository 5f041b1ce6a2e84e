"""From what a trace shows to the probability that its answer is right."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

Cues = Mapping[str, float]
SURENESS = "logit"  # ends the name of the cue that holds the model's own probability
DOUBT = "parser's doubt"
NAME = "faintest name"  # the log of the lowest membership with which a name that is taken for granted was found
SUREST = 5.0  # A higher logit of the model's says no more: it comes from a rule that leaves no room for doubt.
TINY = 1e-9
FIRMNESS = 4.0  # of the earlier weights, so that a handful of questions moves them little
NEWTON_STEPS = 25


class Calibration(BaseModel):
    """A logistic regression over an answer's cues, and the bounds under which an object counts as not found."""

    weights: dict[str, float] = {}  # by cue. Without any, the confidence is the model's own probability.
    found_above: float = 0.05  # for the strongest membership of a step that the question takes for granted
    named_above: float = 0.0  # the same, for the names from which such a step starts

    def weight(self, cue: str) -> float:
        return self.weights.get(cue, float(cue.endswith(SURENESS)))

    def presence(self, cues: Cues) -> float:
        """The probability that the things which the question names are there. It is a half at the bound."""
        member, bound = math.exp(cues.get(NAME, 0.0)), self.named_above
        return member * (1 - bound) / (member * (1 - bound) + (1 - member) * bound)

    def confidence(self, cues: Cues) -> float:
        logit = sum(self.weight(cue) * value for cue, value in (_tempered(cues) if self.weights else cues).items())
        return self.presence(cues) * (1 + math.tanh(logit / 2)) / 2

    def fitted(self, cues: Sequence[Cues], right: Sequence[float]) -> Self:
        """Where no question had a parser, a program counts as right as often as its parser expects."""
        earlier = self.model_copy(update={"weights": {DOUBT: -1.0} | self.weights})
        names = sorted({*earlier.weights, *(name for each in cues for name in each)})
        table = np.array([[each.get(name, 0.0) for name in names] for each in map(_tempered, cues)]).reshape(
            -1, len(names)
        )
        presence = np.array(list(map(self.presence, cues)))
        start = weights = np.array(list(map(earlier.weight, names)))
        # The curvature's upper bound takes the place of the true one, with which a step could overshoot.
        curvature = table.T @ table / 4 + FIRMNESS * np.eye(len(names))
        for _ in range(NEWTON_STEPS * len(names)):
            if_present = (1 + np.tanh(table @ weights / 2)) / 2
            errors = (presence * if_present - right) * (1 - if_present + TINY) / (1 - presence * if_present + TINY)
            weights = weights - np.linalg.solve(curvature, table.T @ errors + FIRMNESS * (weights - start))
        return self.model_copy(update={"weights": dict(zip(names, weights.round(3).tolist(), strict=True))})


def _tempered(cues: Cues) -> Cues:
    return {cue: min(value, SUREST) if cue.endswith(SURENESS) else value for cue, value in cues.items()}
