"""Output feedback: L = α·attention + β·boolean + γ·answer, with each module averaged over its own calls."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.hardware import Hardware, to_device
from nmn_core.network.batch import Batch
from nmn_core.network.executor import Trace
from nmn_core.network.losses import Losses, LossTerms, joined
from nmn_core.network.model import Model
from nmn_schemas import NmnError


def module_losses(trace: Trace, targets: Tensor, supervised: Collection[str]) -> Losses:
    """One term per module of `trace.modules`, over the steps of the `supervised` types that have a target."""
    schedule = trace.schedule
    places = {name: place for place, name in enumerate(trace.modules)}
    of_step = np.repeat(
        [places[group.module] for group in schedule.groups], [len(group.questions) for group in schedule.groups]
    )
    modules = to_device(torch.from_numpy(of_step), targets.device)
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
        self._weights = torch.tensor([weights.get(name.lower(), 1.0) for name in self.families], device=device)

    def by_family(self, losses: Losses) -> Tensor:
        """Each family's mean over those of its terms that occur, or if not `balanced` over all its calls."""
        if not self.balanced:
            return self._members @ losses.sums / (self._members @ losses.counts).clamp(min=1)
        means = losses.sums / losses.counts.clamp(min=1)
        present = self._members @ (losses.counts > 0).float()
        return self._members @ means / present.clamp(min=1)

    def __call__(self, losses: Losses) -> Tensor:
        return self._weights @ self.by_family(losses)


class Objective:
    """A model's own loss, and the terms that `losses` adds to it."""

    def __init__(self, model: Model, hardware: Hardware) -> None:
        self.model, self.hardware = model, hardware
        self.added = LossTerms(model.blueprint.config.losses, model.blueprint).to(hardware.device)
        if clashing := sorted(model.terms.keys() & self.added.terms.keys()):
            raise NmnError(f"The model's loss has a term called {clashing[0]!r} already. Leave it out of `losses`.")
        self.terms = model.terms | self.added.terms

    def __call__(self, batch: Batch) -> Losses:
        losses = self._of_part(batch)
        for part in batch.larger:
            losses = Losses(*map(torch.add, losses, self._of_part(part)))
        return losses

    def _of_part(self, batch: Batch) -> Losses:
        with self.hardware.autocast():
            result = self.model(batch)
            own = self.model.loss(batch, result)
            return joined([own, self.added(batch, result.trace)]) if self.added else own
