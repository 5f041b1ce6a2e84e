"""The layers of the paper's Table 1, as the bodies of the `nmn` model share them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core.base.hardware import to_device
from nmn_core.network.batch import Batch, RegionBatch
from nmn_core.network.blueprint import Blueprint
from nmn_core.network.modular import Call, Parts
from nmn_core.network.products import in_float32, linear
from nmn_core.network.region_matrix import RegionMatrix, Rows
from nmn_core.network.schedule import Group
from nmn_schemas import ModuleSpec

Value = TypeVar("Value")


class Projection(nn.Linear):
    """r(W ·), for text vectors, regions and pooled regions."""

    def __init__(self, size: int, width: int, dropout: float = 0.0) -> None:
        super().__init__(size, width)
        self.dropout = dropout

    def forward(self, input: Tensor) -> Tensor:
        hidden = linear(input, self.weight, self.bias, relu=True)
        return functional.dropout(hidden, self.dropout) if self.training and self.dropout else hidden


class Readout(nn.Module):
    """w·h + b: from a product of projections to one logit."""

    def __init__(self, width: int, bias: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width).sign() * 2 * width**-0.5)
        self.bias = nn.Parameter(torch.tensor(bias))

    def forward(self, hidden: Tensor) -> Tensor:
        rows = hidden.reshape(-1, len(self.weight)).to(self.weight.dtype)
        with in_float32(rows):
            return torch.addmv(self.bias.expand(len(rows)), rows, self.weight).view(hidden.shape[:-1])

    def regions(self, call: "RegionCall", hidden: Tensor) -> Tensor:
        """w·(h ⊙ Yᵢ) + b for every region i, without forming the products."""
        return call.score(hidden * self.weight.to(hidden.dtype)) + self.bias


class Topic(nn.Module):
    """The text projection and the readout that the modules of one topic, such as attributes, share."""

    def __init__(self, text_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.text = Projection(text_size, width, dropout)
        self.readout = Readout(width)


class AnswerLayer(nn.Module):
    """W h + b over the answers. With a topic, W also holds that topic's vector for each answer's words."""

    def __init__(self, parts: "RegionParts", name: str, topic: Topic | None) -> None:
        super().__init__()
        self.free = parts.shared(f"{name}_answers", lambda: nn.Linear(parts.width, len(parts.answers), bias=False))
        self.bias = nn.Parameter(torch.zeros(len(parts.answers)))
        self.topic = topic

    def forward(self, call: "RegionCall", hidden: Tensor, pooled: Tensor | None = None) -> Tensor:
        """The tied part reads `pooled` where that is given, so that it scores a word as Select or a filter does."""
        if (topic := self.topic) is None:
            return linear(hidden, self.free.weight, self.bias)

        def tied_weights() -> Tensor:
            words = topic.text(call.context.answer_words)
            tied = words * topic.readout.weight.to(words.dtype)
            return tied + self.free.weight.to(words.dtype) if pooled is None else tied

        logits = linear(hidden if pooled is None else pooled, call.once(self, tied_weights), self.bias)
        return logits if pooled is None else logits + linear(hidden, self.free.weight)


class RegionParts(Parts):
    """`tied` and `favour_options` are additions to the paper's model."""

    def __init__(self, blueprint: Blueprint, width: int, dropout: float, tied: bool, favour_options: bool) -> None:
        super().__init__(blueprint)
        self.width, self.dropout, self.tied, self.favour_options = width, dropout, tied, favour_options
        self.text_size = blueprint.text_size
        self.regions = self.shared("regions", lambda: Projection(blueprint.region_size, width))

    def topic(self, name: str) -> Topic:
        return self.shared(f"{name}_topic", lambda: Topic(self.text_size, self.width, self.dropout))

    def visual(self, name: str) -> Projection:
        """The projection of pooled regions, y = r(W (V a)). Tied, it is the one that projects each region."""
        if self.tied:
            return self.regions
        return self.shared(f"{name}_visual", lambda: Projection(self.blueprint.region_size, self.width))

    def answer_layer(self, name: str, topic: str | None = None) -> AnswerLayer:
        return AnswerLayer(self, name, self.topic(topic) if topic and self.tied else None)


class RegionContext:
    """What all steps of a batch share."""

    def __init__(self, regions: RegionBatch, layer: Projection, arguments: Tensor, answer_words: Tensor) -> None:
        self.features = RegionMatrix(regions.stored, None, regions.repeats)  # V
        self.projected = RegionMatrix(regions.stored, layer, regions.repeats)  # Y
        self.arguments, self.answer_words = arguments, answer_words
        self.computed: dict[Any, Any] = {}
        self._regions = regions.mask.shape[1]

    def pool(self, attention: Tensor, rows: Rows) -> Tensor:
        return self.features.pool(rows, attention / attention.sum(dim=1, keepdim=True).clamp(min=1))

    def regions_of(self, questions: np.ndarray) -> Tensor:
        """A copy of Y for these questions of the batch."""
        index = to_device(torch.from_numpy(questions), self.arguments.device)
        return self.projected.copy(Rows(index, questions, self._regions))


class RegionCall(Call):
    """What a body of the `nmn` model sees."""

    def __init__(self, batch: Batch, group: Group, spec: ModuleSpec, context: RegionContext) -> None:
        super().__init__(batch, group, spec)
        self.context, self._group = context, group

    @cached_property
    def rows(self) -> Rows:
        assert self.batch.regions
        return Rows(self.questions, self._group.questions, self.batch.regions.mask.shape[1])

    def text(self, *slots: str) -> Tensor:
        """t: (calls, text size), or for several slots (slots, calls, text size)."""
        return functional.embedding(self.argument(*slots), self.context.arguments)

    def pool(self, attention: Tensor) -> Tensor:
        """V a, divided by max(Σa, 1): (calls, region size). An empty attention gives zeros."""
        return self.context.pool(attention, self.rows)

    def score(self, vectors: Tensor) -> Tensor:
        """Each Yᵢ = r(W Vᵢ) dotted with its call's vector: (..., calls, width) to (..., calls, regions)."""
        rows = self.rows.repeated(vectors.shape[:-2].numel())
        return self.context.projected.score(rows, vectors.flatten(0, -2)).float().view(*vectors.shape[:-1], -1)

    def regions(self) -> Tensor:
        """A copy of Y for each call: (calls, regions, width). `pool` and `score` are much faster where they suffice."""
        return self.context.projected.copy(self.rows)

    def once(self, key: Any, compute: Callable[[], Value]) -> Value:
        """A value that does not depend on the calls, computed once per batch."""
        if key not in self.context.computed:
            self.context.computed[key] = compute()
        return self.context.computed[key]
