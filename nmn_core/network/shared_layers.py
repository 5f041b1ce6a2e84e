"""One gradient per layer and batch, however many modules call the layer.

Autograd would form and add a full-size gradient for every call. Here each call only notes its rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_Notes = dict[object, tuple[Tensor, Tensor]]  # per call, its input and its output's gradient


class _SharedLayer:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        device = weight.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        self.parameters = (weight, bias)  # held, since their ids are this layer's key
        self.weight, self.bias = weight.detach().to(dtype), None if bias is None else bias.detach().to(dtype)
        self.notes: _Notes = {}
        # Every call takes this empty tensor, so that its backward pass runs after all of theirs.
        self.link = _Gradient.apply(weight, bias, self.notes)


_layers: ContextVar[dict[tuple[int, int], _SharedLayer] | None] = ContextVar("layers", default=None)


@contextmanager
def sharing_layers() -> Iterator[None]:
    token = _layers.set({})
    try:
        yield
    finally:
        _layers.reset(token)


def shared_linear(states: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    layers = _layers.get()
    if layers is None or states.ndim != 2 or not (torch.is_grad_enabled() and weight.requires_grad):
        return _linear(states, weight, bias, relu)
    if (key := (id(weight), id(bias))) not in layers:
        layers[key] = _SharedLayer(weight, bias)
    layer = layers[key]
    return _Call.apply(states.to(layer.weight.dtype), layer.link, layer.weight, layer.bias, relu, layer.notes)


def _linear(states: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    product = functional.linear(states, weight, bias)
    return product.relu_() if relu else product


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, states: Tensor, link: Tensor, weight: Tensor, bias: Tensor | None, relu: bool, notes: _Notes
    ) -> Tensor:
        product = _linear(states, weight, bias, relu)
        ctx.save_for_backward(states, weight, product if relu else None)
        ctx.notes, ctx.key = notes, object()
        return product

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (states, weight, rectified), (gradient,) = ctx.saved_tensors, gradients
        if rectified is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, rectified, 0)
        ctx.notes[ctx.key] = (states, gradient)
        return gradient @ weight if ctx.needs_input_grad[0] else None, None, None, None, None, None


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, notes: _Notes) -> Tensor:
        ctx.notes = notes
        ctx.set_materialize_grads(False)
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        if not ctx.notes:
            return None, None, None
        states, gradient = (
            torch.cat(each) if len(each) > 1 else each[0] for each in zip(*ctx.notes.values(), strict=True)
        )
        ctx.notes.clear()
        return gradient.T @ states, gradient.sum(dim=0) if ctx.needs_input_grad[1] else None, None
