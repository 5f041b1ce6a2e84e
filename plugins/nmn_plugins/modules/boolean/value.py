from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_core import Display, ValueType, logit
from nmn_core.teaching.matching import Alignment

_TARGETS = {truth: np.array([truth]) for truth in (False, True)}


class Boolean(ValueType):
    """(calls,) probabilities."""

    def activate(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        return logits.sigmoid()

    def logits(self, value: Tensor) -> Tensor:
        return logit(value)

    def target(self, truth: bool, possible: bool | None, alignment: Alignment | None) -> np.ndarray:
        return _TARGETS[truth]

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, target[:, 0].nan_to_num(0), reduction="none")

    def score(self, value: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return (value > 0.5) == (target[:, 0] == 1), ~target[:, 0].isnan()

    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        return Display(
            f"{'true' if value > 0.5 else 'false'} (p = {value:.2f})",
            bars=[("true", float(value)), ("false", 1 - float(value))],
        )

    def example(self, mask: Tensor, answers: int) -> Tensor:
        return torch.rand(len(mask))
