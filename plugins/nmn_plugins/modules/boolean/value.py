import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_core import Alignment, Display, ValueType, logit
from nmn_schemas import normal_answer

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

    def parse(self, text: str, like: Tensor, answers: Sequence[str]) -> Tensor:
        number = {"yes": "1", "no": "0"}.get(normal_answer(text), text)
        if not re.fullmatch(r"0?\.\d+|[01](\.0*)?", number):
            raise ValueError("a boolean is true, false, or a probability")
        return torch.tensor(float(number))

    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        return Display(
            f"{'true' if value > 0.5 else 'false'} (p = {value:.2f})",
            bars=[("true", float(value)), ("false", 1 - float(value))],
        )

    def example(self, mask: Tensor, answers: int) -> Tensor:
        return torch.rand(len(mask))
