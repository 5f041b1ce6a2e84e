from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from nmn_core import Display, ValueType
from nmn_core.kit import EPSILON
from nmn_schemas import normal_answer, suggest

SHOWN = 5


class Answer(ValueType):
    """(calls, answers) probabilities. Its target is the answer's index, which the core fills in for last steps."""

    def activate(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        return logits.softmax(dim=1)

    def logits(self, value: Tensor) -> Tensor:
        return (value + EPSILON).log()

    def forced(self, target: Tensor, like: Tensor) -> Tensor:
        return functional.one_hot(target[:, 0].nan_to_num(0).long(), like.shape[1]).float()

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits, target[:, 0].nan_to_num(0).long(), reduction="none")

    def score(self, value: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        # An answer that training never saw has no target, and counts as wrong.
        return value.argmax(dim=1) == target[:, 0], torch.ones(len(value), dtype=torch.bool, device=value.device)

    def parse(self, text: str, like: Tensor, answers: Sequence[str]) -> Tensor:
        if (answer := normal_answer(text)) not in answers:
            raise ValueError(f"the run has no answer {answer!r}. {suggest(answer, answers)}")
        return functional.one_hot(torch.tensor(answers.index(answer)), len(answers)).float()

    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        top = value.topk(min(SHOWN, len(value)))
        bars = [(answers[index], share) for share, index in zip(top.values.tolist(), top.indices.tolist(), strict=True)]
        bars = bars[:1] + [bar for bar in bars[1:] if bar[1] >= 0.005]
        return Display(", ".join(f"{answer} ({share:.2f})" for answer, share in bars[:3]), bars=bars)

    def example(self, mask: Tensor, answers: int) -> Tensor:
        return torch.randn(len(mask), answers).softmax(dim=1)
