"""The baseline: the paper's Table 1 as a careful researcher would write it, one question at a time in plain torch.

It projects a question's regions once for all its steps, has no terms for the boxes, and is spared the optimizer.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_schemas import ModuleSpec, Program

WITHOUT_WEIGHTS = {
    "And": torch.mul,
    "Or": lambda first, second: first + second - first * second,
    "Fusion": torch.minimum,
    "Union": torch.maximum,
}


class Question(NamedTuple):
    program: Program
    regions: Tensor  # (regions, size)
    texts: Tensor  # (steps, size)
    answer: Tensor


class PlainLoop(nn.Module):
    def __init__(self, modules: Mapping[str, ModuleSpec], size: int, answers: int) -> None:
        super().__init__()
        self.specs = modules
        self.regions, self.pooled = nn.Linear(size, size), nn.Linear(size, size)
        self.texts = nn.ModuleDict({kind: nn.Linear(size, size) for kind in ("attention", "boolean", "answer")})
        self.outputs = nn.ModuleDict(
            {name: nn.Linear(size, answers if spec.output == "answer" else 1) for name, spec in modules.items()}
        )

    def forward(self, question: Question) -> Tensor:
        """The multi-task loss. What its targets are makes no difference to the time."""
        projected, memory, loss = self.regions(question.regions).relu(), [], 0
        for step, text in zip(question.program, question.texts, strict=True):
            inputs, spec = [memory[each] for each in step.inputs], self.specs[step.module]
            if step.module == "AnswerLogic":
                return loss - (inputs[0] + 1e-6).log().sum()
            if step.module in WITHOUT_WEIGHTS:
                memory.append(WITHOUT_WEIGHTS[step.module](*inputs))
                continue
            hidden = self.texts[spec.output](text).relu() if step.arguments else 1
            for attention in inputs:
                hidden = hidden * self.pooled(attention @ question.regions).relu()
            logits = self.outputs[step.module](hidden * projected if spec.output == "attention" else hidden)
            if spec.output == "answer":
                return loss + functional.cross_entropy(logits, question.answer)
            memory.append(logits.squeeze(-1).sigmoid())
            loss = loss + functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits))
        raise ValueError("A program ends in an answer.")
