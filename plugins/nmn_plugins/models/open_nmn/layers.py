"""The learned layers. Each starts as a fixed rule over the pretrained scores, and training adds to that."""

import torch
from torch import Tensor, nn

# One learning rate serves single weights and whole matrices, so the matrices' outputs are scaled down.
WORD_PACE = 0.06
LOOKS_PACE = 0.03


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
