"""The learned layers. Each starts as a fixed rule over the pretrained scores, and training adds to that."""

import tomllib
from pathlib import Path

import torch
from torch import Tensor, nn

FITTED = Path(__file__).with_name("fitted.toml")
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

    Those are rules of thumb, from which benchmarks/zero_shot_constants.py starts its fit.
    """

    weights: Tensor

    def __init__(self, **weights: float) -> None:
        super().__init__()
        self.cues = weights
        values = torch.tensor([float(weight) for weight in weights.values()])
        if weights:
            self.weights = nn.Parameter(values)
        else:  # The first edition lacks this rule, and its runs store nothing for it.
            self.register_buffer("weights", values, persistent=False)

    def forward(self, **cues: Tensor | float) -> Tensor:
        terms = [weight * cues[name] for weight, name in zip(self.weights, self.cues, strict=True)]
        return sum(terms[1:], terms[0]) if terms else self.weights.sum()


class Offsets(nn.Module):
    """A number for each name, which only the fit sets. The first edition's are zero, and are not stored."""

    weights: Tensor

    def __init__(self, names: list[str], stored: bool = True) -> None:
        super().__init__()
        self.cues = dict.fromkeys(names, 0.0)
        self.register_buffer("weights", torch.zeros(len(names)), persistent=stored)


def rules_of(network: nn.Module) -> dict[str, Evidence | Offsets]:
    return {name: layer for name, layer in network.named_modules() if isinstance(layer, Evidence | Offsets)}


@torch.no_grad()
def set_weights(network: nn.Module, weights: dict[str, dict[str, float]]) -> None:
    """They are given by rule and cue. Any other cue gets its first weight."""
    for name, rule in rules_of(network).items():
        own = weights.get(name, {})
        rule.weights.copy_(torch.tensor([own.get(cue, first) for cue, first in rule.cues.items()]))


def fitted_weights() -> dict[str, dict[str, float]]:
    return tomllib.loads(FITTED.read_text(encoding="utf-8"))
