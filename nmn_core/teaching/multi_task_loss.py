"""Output feedback: L = α·attention + β·boolean + γ·answer, with each module averaged over its own calls."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmn_core.network.executor import Trace


class Losses(NamedTuple):
    """Per term, a sum and a count. They stay apart so that several processes can add them up before dividing."""

    sums: Tensor
    counts: Tensor


def module_losses(trace: Trace, targets: Tensor, supervised: Collection[str]) -> Losses:
    """One term per module of `trace.modules`, over the steps of the `supervised` types that have a target."""
    schedule = trace.schedule
    places = {name: place for place, name in enumerate(trace.modules)}
    of_step = np.repeat(
        [places[group.module] for group in schedule.groups], [len(group.questions) for group in schedule.groups]
    )
    modules = torch.from_numpy(of_step).to(targets.device, non_blocking=True)
    known = ~targets.isnan().all(dim=1)
    sums, counts = targets.new_zeros(len(places)), targets.new_zeros(len(places))
    for name, steps in schedule.by_type.items():
        if name in supervised:
            losses = trace.types[name].loss(trace.logits(name), targets[steps])
            sums = sums.index_add(0, modules[steps], torch.where(known[steps], losses, 0))
            counts = counts.index_add(0, modules[steps], known[steps].float())
    return Losses(sums, counts)


class MultiTaskLoss:
    def __init__(
        self, families: Sequence[str], weights: Mapping[str, float], device: torch.device, balanced: bool = True
    ) -> None:
        """`families` has each term's family, and a family without a weight has weight 1."""
        self.balanced = balanced
        self.families = list(dict.fromkeys(families))
        self._members = torch.tensor(
            [[float(each == name) for each in families] for name in self.families], device=device
        )
        self._weights = torch.tensor([weights.get(name, 1.0) for name in self.families], device=device)

    def by_family(self, losses: Losses) -> Tensor:
        """Each family's mean over those of its terms that occur, or if not `balanced` over all its calls."""
        if not self.balanced:
            return self._members @ losses.sums / (self._members @ losses.counts).clamp(min=1)
        means = losses.sums / losses.counts.clamp(min=1)
        present = self._members @ (losses.counts > 0).float()
        return self._members @ means / present.clamp(min=1)

    def __call__(self, losses: Losses) -> Tensor:
        return self._weights @ self.by_family(losses)
