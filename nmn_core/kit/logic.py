"""Neural bodies that read no features, and so suit any model: sets, logic, and answers from options."""

import torch
from torch import Tensor, nn

from nmn_core.network.modular import Call, FixedBody, Parts
from nmn_core.network.values import EPSILON, Exact, logit

OPTIONS = ("first", "second")
NEVER = -30.0
FAVOUR = 12.0


def favour(call: Call, logits: Tensor, scores: Tensor) -> Tensor:
    """Lifts each option's answer above the others, and adds its own score. `scores` is (options, calls)."""
    options = call.option(*OPTIONS).T
    return logits.float().scatter_add(1, options.clamp(min=0), (FAVOUR + scores.T.float()) * (options >= 0))


class EveryRegion(FixedBody):
    """1 for every region"""

    def forward(self, call: Call) -> Exact:
        return Exact(call.mask)


class Minimum(FixedBody):
    """min(a₁, a₂)"""

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        return Exact(torch.minimum(first, second))


class Maximum(FixedBody):
    """max(a₁, a₂)"""

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        return Exact(torch.maximum(first, second))


class Product(FixedBody):
    """b₁ b₂"""

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        return Exact(first * second)


class ProbabilisticSum(FixedBody):
    """1 − (1 − b₁)(1 − b₂)"""

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        return Exact(1 - (1 - first) * (1 - second))


class StrongestMember(nn.Module):
    """σ(α logit(max a) + β), which no order or number of boxes can change"""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.scale, self.bias = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.tensor(0.0))

    def forward(self, call: Call, attention: Tensor) -> Tensor:
        return self.scale * logit(attention.amax(dim=1)) + self.bias


class YesOrNo(nn.Module):
    """b for yes, and 1 − b for no"""

    places: Tensor

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.size = len(parts.answers)
        self.register_buffer(
            "places", torch.tensor([parts.answers.index(word) for word in ("no", "yes")]), persistent=False
        )

    def forward(self, call: Call, truth: Tensor) -> Tensor:
        both = (torch.stack([1 - truth, truth], dim=1) + EPSILON).log()
        return both.new_full((len(truth), self.size), NEVER).index_copy_(1, self.places, both)
