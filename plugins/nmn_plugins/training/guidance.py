from typing import Any

from torch import Tensor

from nmn_core import Blueprint, ForcingSchedule, Losses, LossTerm, Trace, ValueType
from nmn_core.kit import module_losses
from nmn_schemas import ModuleSpec


class Linear(ForcingSchedule):
    def probability(self, epoch: int, progress: float, module: ModuleSpec) -> float:
        return max(0.0, round(self.config.forcing_start - self.config.forcing_decay * epoch, 9))


class MultiTask(LossTerm):
    """One part per module. Without `multi_task`, only the answers count."""

    def __init__(self, name: str, settings: Any, blueprint: Blueprint) -> None:
        super().__init__(name, settings, blueprint)
        taught = [name for name, handler in blueprint.types.items() if type(handler).loss is not ValueType.loss]
        self.supervised = taught if blueprint.config.multi_task else blueprint.final_types

    @property
    def terms(self) -> dict[str, str]:
        return {name: spec.family for name, spec in self.blueprint.modules.items()}

    def forward(self, trace: Trace, targets: Tensor) -> Losses:
        return module_losses(trace, targets, self.supervised)
