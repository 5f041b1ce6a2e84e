"""What neural bodies read from boxes: positions, overlaps, and the relation between two regions."""

import torch
from torch import Tensor, nn

from nmn_core.network.layers import Projection, Readout, RegionCall, RegionParts
from nmn_core.network.products import in_float32, linear

GEOMETRY_WIDTH = 32
POSITION_SIZE = 8
RELATION_SIZE = 12


def positions(boxes: Tensor) -> Tensor:
    """(..., POSITION_SIZE): centre, side of the image, size and log size."""
    centres, sides = boxes[..., :2] + boxes[..., 2:] - 1, boxes[..., 2:] - boxes[..., :2]
    return torch.cat([2 * centres, (8 * centres).tanh(), 2 * sides, (sides + 0.01).log() + 1.5], dim=-1)


class Place(nn.Module):
    """w·(x ⊙ Pᵢ), where Pᵢ projects region i's box alone. Among 2,048 features, four corners would be lost."""

    def __init__(self, text_size: int, size: int) -> None:
        super().__init__()
        self.text = nn.Linear(text_size, GEOMETRY_WIDTH)
        self.boxes = Projection(size, GEOMETRY_WIDTH)

    def forward(self, text: Tensor, geometry: Tensor) -> Tensor:
        """(..., calls, text size) and (calls, regions, size) to (..., calls, regions) logits."""
        x = linear(text, self.text.weight, self.text.bias)
        return (self.boxes(geometry) * x[..., None, :]).sum(dim=-1, dtype=torch.float32)


def box_overlaps(boxes: Tensor) -> Tensor:
    """(calls, regions, regions) intersection over union."""
    left, top, right, bottom = boxes.unbind(-1)
    across = torch.minimum(right[:, :, None], right[:, None]) - torch.maximum(left[:, :, None], left[:, None])
    down = torch.minimum(bottom[:, :, None], bottom[:, None]) - torch.maximum(top[:, :, None], top[:, None])
    shared, areas = across.relu() * down.relu(), (right - left) * (bottom - top)
    return shared / (areas[:, :, None] + areas[:, None] - shared).clamp(min=1e-9)


def focus(attention: Tensor) -> Tensor:
    """Weights that sum to 1 and favour the peaks. A faint background would drag a mean box to the image's centre."""
    squared = attention * attention
    return squared / (squared.sum(dim=1, keepdim=True) + 1e-6)


def mean_box(boxes: Tensor, attention: Tensor) -> Tensor:
    """(calls, 4), in float32 under any precision."""
    return (focus(attention)[:, :, None] * boxes).sum(dim=1)


def _sums_and_differences(corners: Tensor) -> Tensor:
    """Of two boxes' (..., 8) corners. `Relative` names the parts."""
    start, end, other_start, other_end = corners.chunk(4, dim=-1)
    offset = (start + end) - (other_start + other_end)  # twice that of the centres
    sides = [end - start, other_end - other_start]
    overhangs = [2 * (end - other_end), 2 * (other_start - start)]
    return torch.cat([1.5 * offset, 4 * offset, 15 * offset, *sides, 2 * sides[0], *overhangs], dim=-1)


class Relative(nn.Module):
    """(..., RELATION_SIZE): offset at three scales, size ratio, and how much of each box the other covers."""

    linear_part: Tensor

    def __init__(self) -> None:
        super().__init__()
        # As one product it takes a third of the operations, forward and backward.
        self.register_buffer("linear_part", _sums_and_differences(torch.eye(8)), persistent=False)

    def forward(self, subject: Tensor, other: Tensor) -> Tensor:
        with in_float32(subject):
            parts = torch.cat(torch.broadcast_tensors(subject, other), dim=-1) @ self.linear_part
        offset, steep_offsets, sides, whole, overhangs = parts.unflatten(-1, (-1, 2)).split([1, 2, 2, 1, 2], dim=-2)
        sides = sides + 0.01
        shared = (whole - overhangs.relu().sum(dim=-2, keepdim=True)).relu()
        own, others = sides.log().chunk(2, dim=-2)
        return torch.cat([offset, steep_offsets.tanh(), own - others, shared / sides], dim=-2).flatten(-2)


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
        self.relative = Relative()

    def forward(self, call: RegionCall, t: Tensor, xy: Tensor, anchor_box: Tensor) -> Tensor:
        """`xy` is x ⊙ y, which callers use again."""
        boxes = (call.boxes, anchor_box[:, None])
        geometry = self.relative(*boxes) if self.as_subject else self.relative(*reversed(boxes))
        return self.readout.regions(call, xy) + self.place(t, geometry)

    def pair(self, call: RegionCall, t: Tensor, anchor: Tensor) -> Tensor:
        """x ⊙ y"""
        return self.text(t) * self.visual(call.pool(anchor))
