from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nmn_core import Alignment, Display, ValueType
from nmn_schemas import Objects


class Attention(ValueType):
    """(calls, regions). Its target is 1 on the true regions, 0 elsewhere, and NaN where the teacher is unsure."""

    per_region = True

    def activate(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        assert mask is not None
        return self.matcher.activate(logits, mask)

    def logits(self, value: Tensor) -> Tensor:
        return self.matcher.logits(value)

    def target(self, truth: Objects, possible: Objects | None, alignment: Alignment | None) -> np.ndarray | None:
        true = alignment.regions(truth) if alignment else None
        if alignment is None or true is None:
            return None
        if possible and not possible <= truth and (unsure := alignment.regions(possible - truth)) is not None:
            return np.where(unsure & ~true, np.nan, true)
        return true

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        target = target[:, : logits.shape[1]]
        return self.matcher.loss(logits, target.nan_to_num(0), ~target.isnan())

    def score(self, value: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        true = target[:, : value.shape[1]] == 1
        return true.gather(1, value.argmax(dim=1, keepdim=True))[:, 0], true.any(dim=1)

    def parse(self, text: str, like: Tensor, answers: Sequence[str]) -> Tensor:
        listed = [] if text.lower() in ("", "none") else [each.strip() for each in text.split(",")]
        if not all(each.isdecimal() and int(each) < len(like) for each in listed):
            raise ValueError(f"an attention is `none`, or regions from 0 to {len(like) - 1}, such as 0,2")
        if len(set(listed)) < len(listed):
            raise ValueError("it names a region twice. List the regions' numbers, or from Python give floats for each")
        return torch.zeros_like(like).index_fill(0, torch.tensor(list(map(int, listed)), dtype=torch.long), 1)

    def show(self, value: Tensor, answers: Sequence[str]) -> Display:
        display = Display("", regions=value.tolist())
        return replace(display, text=display.region_text())

    def example(self, mask: Tensor, answers: int) -> Tensor:
        return torch.rand(mask.shape) * mask
