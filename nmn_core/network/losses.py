"""The interface of a loss term, and the sums in which every loss is kept."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from nmn_core.base.registry import load, registry
from nmn_core.base.seeds import seeded
from nmn_core.base.settings import settings_of
from nmn_core.network.batch import Batch
from nmn_core.network.blueprint import Blueprint
from nmn_core.network.executor import Trace
from nmn_schemas import LossSpec
from nmn_schemas.errors import PluginError


class Losses(NamedTuple):
    """Per term, a sum and a count. They stay apart so that several processes can add them up before dividing."""

    sums: Tensor
    counts: Tensor


def joined(parts: Iterable[Losses]) -> Losses:
    return Losses(*map(torch.cat, zip(*parts, strict=True)))


class LossTerm(nn.Module):
    """It may have weights of its own, which are trained with the model's."""

    def __init__(self, name: str, settings: Any, blueprint: Blueprint) -> None:
        super().__init__()
        self.name, self.settings, self.blueprint = name, settings, blueprint

    @property
    def terms(self) -> dict[str, str]:
        """The names of its parts, each with the family that `loss_weights` knows it by."""
        return {self.name: self.name}

    @abstractmethod
    def forward(self, trace: Trace, targets: Tensor) -> Tensor | Losses:
        """One loss per step or question, which the core averages over the whole batch; or a sum and count per part.

        `targets` has a row per step, in the trace's order, and is NaN wherever the teacher knows nothing.
        """


class LossTerms(nn.ModuleDict):
    def __init__(self, names: Iterable[str], blueprint: Blueprint) -> None:
        super().__init__()
        for spec in (registry().get(LossSpec, name) for name in names):
            with seeded(blueprint.config.seed, "loss", spec.name):
                term = load(spec.term)(spec.name, settings_of(spec, blueprint.config), blueprint)
            self[f"{spec.name.replace('.', '_')}_term"] = term

    @property
    def terms(self) -> dict[str, str]:
        return {name: family for term in self.values() for name, family in cast(LossTerm, term).terms.items()}

    def forward(self, batch: Batch, trace: Trace | None) -> Losses:
        assert trace and batch.guidance and batch.guidance.targets is not None
        targets = batch.guidance.targets
        parts = [_as_losses(term(trace, targets), cast(LossTerm, term)) for term in self.values()]
        return parts[0] if len(parts) == 1 else joined([Losses(*targets.new_zeros(2, 0)), *parts])


def _as_losses(returned: Tensor | Losses, term: LossTerm) -> Losses:
    if isinstance(returned, Losses):
        return returned
    if not isinstance(returned, Tensor) or returned.ndim == 0:
        raise PluginError(
            f"The loss term {term.name!r} must return a tensor with one loss per step or question, and not their mean: "
            "the core averages over all processes."
        )
    total = returned.float().sum()
    return Losses(total[None], total.new_full((1,), returned.numel()))
