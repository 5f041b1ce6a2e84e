"""The interface of a value type: how its values are activated, taught, scored and shown."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_core.network.matching import Alignment, Matcher

EPSILON = 1e-6
MOST_NAMED = 4


class Exact(NamedTuple):
    """What a neural body returns when it has computed the value itself, and not its logits."""

    value: Tensor


@dataclass
class Display:
    """One value, as `nmn ask` and `nmn explain` show it. Fill what applies."""

    text: str
    regions: list[float] | None = None  # shades each box
    grid: list[list[float]] | None = None  # shades the picture
    bars: list[tuple[str, float]] = field(default_factory=list)  # labelled probabilities

    @property
    def named_regions(self) -> list[int]:
        """Those that a caption names and a picture numbers: the strongest above a half, or else the best."""
        shares = self.regions or []
        ranked = sorted(range(len(shares)), key=lambda region: -shares[region])
        return [region for region in ranked[:MOST_NAMED] if shares[region] > 0.5] or ranked[:1]

    def region_text(self, with_shares: bool = True) -> str:
        shares = self.regions or []
        strong = sum(share > 0.5 for share in shares)
        named = ", ".join(
            f"{region} ({shares[region]:.2f})" if with_shares else str(region) for region in self.named_regions
        )
        if not strong:
            return f"no region above 0.5; the best is {named}" if with_shares else "no region"
        more = f" and {strong - MOST_NAMED} more" if strong > MOST_NAMED else ""
        return f"{'regions' if strong > 1 else 'region'} {named}{more}"


def logit(probability: Tensor) -> Tensor:
    """Finite at 0 and 1, and with a gradient there."""
    probability = probability.float()
    return torch.log(probability + EPSILON) - torch.log(1 - probability + EPSILON)


class ValueType(ABC):
    """Values and logits are float32, with one row per call. `mask` is (calls, regions), or None without regions.

    A target is a row of numbers. In a batch it is padded with NaN, which always means "no loss here".
    """

    per_region = False  # a value has one entry per region

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher

    @abstractmethod
    def activate(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        """What the next module receives."""

    @abstractmethod
    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        """One call's value, without padding."""

    @abstractmethod
    def example(self, mask: Tensor, answers: int) -> Tensor:
        """Random values for `len(mask)` calls. `nmn plugins check` feeds them to modules and expects their shape."""

    def logits(self, value: Tensor) -> Tensor:
        """The way back from an `Exact` value."""
        return value

    def target(self, truth: Any, possible: Any, alignment: Alignment | None) -> np.ndarray | None:
        """The teacher's truth as a row of numbers. A type that returns None is never forced or supervised."""
        return None

    def parse(self, text: str, like: Tensor, answers: Sequence[str]) -> Tensor:
        """The value that `ask --force` puts in place of `like`, one call's. By default it is numbers, with commas."""
        if len(numbers := text.split(",")) != like.numel():
            raise ValueError(f"its value is {like.numel()} numbers with commas, for the shape {tuple(like.shape)}")
        return torch.tensor(list(map(float, numbers))).reshape(like.shape)

    def forced(self, target: Tensor, like: Tensor) -> Tensor:
        """The values that stand in for the predicted values `like` under teacher forcing."""
        # The rows are as wide as the batch's widest target, which may be more or less than this type needs.
        return functional.pad(target.nan_to_num(0), (0, like[0].numel() - target.shape[1])).reshape(like.shape)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """One finite loss per call, also where the target is all NaN."""
        raise NotImplementedError(f"{type(self).__name__} gives targets, so it needs a loss")

    def score(self, value: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Per call, whether it is right, and whether it can be judged."""
        nothing = torch.zeros(len(value), dtype=torch.bool, device=value.device)
        return nothing, nothing
