"""Counts attended objects, where several boxes may show the same one."""

import torch
from torch import Tensor, nn

from nmn_plugins.modules.geometry import box_overlaps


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
