"""With x = r(W t) and y = r(W (V a)), as in the paper's Table 1. Booleans are (calls,)."""

from torch import Tensor, nn

from nmn_core import Readout, RegionCall, RegionParts, positions
from nmn_core.kit import ProbabilisticSum, Product, Relation, StrongestMember, focus, mean_box, position_layer


class VerifyAttr(nn.Module):
    """σ(w·(x ⊙ y))"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.visual = parts.topic("attribute").text, parts.visual("attribute")
        self.readout = Readout(parts.width)

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        return self.readout(self.text(call.text("attribute")) * self.visual(call.pool(attention)))


class VerifyPos(nn.Module):
    """FilterPos's logit, averaged under the attention"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.place = position_layer(parts)

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        return (focus(attention) * self.place(call.text("position"), positions(call.boxes))).sum(dim=1)


class VerifyRelSub(nn.Module):
    """Exist(a₂ ⊙ σ(RelateSub(a₁))) + w·(x ⊙ y₁ ⊙ y₂)"""

    as_subject = True

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.relation, self.exist = Relation(parts, self.as_subject), Exist(parts)
        self.readout = Readout(parts.width)

    def forward(self, call: RegionCall, anchor: Tensor, other: Tensor) -> Tensor:
        relation, t = self.relation, call.text("relation")
        xy = relation.pair(call, t, anchor)
        related = other * relation(call, t, xy, mean_box(call.boxes, anchor)).sigmoid()
        return self.exist(call, related) + self.readout(xy * relation.visual(call.pool(other)))


class VerifyRelObj(VerifyRelSub):
    """As VerifyRelSub, with the roles exchanged"""

    as_subject = False


class Same(nn.Module):
    """σ(w·(x ⊙ |y₁ − y₂|))"""

    sign = 1

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.visual = parts.topic("same").text, parts.visual("same")
        self.readout = parts.shared("same_readout", lambda: Readout(parts.width))

    def forward(self, call: RegionCall, first: Tensor, second: Tensor) -> Tensor:
        gap = (self.visual(call.pool(first)) - self.visual(call.pool(second))).abs()
        return self.sign * self.readout(self.text(call.text("type")) * gap)


class Different(Same):
    """1 − Same"""

    sign = -1


class SameAll(nn.Module):
    """σ(w·(x ⊙ s)), where s is the spread of the attended regions' Yᵢ"""

    sign = 1

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text = parts.topic("same").text
        self.readout = parts.shared("same_all_readout", lambda: Readout(parts.width))

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        weights, regions = focus(attention)[:, :, None], call.regions().float()
        mean = (weights * regions).sum(dim=1, keepdim=True)
        spread = (weights * (regions - mean).abs()).sum(dim=1)
        return self.sign * self.readout(self.text(call.text("type")) * 2 * spread)


class DifferentAll(SameAll):
    """1 − SameAll"""

    sign = -1


Exist = StrongestMember
And = Product
Or = ProbabilisticSum
