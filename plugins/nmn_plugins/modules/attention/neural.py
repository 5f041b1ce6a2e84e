"""With x = r(W t), y = r(W (V a)) and Yᵢ = r(W Vᵢ), as in the paper's Table 1. Attentions are (calls, regions)."""

import torch
from torch import Tensor, nn

from nmn_core import Exact, Readout, RegionCall, RegionParts, positions
from nmn_core.kit import EveryRegion, Maximum, Minimum, Relation, mean_box, position_layer


class Select(nn.Module):
    """w·(x ⊙ Yᵢ)"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.topic = parts.topic("name")

    def forward(self, call: RegionCall) -> Tensor:
        return self.topic.readout.regions(call, self.topic.text(call.text("name")))


class FilterAttr(nn.Module):
    """aᵢ σ(w·(x ⊙ Yᵢ))"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.topic = parts.topic("attribute")

    def logits(self, call: RegionCall) -> Tensor:
        return self.topic.readout.regions(call, self.topic.text(call.text("attribute")))

    def forward(self, call: RegionCall, attention: Tensor) -> Exact:
        return Exact(attention * self.logits(call).sigmoid())


class FilterNot(FilterAttr):
    """aᵢ (1 − σ(w·(x ⊙ Yᵢ)))"""

    def logits(self, call: RegionCall) -> Tensor:
        return -super().logits(call)


class FilterPos(nn.Module):
    """aᵢ σ(x·Pᵢ), where Pᵢ projects the box"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.place = position_layer(parts)

    def forward(self, call: RegionCall, attention: Tensor) -> Exact:
        return Exact(attention * self.place(call.text("position"), positions(call.boxes)).sigmoid())


class RelateSub(nn.Module):
    """w·(x ⊙ y ⊙ Yᵢ), plus a term for the boxes' relative position"""

    as_subject = True

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.relation = Relation(parts, self.as_subject)

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        t = call.text("relation")
        return self.relation(call, t, self.relation.pair(call, t, attention), mean_box(call.boxes, attention))


class RelateObj(RelateSub):
    """As RelateSub, with the roles exchanged"""

    as_subject = False


class RelateAttr(nn.Module):
    """w·(x ⊙ y ⊙ Yᵢ), less the input's own regions"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.visual = parts.topic("same").text, parts.visual("same")
        self.readout = Readout(parts.width)
        self.exclusion = nn.Parameter(torch.tensor(1.0))

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        x, y = self.text(call.text("type")), self.visual(call.pool(attention))
        return self.readout.regions(call, x * y) - 10 * self.exclusion * attention


Scene = EveryRegion
Fusion = Minimum
Union = Maximum
