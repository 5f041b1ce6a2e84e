"""How objects are counted, where a detector gives several boxes for one and faint boxes for none."""

import torch
from torch import Tensor, nn

from nmn_core import Parts, logit
from nmn_core.kit import NearestNumber, box_overlaps
from nmn_plugins.models.open_nmn.geometry import containment
from nmn_plugins.models.open_nmn.layers import Evidence
from nmn_plugins.models.open_nmn.parts import OpenParts
from nmn_plugins.modules.reasoning.calculus import is_outdone

NESTED = 0.8  # the share of a box that lies in another
NESTING_SHARPNESS = 15
SHARPNESS = 4


class LikelyMembers(nn.Module):
    """Each region's probability of being one more object: less, the more it shares with the box of a surer one."""

    def __init__(self) -> None:
        super().__init__()
        # Rounded from a fit to the counts in COCO's boxes and DAQUAR's training questions, and made twice as steep.
        self.evidence = Evidence(own=2.0, best=-0.7, inside=-1.5, around=-5.0, overlap=-6.0, bias=1.2)

    def forward(self, boxes: Tensor, attention: Tensor) -> Tensor:
        logits = logit(attention)
        surer = is_outdone(attention) * attention[:, None]
        inside = (NESTING_SHARPNESS * (containment(boxes) - NESTED)).sigmoid()
        members = self.evidence(
            own=logits,
            best=logits.amax(dim=1, keepdim=True),
            inside=(surer * inside).amax(dim=2),
            around=(surer * inside.mT).amax(dim=2),
            overlap=(surer * box_overlaps(boxes)).amax(dim=2),
            bias=1,
        )
        return members.sigmoid() * (attention > 0)


def likely_members(parts: Parts) -> LikelyMembers:
    return parts.shared("likely_members", LikelyMembers)


class ClearMembers(nn.Module):
    """An attention with one region per object: those nearly as sure as the best, and not nested with a surer one."""

    def __init__(self) -> None:
        super().__init__()
        self.sure = nn.Parameter(torch.tensor(0.3))  # the logit that a region needs beside a sure one
        self.doubtful = nn.Parameter(torch.tensor(-0.7))  # the logit that the best one needs
        self.reach = nn.Parameter(torch.tensor(2.0))  # how far below the best one a region may be

    def forward(self, boxes: Tensor, attention: Tensor) -> Tensor:
        logits = logit(attention)
        best = logits.amax(dim=1, keepdim=True)
        bar = torch.maximum(best - self.reach, (best + self.doubtful).maximum(self.doubtful).minimum(self.sure))
        members = (SHARPNESS * (logits - bar)).sigmoid()
        inside = containment(boxes) > NESTED
        outdone = (inside | inside.mT) & (logits[:, :, None] < logits[:, None])
        return members * (1 - (outdone * members[:, None]).amax(dim=2))


class Count(NearestNumber):
    """The count of `nmn`, over the same members as Quantity's"""

    def __init__(self, parts: OpenParts) -> None:
        super().__init__(parts)
        self.members = parts.shared("members", ClearMembers) if parts.first_edition else likely_members(parts)

    def number(self, boxes: Tensor, attention: Tensor) -> Tensor:
        return super().number(boxes, self.members(boxes, attention))
