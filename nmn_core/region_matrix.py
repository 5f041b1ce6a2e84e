"""Products with a batch's (questions, regions, size) matrix that never copy it.

Autograd would make a full-size gradient of the matrix for every product. Here each product only notes its two small
factors, and one `bmm` forms the whole gradient at the end.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


@dataclass
class _Factors:
    """The parts of the matrix's gradient."""

    products: list[tuple[np.ndarray, Tensor, Tensor]] = field(default_factory=list)  # questions, weights, vectors
    copies: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # questions, (calls, regions, size)


class Rows:
    """The questions that some calls belong to."""

    def __init__(self, index: Tensor, host: np.ndarray, regions: int) -> None:
        self.index, self.host, self.regions = index, host, regions

    @cached_property
    def cells(self) -> Tensor:
        """(calls, regions) rows of the flattened matrix."""
        return torch.arange(self.regions, device=self.index.device).add(self.index[:, None], alpha=self.regions)


class RegionMatrix:
    def __init__(self, matrix: Tensor) -> None:
        self.values = matrix.detach().flatten(0, 1)
        self._factors = _Factors()
        # Every product takes this empty tensor, so that its backward pass runs after all of theirs.
        self._link = _Gradient.apply(matrix, self._factors) if matrix.requires_grad else None

    def pool(self, rows: Rows, weights: Tensor) -> Tensor:
        """(calls, regions) weights to (calls, size) weighted sums of regions."""
        return _Product.apply(weights.to(self.values.dtype), self._link, self.values, rows, self._factors, True)

    def score(self, rows: Rows, vectors: Tensor) -> Tensor:
        """(calls, size) vectors to (calls, regions) dot products."""
        return _Product.apply(vectors.to(self.values.dtype), self._link, self.values, rows, self._factors, False)

    def copy(self, rows: Rows) -> Tensor:
        return _Copy.apply(self._link, self.values, rows, self._factors)


def _multiply(values: Tensor, rows: Rows, factor: Tensor, pooling: bool) -> Tensor:
    cells = rows.cells
    if pooling:
        return functional.embedding_bag(cells, values, mode="sum", per_sample_weights=factor.contiguous())
    if values.device.type != "cpu":
        return (values[cells] @ factor[:, :, None])[:, :, 0]
    # The gradient kernel of embedding_bag is a dot product with gathered rows, without the gather.
    calls = torch.arange(len(cells))
    dots = torch.ops.aten._embedding_bag_per_sample_weights_backward(
        factor.contiguous(), values, cells.flatten(), calls * rows.regions, calls.repeat_interleave(rows.regions), 0
    )
    return dots.view(cells.shape)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, factor: Tensor, link: Tensor | None, values: Tensor, rows: Rows, factors: _Factors, pooling: bool
    ) -> Tensor:
        ctx.save_for_backward(factor, values)
        ctx.rest = (rows, factors, pooling)
        return _multiply(values, rows, factor, pooling)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (factor, values), (rows, factors, pooling), (gradient,) = ctx.saved_tensors, ctx.rest, gradients
        if ctx.needs_input_grad[1]:
            factors.products.append((rows.host, factor, gradient) if pooling else (rows.host, gradient, factor))
        own = _multiply(values, rows, gradient, not pooling) if ctx.needs_input_grad[0] else None
        return own, None, None, None, None, None


class _Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, link: Tensor | None, values: Tensor, rows: Rows, factors: _Factors) -> Tensor:
        ctx.rest = (rows, factors)
        return functional.embedding(rows.cells, values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, ...]:
        rows, factors = ctx.rest
        factors.copies.append((rows.index, gradients[0]))
        return None, None, None, None


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, factors: _Factors) -> Tensor:
        ctx.factors, ctx.shape = factors, matrix.shape
        ctx.set_materialize_grads(False)
        return matrix.new_empty(0)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, None]:
        products, copies = ctx.factors.products, ctx.factors.copies
        ctx.factors.products, ctx.factors.copies = [], []
        total = _sum_of_outer_products(products, ctx.shape[0]) if products else None
        for questions, gradient in copies:
            total = (gradient.new_zeros(ctx.shape) if total is None else total).index_add_(0, questions, gradient)
        return total, None


def _sum_of_outer_products(products: list[tuple[np.ndarray, Tensor, Tensor]], count: int) -> Tensor:
    hosts, weights, vectors = zip(*products, strict=True)
    questions = np.concatenate(hosts)
    # Number each question's products from 0, to lay them side by side.
    order = np.argsort(questions, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(questions[order], questions[order])
    most = int(turns.max()) + 1
    places = torch.from_numpy(questions * most + turns).to(weights[0].device, non_blocking=True)
    left, right = (
        joined.new_zeros(count * most, joined.shape[1]).index_copy_(0, places, joined).view(count, most, -1)
        for joined in (torch.cat(weights), torch.cat(vectors))
    )
    return left.mT @ right
