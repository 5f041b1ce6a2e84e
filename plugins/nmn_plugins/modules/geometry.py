"""What the built-in bodies read from boxes: overlaps, and the relation between two regions."""

import torch
from torch import Tensor, nn

from nmn_core import POSITION_SIZE, Place, Readout, RegionCall, RegionParts

RELATION_SIZE = 12


def box_overlaps(boxes: Tensor) -> Tensor:
    """(calls, regions, regions) intersection over union."""
    left, top, right, bottom = boxes.unbind(-1)
    across = torch.minimum(right[:, :, None], right[:, None]) - torch.maximum(left[:, :, None], left[:, None])
    down = torch.minimum(bottom[:, :, None], bottom[:, None]) - torch.maximum(top[:, :, None], top[:, None])
    shared, areas = across.relu() * down.relu(), (right - left) * (bottom - top)
    return shared / (areas[:, :, None] + areas[:, None] - shared).clamp(min=1e-9)


def focus(attention: Tensor) -> Tensor:
    """Weights that sum to 1 and favour the peaks. A faint background would drag a mean box to the image's centre."""
    squared = attention.square()
    return squared / (squared.sum(dim=1, keepdim=True) + 1e-6)


def mean_box(boxes: Tensor, attention: Tensor) -> Tensor:
    """(calls, 4), in float32 under any precision."""
    return (focus(attention)[:, :, None] * boxes).sum(dim=1)


def relative(subject: Tensor, other: Tensor) -> Tensor:
    """(..., RELATION_SIZE): offset at three scales, size ratio, and how much of each box the other covers."""
    (start, end), (other_start, other_end) = subject.chunk(2, dim=-1), other.chunk(2, dim=-1)
    offset = (start + end) - (other_start + other_end)  # twice that of the centres
    sides, other_sides = end - start + 0.01, other_end - other_start + 0.01
    shared = 2 * (end.clamp(max=other_end) - start.clamp(min=other_start)).relu()
    scales = [1.5 * offset, (4 * offset).tanh(), (15 * offset).tanh()]
    ratio = sides.log() - other_sides.log()
    return torch.cat([*scales, ratio, shared / sides, shared / other_sides], dim=-1)


def position_layer(parts: RegionParts) -> Place:
    return parts.shared("position", lambda: Place(parts.text_size, POSITION_SIZE))


class Relation(nn.Module):
    """Region i's logit for standing in a relation to an anchor: w·(x ⊙ y ⊙ Yᵢ), plus a term for the two boxes."""

    def __init__(self, parts: RegionParts, as_subject: bool) -> None:
        super().__init__()
        self.as_subject = as_subject
        self.text, self.visual = parts.topic("relation").text, parts.visual("relation")
        self.readout = parts.shared("subject_readout" if as_subject else "object_readout", lambda: Readout(parts.width))
        self.place = parts.shared("relative_position", lambda: Place(parts.text_size, RELATION_SIZE))

    def forward(self, call: RegionCall, slot: str, anchor: Tensor, y: Tensor | None = None) -> Tensor:
        """`y` is the anchor's projection, where the caller has it already."""
        t, boxes = call.text(slot), call.boxes
        y = self.visual(call.pool(anchor)) if y is None else y
        anchor_box = mean_box(boxes, anchor)[:, None]
        geometry = relative(boxes, anchor_box) if self.as_subject else relative(anchor_box, boxes)
        return self.readout.regions(call, self.text(t) * y) + self.place(t, geometry)
