"""The bodies for `nmn` that need to look at the regions. Its others are those of the calculus."""

from torch import Tensor, nn

from nmn_core import Call, Readout, RegionCall, RegionParts
from nmn_plugins.modules.reasoning import calculus


class Objectness(nn.Module):
    """w·Yᵢ, since a detector also finds boxes that show no object"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.readout = Readout(parts.width, bias=3.0)

    def forward(self, call: RegionCall) -> Tensor:
        return self.readout.regions(call, self.readout.weight.new_ones(call.size, len(self.readout.weight)))


class Placing(calculus.Placing):
    def __init__(self, parts: RegionParts) -> None:
        super().__init__(parts)
        self.objectness = parts.shared("objectness", lambda: Objectness(parts))

    def objects(self, call: Call) -> Tensor:
        return self.objectness(call).sigmoid() * call.mask


class Between(Placing, calculus.Between):
    __doc__ = calculus.Between.__doc__


class PartOf(Placing, calculus.PartOf):
    __doc__ = calculus.PartOf.__doc__
