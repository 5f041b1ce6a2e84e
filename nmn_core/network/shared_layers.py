"""One gradient per layer and batch, however many modules call the layer.

Autograd would form and add a full-size gradient for every call. Here each call only notes its rows.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from nmn_core.network.backward_notes import Notes, may_be_recomputed

WIDE = 768  # Narrower layers come with small batches, which have few shapes.
MOST_SPARE = 32
_Notes = Notes[tuple[Tensor, Tensor]]  # per call, its input and its output's gradient


class _SharedLayer:
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self.parameters = (weight, bias)  # held, since their ids are this layer's key
        self.notes: _Notes = Notes()
        # Every call takes this copy, so that its backward pass runs after all of theirs.
        self.weight = _Gradient.apply(weight, bias, dtype, self.notes)
        self.bias = None if bias is None else bias.detach().to(dtype)


_layers: ContextVar[dict[tuple[int, int, torch.dtype], _SharedLayer] | None] = ContextVar("layers", default=None)


@contextmanager
def sharing_layers() -> Iterator[None]:
    token = _layers.set({})
    try:
        yield
    finally:
        _layers.reset(token)


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    device, layers = weight.device.type, _layers.get()
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    rows = (states if states.ndim == 2 else states.reshape(-1, states.shape[-1])).to(dtype)
    if layers is not None and torch.is_grad_enabled() and weight.requires_grad and not may_be_recomputed():
        if (key := (id(weight), id(bias), dtype)) not in layers:
            layers[key] = _SharedLayer(weight, bias, dtype)
        layer = layers[key]
        product = _Call.apply(rows, layer.weight, layer.bias, relu, layer.notes)
    else:
        product = functional.linear(_joined([rows], weight), weight, bias)
        product = (product.relu_() if relu else product)[: len(rows)]
    return product if states.ndim == 2 else product.view(*states.shape[:-1], len(weight))


def _joined(parts: Sequence[Tensor], weight: Tensor) -> Tensor:
    """With zeros up to a round number of rows: in bfloat16, oneDNN compiles a kernel for each, and keeps too few."""
    first, rows = parts[0], sum(part.shape[0] for part in parts)
    compiled = first.dtype == torch.bfloat16 and first.is_cpu and min(weight.shape) >= WIDE
    if compiled and (spare := -rows % (8 if rows < 128 else MOST_SPARE)):
        parts = [*parts, _zeros(first.shape[1])[:spare]]
    return torch.cat(list(parts)) if len(parts) > 1 else first


@cache
def _zeros(size: int) -> Tensor:
    return torch.zeros(MOST_SPARE, size, dtype=torch.bfloat16)


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None, relu: bool, notes: _Notes) -> Tensor:
        rows = _joined([states], weight)
        if relu and bias is not None and rows.device.type in ("cpu", "cuda"):
            product = torch._addmm_activation(bias, rows, weight.T)
        else:
            product = functional.linear(rows, weight, bias)
            product = product.relu_() if relu else product
        # Detached, since autograd would let no body change a view in place.
        product = product if rows is states else product[: len(states)].detach()
        ctx.save_for_backward(states, weight, product if relu else None)
        ctx.notes = notes
        return product

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (states, weight, rectified), (gradient,) = ctx.saved_tensors, gradients
        if rectified is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, rectified, 0)
        ctx.notes.add((states, gradient))
        own = (_joined([gradient], weight) @ weight)[: len(states)] if ctx.needs_input_grad[0] else None
        return own, None, None, None, None


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, notes: _Notes) -> Tensor:
        ctx.notes, ctx.weight = notes, weight.detach()
        ctx.set_materialize_grads(False)
        return weight.detach().to(dtype)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        if not (notes := ctx.notes.take()):
            return None, None, None, None
        states, gradient = (_joined(each, ctx.weight) for each in zip(*notes, strict=True))
        bias = gradient.sum(dim=0, dtype=ctx.weight.dtype) if ctx.needs_input_grad[1] else None
        return gradient.T @ states, bias, None, None
