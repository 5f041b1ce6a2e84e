"""Bodies for the `nmn` model."""

import torch
from torch import Tensor, nn

from nmn_core import Readout, RegionCall, RegionParts
from nmn_core.kit import SoftCount


class AllObjects(nn.Module):
    """w·Yᵢ, since a detector also finds boxes that show no object"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.readout = Readout(parts.width, bias=3.0)

    def forward(self, call: RegionCall) -> Tensor:
        return self.readout.regions(call, self.readout.weight.new_ones(call.size, len(self.readout.weight)))


class CountMore(nn.Module):
    """σ(α (n₁ − n₂ − ½)), where each n counts as Count does"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.count = parts.shared("count", SoftCount)
        self.log_sharpness = nn.Parameter(torch.tensor(0.0))

    def margin(self, lead: Tensor) -> Tensor:
        return lead - 0.5

    def forward(self, call: RegionCall, first: Tensor, second: Tensor) -> Tensor:
        return (
            4 * self.log_sharpness.exp() * self.margin(self.count(call.boxes, first) - self.count(call.boxes, second))
        )


class CountLess(CountMore):
    """σ(α (n₂ − n₁ − ½))"""

    def margin(self, lead: Tensor) -> Tensor:
        return -lead - 0.5


class CountEqual(CountMore):
    """σ(α (½ − |n₁ − n₂|))"""

    def margin(self, lead: Tensor) -> Tensor:
        return 0.5 - lead.abs()
