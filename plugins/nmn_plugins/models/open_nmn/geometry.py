"""What words say about boxes before any training: weights on a few named measures."""

import torch
from torch import Tensor

BOX_MEASURES = ("x", "y", "off centre", "area", "width", "height")
AREA = BOX_MEASURES.index("area")
OFF_CENTRE = BOX_MEASURES.index("off centre")
POSITIONS: dict[str, dict[str, float]] = {
    "left": {"x": -4},
    "right": {"x": 4},
    "top": {"y": -4},
    "bottom": {"y": 4},
    "middle": {"off centre": -4},
    "center": {"off centre": -4},
    "higher": {"y": -4},
    "lower": {"y": 4},
    "larger": {"area": 4},
    "bigger": {"area": 4},
    "smaller": {"area": -4},
    "taller": {"height": 4},
    "shorter": {"height": -4},
    "longer": {"width": 2, "height": 2},
}
# These are seen as well as measured.
SIZES: dict[str, dict[str, float]] = {
    "large": {"area": 1},
    "small": {"area": -1},
    "tall": {"height": 1},
    "short": {"height": -1},
}

PAIR_MEASURES = (
    "right",
    "down",
    "nearer",
    "within",
    "around",
    "overlap",
    "gap",
    "aside",
    "larger",
    "in hand",
    "always",
)
LAYOUTS: dict[str, dict[str, float]] = {
    "left": {"right": -4, "overlap": -4, "within": -1, "around": -1, "gap": -0.5},
    "right": {"right": 4, "overlap": -4, "within": -1, "around": -1, "gap": -0.5},
    "above": {"down": -3.5, "aside": -1.5, "overlap": -3, "gap": -2},
    "below": {"down": 3.5, "aside": -1.5, "overlap": -3, "gap": -2},
    "behind": {"nearer": -2.5, "aside": -1, "overlap": -3, "gap": -3, "within": -1, "always": 0.5},
    "front": {"nearer": 2.5, "aside": -1, "overlap": -3, "gap": -3, "around": -1, "always": 0.5},
    "on": {"within": 3, "down": -1.2, "larger": -0.7, "aside": -1, "overlap": -2, "gap": -15, "always": -0.5},
    "in": {"within": 4.5, "around": 2, "larger": -0.7, "overlap": -2, "gap": -10, "always": -2},
    "around": {"around": 6, "larger": 0.7, "overlap": -2, "gap": -10, "always": -3.5},
    "holding": {"in hand": 4, "around": 1, "larger": 0.7, "overlap": -3, "gap": -25, "always": -1.5},
    "touching": {"around": 2.5, "larger": 0.7, "overlap": -3, "gap": -25, "always": -0.5},
    "near": {"within": -1.5, "around": -1.5, "overlap": -4, "gap": -8, "always": 2},
}


def weights(meaning: dict[str, float], measures: tuple[str, ...]) -> Tensor:
    return torch.tensor([float(meaning.get(measure, 0)) for measure in measures])


def box_measures(boxes: Tensor) -> Tensor:
    """(..., BOX_MEASURES), each about 0 for a middling box."""
    centres = boxes[..., :2] + boxes[..., 2:] - 1
    sides = (boxes[..., 2:] - boxes[..., :2] + 0.01).log() + 1.5
    off_centre = 2 * centres.norm(dim=-1, keepdim=True) - 1
    return torch.cat([centres + (8 * centres).tanh() / 2, off_centre, sides.mean(dim=-1, keepdim=True), sides], dim=-1)


def _shared_sides(boxes: Tensor) -> list[Tensor]:
    """The width and the height that each pair of boxes shares. They are negative where the two lie apart."""
    starts, ends = boxes.mT.chunk(2, dim=1)
    shared = torch.minimum(ends[..., None], ends[:, :, None]) - torch.maximum(starts[..., None], starts[:, :, None])
    return list(shared.unbind(dim=1))


def areas(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).prod(dim=-1)


def containment(boxes: Tensor) -> Tensor:
    """(calls, regions, regions): the share of the first box that lies in the second."""
    across, down = _shared_sides(boxes)
    return across.relu() * down.relu() / (areas(boxes)[:, :, None] + 1e-6)


def pair_measures(boxes: Tensor, hands: Tensor) -> Tensor:
    """(calls, PAIR_MEASURES, subjects, objects). `hands` is each region's probability of being a hand."""
    left, top, right, bottom = boxes.unbind(dim=-1)
    widths = right - left + 1e-3
    within = containment(boxes)

    def lead(values: Tensor) -> Tensor:
        return values[:, :, None] - values[:, None]

    rightward = lead(left + right)
    measures = [
        (6 * rightward).tanh(),
        (5 * lead(top + bottom)).tanh(),
        (8 * lead(bottom)).tanh(),
        within,
        within.mT,
        within * within.mT,
        (-torch.minimum(*_shared_sides(boxes))).clamp(0, 0.3),
        (rightward.abs() / (widths[:, :, None] + widths[:, None])).clamp(max=2),
        (lead((areas(boxes) + 1e-5).log()) / 2).tanh(),
        ((within * hands[:, :, None]).mT @ (3 * within).clamp(max=1)).clamp(max=1),
        torch.ones_like(within),
    ]
    return torch.stack(measures, dim=1)
