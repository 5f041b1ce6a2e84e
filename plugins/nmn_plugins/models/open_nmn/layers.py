"""The learned layers. Each starts as a fixed rule over the pretrained scores, and training adds to that."""

import torch
from torch import Tensor, nn

from nmn_core import logit
from nmn_plugins.models.open_nmn.geometry import containment

# One learning rate serves single weights and whole matrices, so the matrices' outputs are scaled down.
WORD_PACE = 0.06
LOOKS_PACE = 0.03
NESTED = 0.8  # the share of a box that lies in another
SHARPNESS = 4


class WordTerm(nn.Module):
    """Numbers that training attaches to a word's vector, and so to similar words too. They start at zero."""

    def __init__(self, text_size: int, size: int, pace: float = WORD_PACE) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(size, text_size))
        self.pace = pace

    def forward(self, text: Tensor) -> Tensor:
        return self.pace * (text @ self.weight.T)


class Evidence(nn.Module):
    """A weighted sum of cues, which are given by name with their first weights.

    Those are rules of thumb or rounded fits. benchmarks/zero_shot_constants.py checks them on a training split.
    """

    def __init__(self, **weights: float) -> None:
        super().__init__()
        self.cues = list(weights)
        self.weights = nn.Parameter(torch.tensor([float(weight) for weight in weights.values()]))

    def forward(self, **cues: Tensor | float) -> Tensor:
        terms = [weight * cues[name] for weight, name in zip(self.weights, self.cues, strict=True)]
        return sum(terms[1:], terms[0])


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
