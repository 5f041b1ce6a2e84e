"""The value types `number` and `choice`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_core import Alignment, Display, ValueType, logit
from nmn_core.kit import EPSILON
from nmn_schemas import Slot, normal_answer, suggest

SPAN = 64  # how many values a number is spread over. A larger count takes the last.
SHOWN = 5
LARGEST_TARGET = float(np.finfo(np.float16).max)
DIGITS = Slot(name="value", domain="word", number=True)


def certain(numbers: Tensor) -> Tensor:
    """From (calls,) numbers to values that have no doubt about them."""
    first = functional.one_hot(torch.zeros_like(numbers, dtype=torch.long), SPAN)
    return torch.cat([numbers[:, None], first], dim=1).float()


def counted(distribution: Tensor) -> Tensor:
    """From (calls, any width) probabilities of the counts 0, 1, 2 and so on to values."""
    padded = functional.pad(distribution, (1, SPAN))
    return torch.cat([padded[:, :SPAN], padded[:, SPAN:].sum(dim=1, keepdim=True)], dim=1)


def outcomes(value: Tensor) -> tuple[Tensor, Tensor]:
    """The numbers that a value may be, and their probabilities. Each is (..., SPAN)."""
    return value[..., :1] + torch.arange(SPAN, device=value.device), value[..., 1:]


class Number(ValueType):
    """(calls, 1 + SPAN): the least that it can be, then the probabilities of that, of one more, and so on.

    A count starts from 0. A written number starts from itself, so it may be of any size, or a fraction.
    """

    def activate(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        return torch.cat([logits[:, :1], logits[:, 1:].softmax(dim=1)], dim=1)

    def logits(self, value: Tensor) -> Tensor:
        return torch.cat([value[:, :1], (value[:, 1:] + EPSILON).log()], dim=1)

    def target(self, truth: float, possible: float | None, alignment: Alignment | None) -> np.ndarray:
        return np.clip([truth], -LARGEST_TARGET, LARGEST_TARGET)

    def forced(self, target: Tensor, like: Tensor) -> Tensor:
        return certain(target[:, 0].nan_to_num(0))

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits[:, 1:], _place(logits, target), reduction="none")

    def score(self, value: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return value[:, 1:].argmax(dim=1) == _place(value, target), ~target[:, 0].isnan()

    def parse(self, text: str, like: Tensor, answers: Sequence[str]) -> Tensor:
        if wanted := DIGITS.objection(text):
            raise ValueError(f"its value is {wanted}")
        return certain(torch.tensor([float(text)]))[0]

    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        numbers, shares = outcomes(value)
        return _likeliest([f"{number:.7g}" for number in numbers.tolist()], shares, least=0.005)

    def example(self, mask: Tensor, answers: int) -> Tensor:
        return counted(torch.randn(len(mask), 5).softmax(dim=1))


def _place(value: Tensor, target: Tensor) -> Tensor:
    """Where the true number stands among a value's outcomes."""
    return (target[:, 0].nan_to_num(0) - value[:, 0]).round().clamp(0, SPAN - 1).long()


class Choice(ValueType):
    """(calls, answers): each option's probability of holding, which is never quite 0. Other answers have 0."""

    def activate(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        return logits.sigmoid()

    def logits(self, value: Tensor) -> Tensor:
        return logit(value)

    def parse(self, text: str, like: Tensor, answers: Sequence[str]) -> Tensor:
        options = [answer for answer, share in zip(answers, like.tolist(), strict=True) if share]
        if (option := normal_answer(text)) not in options:
            raise ValueError(f"it has no option {option!r}. {suggest(option, options)}")
        return like.clamp(max=EPSILON).index_fill(0, torch.tensor(answers.index(option)), 1)

    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        return _likeliest(answers, value, least=0)

    def example(self, mask: Tensor, answers: int) -> Tensor:
        return torch.rand(len(mask), answers)


def _likeliest(labels: Sequence[str], shares: Tensor, least: float) -> Display:
    ranked = sorted(zip(labels, shares.tolist(), strict=True), key=lambda bar: -bar[1])
    bars = [bar for bar in ranked[:SHOWN] if bar[1] > least]
    return Display(", ".join(f"{label} ({share:.2f})" for label, share in bars[:3]) or "none", bars=bars)
