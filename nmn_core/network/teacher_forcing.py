"""Input guidance: decaying teacher forcing."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.registry import load, registry
from nmn_core.base.seeds import seed_for, uniform
from nmn_core.base.settings import settings_of
from nmn_core.data.questions import Steps
from nmn_core.network.batch import Guidance
from nmn_core.network.values import ValueType
from nmn_schemas import ForcingSpec, ModuleSpec, RunConfig
from nmn_schemas.errors import PluginError


def forcing_probabilities(config: RunConfig, epoch: int, batches: int, modules: Sequence[ModuleSpec]) -> np.ndarray:
    """(batches, modules), for one epoch."""
    if not config.teacher_forcing:
        return np.zeros((batches, len(modules)))
    spec = registry().get(ForcingSpec, config.forcing)
    schedule = load(spec.schedule)(settings_of(spec, config), config)
    shares = (min(1.0, (epoch + batch / batches) / config.epochs) for batch in range(batches))
    table = np.array([[float(schedule.probability(epoch, share, module)) for module in modules] for share in shares])
    if (outside := table[~((table >= 0) & (table <= 1))]).size:
        raise PluginError(
            f"The forcing schedule {spec.name!r} gives {outside[0]:g}, and a probability lies from 0 to 1."
        )
    return table


def flip_coins(seed: int, epoch: int, steps: Steps, probabilities: np.ndarray) -> np.ndarray:
    """A coin for each step of each question, given each module's probability."""
    return uniform(seed_for(seed, "coins", epoch), steps.rows) < probabilities[steps.modules]


class Forcing:
    """Puts the teacher's value in place of each forced output of one type, which cuts the gradient there."""

    def __init__(self, handler: ValueType, guidance: Guidance | None, steps: Tensor) -> None:
        self.handler, self.guidance, self.steps = handler, guidance, steps
        self._taught: tuple[Tensor, Tensor] | None = None

    def __call__(self, predicted: Tensor, first: int) -> Tensor:
        """`predicted` has the rows of `steps` from `first` on."""
        guidance, steps = self.guidance, self.steps
        if guidance is None or guidance.forced is None or guidance.targets is None:
            return predicted
        if self._taught is None:
            like = predicted.detach()[:1].expand(len(steps), *predicted.shape[1:])
            forced = guidance.forced[steps].view(-1, *[1] * (predicted.ndim - 1))
            self._taught = (forced, self.handler.forced(guidance.targets[steps], like))
        forced, values = (each[first : first + len(predicted)] for each in self._taught)
        return torch.where(forced, values, predicted)
