from collections.abc import Sequence

import torch
from torch import Tensor

from nmn_core import Display, ValueType, logit
from nmn_plugins.models.classic_nmn import GRID


class Heatmap(ValueType):
    """(calls, rows, columns). Cells do not compete, so a map can be empty or hold several objects. It has no target."""

    def activate(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        return logits.sigmoid()

    def logits(self, value: Tensor) -> Tensor:
        return logit(value)

    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        row, column = divmod(int(value.argmax()), value.shape[1])
        text = f"hottest at row {row + 1}, column {column + 1} ({value.max():.2f}); total heat {value.sum():.2f}"
        return Display(text, grid=value.tolist())

    def example(self, mask: Tensor, answers: int) -> Tensor:
        return torch.rand(len(mask), GRID, GRID)
