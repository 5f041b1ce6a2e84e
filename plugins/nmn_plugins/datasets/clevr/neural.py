"""Bodies for the `nmn` model."""

import torch
from torch import Tensor, nn

from nmn_core import RegionCall, RegionParts
from nmn_core.kit import SoftCount
from nmn_plugins.modules.reasoning import measures
from nmn_plugins.modules.reasoning.neural import Objectness

AllObjects = Objectness


class CountMore(nn.Module):
    """σ(α (n₁ − n₂ − ½)), where each n counts as Count does"""

    margin: measures.Margin = staticmethod(measures.more)

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.count = parts.shared("count", SoftCount)
        self.log_sharpness = nn.Parameter(torch.tensor(0.0))

    def forward(self, call: RegionCall, first: Tensor, second: Tensor) -> Tensor:
        return (
            4 * self.log_sharpness.exp() * self.margin(self.count(call.boxes, first) - self.count(call.boxes, second))
        )


class CountLess(CountMore):
    """σ(α (n₂ − n₁ − ½))"""

    margin = staticmethod(measures.less)


class CountEqual(CountMore):
    """σ(α (½ − |n₁ − n₂|))"""

    margin = staticmethod(measures.as_many)
