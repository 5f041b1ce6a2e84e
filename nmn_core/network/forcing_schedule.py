"""The interface of a forcing schedule. It needs no torch, so a plugin may import it in its first file."""

from abc import ABC, abstractmethod
from typing import Any

from nmn_schemas import ModuleSpec, RunConfig


class ForcingSchedule(ABC):
    def __init__(self, settings: Any, config: RunConfig) -> None:
        self.settings, self.config = settings, config

    @abstractmethod
    def probability(self, epoch: int, progress: float, module: ModuleSpec) -> float:
        """That a step of this module is forced. Epochs count from 0, and `progress` is the share of updates done."""
