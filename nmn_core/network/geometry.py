"""What boxes alone say, for neural bodies."""

import torch
from torch import Tensor, nn

from nmn_core.network.layers import Projection
from nmn_core.network.products import linear

GEOMETRY_WIDTH = 32
POSITION_SIZE = 8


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
