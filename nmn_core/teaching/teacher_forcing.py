"""Input guidance: decaying teacher forcing."""

import numpy as np
import torch
from torch import Tensor

from nmn_core.network.batch import Guidance
from nmn_core.network.values import ValueType
from nmn_core.seeds import seed_for, uniform
from nmn_schemas import RunConfig


def forcing_probability(config: RunConfig, epoch: int) -> float:
    """Epochs count from 0."""
    return max(0.0, round(config.forcing_start - config.forcing_decay * epoch, 9)) if config.teacher_forcing else 0.0


def flip_coins(config: RunConfig, epoch: int, steps: np.ndarray) -> np.ndarray:
    """A coin for each step of each question, given the steps' rows in the table."""
    return uniform(seed_for(config.seed, "coins", epoch), steps) < forcing_probability(config, epoch)


def force(predicted: Tensor, handler: ValueType, guidance: Guidance | None, steps: slice) -> Tensor:
    """Puts the teacher's value in place of each forced output, which cuts the gradient there."""
    if guidance is None or guidance.forced is None or guidance.targets is None:
        return predicted
    forced = guidance.forced[steps].view(-1, *[1] * (predicted.ndim - 1))
    return torch.where(forced, handler.forced(guidance.targets[steps], predicted), predicted)
