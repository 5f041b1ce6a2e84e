"""Products with a batch's (questions, regions, size) matrices V and Y = r(W V) that never copy them.

Autograd would make a full-size gradient of Y for every product. Here each product only notes its two small factors.
At the end the gradient of W is formed from those, a few questions at a time, so that it stays in the processor's cache.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core.base.hardware import to_device
from nmn_core.network.batch import Repeats
from nmn_core.network.products import frozen_linear, weight_gradient
from nmn_schemas import NmnError

ROWS_IN_CACHE = 4096


class _ProductNote(NamedTuple):
    """What one call of `pool` or `score` adds to Y's gradient: each weight times its call's vector."""

    questions: np.ndarray
    weights: Tensor  # (calls, regions)
    vectors: Tensor  # (calls, size)


class _CopyNote(NamedTuple):
    """What one call of `copy` adds to Y's gradient."""

    questions: Tensor
    gradient: Tensor  # (calls, regions, size)


_Notes = list[_ProductNote | _CopyNote]


def _noted(notes: _Notes, note: _ProductNote | _CopyNote) -> Tensor:
    """Returns the link's gradient. Autograd adds those up, and so counts the notes of this backward pass."""
    if torch.is_grad_enabled():
        raise NmnError("The regions' projection has first-order gradients only. Leave out `create_graph=True`.")
    notes.append(note)
    return torch.ones(())


class Rows:
    """The questions that some calls belong to."""

    def __init__(self, index: Tensor, host: np.ndarray, regions: int) -> None:
        self.index, self.host, self.regions = index, host, regions
        self._of_images: Rows | None = None

    def among(self, repeats: Repeats | None) -> "Rows":
        """The same calls, as rows of a matrix that holds each image once."""
        if repeats is None:
            return self
        self._of_images = self._of_images or Rows(repeats.places[self.index], repeats.host[self.host], self.regions)
        return self._of_images

    def repeated(self, times: int) -> "Rows":
        return self if times == 1 else Rows(self.index.repeat(times), np.tile(self.host, times), self.regions)

    @cached_property
    def cells(self) -> Tensor:
        """(calls, regions) rows of the flattened matrix."""
        return torch.arange(self.regions, device=self.index.device).add(self.index[:, None], alpha=self.regions)

    @cached_property
    def bags(self) -> tuple[Tensor, Tensor]:
        """Where each call's cells start, and each cell's call, as embedding_bag's kernels take them."""
        calls = np.arange(len(self.host))
        return torch.from_numpy(calls * self.regions), torch.from_numpy(calls.repeat(self.regions))


class RegionMatrix:
    def __init__(self, features: Tensor, layer: nn.Linear | None = None, repeats: Repeats | None = None) -> None:
        """V, which is frozen, or with a layer Y. With `repeats`, `features` has a row per image."""
        self._notes: _Notes = []
        self._link, self._repeats = None, repeats
        if layer is not None:
            projected = frozen_linear(features, layer.weight, layer.bias, relu=True)
            # Every product takes this tensor, so that its backward pass runs after all of theirs.
            self._link = _Gradient.apply(layer.weight, layer.bias, features, projected, self._notes)
            features = projected
        self.values = features.flatten(0, 1)

    def pool(self, rows: Rows, weights: Tensor) -> Tensor:
        """(calls, regions) weights to (calls, size) weighted sums of regions."""
        return self._product(rows, weights, pooling=True)

    def score(self, rows: Rows, vectors: Tensor) -> Tensor:
        """(calls, size) vectors to (calls, regions) dot products."""
        return self._product(rows, vectors, pooling=False)

    def copy(self, rows: Rows) -> Tensor:
        return _Copy.apply(self._link, self.values, rows.among(self._repeats), self._notes)

    def _product(self, rows: Rows, factor: Tensor, pooling: bool) -> Tensor:
        factor = factor.to(self.values.dtype)
        return _Product.apply(factor, self._link, self.values, rows.among(self._repeats), self._notes, pooling)


def _multiply(values: Tensor, rows: Rows, factor: Tensor, pooling: bool) -> Tensor:
    cells = rows.cells
    if values.device.type != "cpu":
        # An accelerator gathers faster than it starts the kernels below.
        gathered = functional.embedding(cells, values)
        return torch.bmm(factor[:, None], gathered if pooling else gathered.mT)[:, 0]
    if pooling:
        return functional.embedding_bag(
            cells.flatten(), values, rows.bags[0], mode="sum", per_sample_weights=factor.flatten()
        )
    # The gradient kernel of embedding_bag is a dot product with gathered rows, without the gather.
    dots = torch.ops.aten._embedding_bag_per_sample_weights_backward(
        factor.contiguous(), values, cells.flatten(), *rows.bags, 0
    )
    return dots.view(cells.shape)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, factor: Tensor, link: Tensor | None, values: Tensor, rows: Rows, notes: _Notes, pooling: bool
    ) -> Tensor:
        ctx.save_for_backward(factor, values)
        ctx.rest = (rows, notes, pooling)
        # Detached, since autograd would let no body change a view in place.
        return _multiply(values, rows, factor, pooling).detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (factor, values), (rows, notes, pooling), (gradient,) = ctx.saved_tensors, ctx.rest, gradients
        note = _ProductNote(rows.host, factor, gradient) if pooling else _ProductNote(rows.host, gradient, factor)
        link = _noted(notes, note) if ctx.needs_input_grad[1] else None
        own = _multiply(values, rows, gradient, not pooling) if ctx.needs_input_grad[0] else None
        return own, link, None, None, None, None


class _Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, link: Tensor | None, values: Tensor, rows: Rows, notes: _Notes) -> Tensor:
        ctx.rest = (rows, notes)
        return functional.embedding(rows.cells, values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, notes = ctx.rest
        return _noted(notes, _CopyNote(rows.index, gradients[0])), None, None, None


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor, features: Tensor, projected: Tensor, notes: _Notes) -> Tensor:
        ctx.save_for_backward(features, projected)
        ctx.notes = notes
        return torch.zeros(())

    @staticmethod
    def backward(ctx: Any, *counts: Tensor) -> tuple[Tensor | None, ...]:
        features, projected = ctx.saved_tensors
        # Earlier notes are of a pass that asked only for other gradients.
        notes = ctx.notes[len(ctx.notes) - int(counts[0]) :]
        ctx.notes.clear()
        products = [each for each in notes if isinstance(each, _ProductNote)]
        count, regions, width = projected.shape
        weight = features.new_zeros((width, features.shape[2]), dtype=torch.float32)
        bias = weight.new_zeros(width)

        def add(gradient: Tensor, questions: slice | Tensor) -> None:
            # This is ReLU's backward pass, in place.
            torch.ops.aten.threshold_backward.grad_input(gradient, projected[questions], 0, grad_input=gradient)
            flat = gradient.flatten(0, 1)
            weight.add_(weight_gradient(flat, features[questions].flatten(0, 1).to(flat.dtype)))
            bias.add_(flat.sum(dim=0))

        if products:
            left, right = _side_by_side(products, count)
            at_once = max(1, ROWS_IN_CACHE // regions) if projected.device.type == "cpu" else count
            for first in range(0, count, at_once):
                part = slice(first, first + at_once)
                add(torch.bmm(left[part].mT, right[part]), part)
        for questions, gradient in (each for each in notes if isinstance(each, _CopyNote)):
            add(gradient.clone(), questions)
        return weight, bias, None, None, None


def _side_by_side(products: list[_ProductNote], count: int) -> list[Tensor]:
    """Weights as (questions, products, regions) and vectors as (questions, products, size), padded with zeros."""
    hosts, weights, vectors = zip(*products, strict=True)
    questions = np.concatenate(hosts)
    order = np.argsort(questions, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(questions[order], questions[order])
    most = int(turns.max()) + 1
    places = to_device(torch.from_numpy(questions * most + turns), weights[0].device)
    return [
        joined.new_zeros(count * most, joined.shape[1]).index_copy_(0, places, joined).view(count, most, -1)
        for joined in (torch.cat(weights), torch.cat(vectors))
    ]
