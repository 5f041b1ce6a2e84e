"""Which of the things that stand in a relation a person means.

Half a room is to the left of the sofa, but whoever asks what is there means the lamp beside it. This preference only
ranks answers, so that the relation itself stays true of the far things too.
"""

import torch
from torch import Tensor, nn

from nmn_core.kit import unique
from nmn_plugins.models.open_nmn.call import OpenCall
from nmn_plugins.models.open_nmn.descriptions import ANCHOR, OBJECT_OF, SUBJECT_OF
from nmn_plugins.models.open_nmn.geometry import LAYOUTS, PAIR_MEASURES, pair_measures
from nmn_plugins.models.open_nmn.layers import Offsets
from nmn_plugins.models.open_nmn.percepts import TINY

SHARED_MEASURES = ("down", "nearer", "within", "around", "overlap", "gap", "aside", "larger")
MEASURES = (*SHARED_MEASURES, "distance", "off level", "resting", "supporting", "unequal")
SIDES = {SUBJECT_OF: "subject", OBJECT_OF: "object"}


def placement_measures(boxes: Tensor) -> Tensor:
    """(calls, MEASURES, results, anchors)"""
    of_relations = pair_measures(boxes, hands=torch.zeros_like(boxes[..., 0])).unbind(dim=1)
    shared = dict(zip(PAIR_MEASURES, of_relations, strict=True))
    _, top, _, bottom = boxes.unbind(dim=-1)
    heights = bottom - top + 1e-3
    centres = boxes[..., :2] + boxes[..., 2:]
    offsets = centres[:, :, None] - centres[:, None]
    foot = (bottom[:, :, None] - top[:, None]) / heights[:, None]  # 0 at the anchor's top, and 1 at its bottom
    resting = (1 - shared["aside"]).relu() * (-4 * (foot - 0.25).square()).exp()
    own = [
        offsets.norm(dim=3),
        (offsets[..., 1].abs() / (heights[:, :, None] + heights[:, None])).clamp(max=2),
        resting,
        resting.mT,
        shared["larger"].abs(),
    ]
    return torch.stack([*(shared[name] for name in SHARED_MEASURES), *own], dim=1)


class Placement(nn.Module):
    """log Σⱼ uⱼ exp(w·mᵢⱼ), where u finds the anchor by its name, m are the measures, and w follows the layout"""

    def __init__(self) -> None:
        super().__init__()
        cells = [f"{side} {layout}: {name}" for side in SIDES.values() for layout in LAYOUTS for name in MEASURES]
        self.by_layout = Offsets(cells)
        self.any_layout = Offsets(list(MEASURES))

    def forward(self, call: OpenCall) -> Tensor:
        """(calls, regions), and zero where the program has no anchor."""
        layouts = torch.cat([call.in_role(role).layout * (call.described[:, role, None] >= 0) for role in SIDES], dim=1)
        weights = self.any_layout.weights + layouts @ self.by_layout.weights.view(-1, len(MEASURES))
        anchor = call.in_role(ANCHOR)
        anchors = unique(call.named(anchor).detach().sigmoid() * call.mask)
        preferences = torch.einsum("cm,cmra->cra", weights, placement_measures(call.boxes))
        return (preferences + (anchors[:, None] + TINY).log()).logsumexp(dim=2) * anchor.concrete[:, None]
