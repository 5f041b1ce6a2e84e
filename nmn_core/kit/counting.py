"""Counts attended objects, where several boxes may show the same one."""

import torch
from torch import Tensor, nn

from nmn_core.kit.geometry import box_overlaps
from nmn_core.kit.logic import NEVER
from nmn_core.network.modular import Call, Parts


def answer_numbers(answers: list[str]) -> Tensor:
    """The number that each answer is, or -1."""
    return torch.tensor([int(answer) if answer.isdecimal() and len(answer) < 5 else -1 for answer in answers])


def missing_number(counted: int, numbers: Tensor) -> str | None:
    """The reason to decline, if the count is none of the run's `answer_numbers`. Its nearest answer would be wrong."""
    if counted in numbers:
        return None
    return f"the model counts {counted}, which is not among this run's answers, as no training question has it"


class SoftCount(nn.Module):
    """n = Σᵢ aᵢ / max(1, Σⱼ aⱼ oᵢⱼ), where oᵢⱼ says that boxes i and j show one object"""

    def __init__(self, threshold: float = 0.3) -> None:
        super().__init__()
        self.threshold = nn.Parameter(torch.tensor(threshold))

    def same_object(self, boxes: Tensor) -> Tensor:
        """(calls, regions, regions), from how much the boxes overlap."""
        return (30 * (box_overlaps(boxes) - self.threshold)).sigmoid()

    def forward(self, boxes: Tensor, attention: Tensor) -> Tensor:
        return (attention / (self.same_object(boxes) * attention[:, None]).sum(dim=2).clamp(min=1)).sum(dim=1)


class NearestNumber(nn.Module):
    """n = Σᵢ aᵢ / max(1, Σⱼ aⱼ oᵢⱼ), where oᵢⱼ says that boxes i and j show one object; the nearest number wins"""

    numbers: Tensor

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.register_buffer("numbers", answer_numbers(parts.answers), persistent=False)
        self.count = SoftCount()
        self.log_sharpness = nn.Parameter(torch.tensor(0.0))

    def number(self, boxes: Tensor, attention: Tensor) -> Tensor:
        """n: (calls,)"""
        return self.count(boxes, attention)

    def forward(self, call: Call, attention: Tensor) -> Tensor:
        gap = (self.number(call.boxes, attention)[:, None] - self.numbers).abs()
        distance = torch.where(gap < 1, gap.square() / 2, gap - 0.5)
        logits = -4 * self.log_sharpness.exp() * distance
        highest = logits.masked_fill(self.numbers < 0, -1e4).amax(dim=1, keepdim=True)
        return torch.where(self.numbers >= 0, logits - highest, NEVER)

    def decline(self, boxes: Tensor, attention: Tensor) -> str | None:
        return missing_number(round(self.number(boxes, attention).item()), self.numbers)
