"""Work that the bodies of one wave share.

Their inputs are parts of one stack. When a body applies a row-wise function to its part, the function runs on the whole
stack, and the other bodies find their results waiting. So its operations are dispatched once per wave.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from nmn_core.network.backward_notes import may_be_recomputed
from nmn_core.network.region_matrix import Rows


class Stack:
    def __init__(self, whole: Tensor, sizes: list[int], rows: Rows) -> None:
        self.sizes, self.rows = sizes, rows
        self.parts: tuple[Tensor, ...] = _Split.apply(whole, sizes) if len(sizes) > 1 else (whole,)
        self.untaken = dict(enumerate(self.parts))
        self.derived: dict[Hashable, Stack] = {}
        known = _parts.get()
        if known is not None and len(sizes) > 1 and not whole.is_inference():
            known.update({id(part): (self, place) for place, part in enumerate(self.parts)})


class _Split(torch.autograd.Function):
    """Into copies, since a body may change its own in place. Parts that nobody uses cost no operation."""

    @staticmethod
    def forward(ctx: Any, whole: Tensor, sizes: list[int]) -> tuple[Tensor, ...]:
        ctx.sizes = sizes
        ctx.set_materialize_grads(False)
        return tuple(torch.ops.aten.split_with_sizes_copy(whole, sizes))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, None]:
        if not (arrived := [each for each in gradients if each is not None]):
            return None, None
        if len(arrived) < len(gradients):
            zeros = arrived[0].new_zeros(max(ctx.sizes), *arrived[0].shape[1:])
            arrived = [zeros[:size] if each is None else each for each, size in zip(gradients, ctx.sizes, strict=True)]
        return torch.cat(arrived), None


_parts: ContextVar[dict[int, tuple[Stack, int]] | None] = ContextVar("parts", default=None)


@contextmanager
def sharing_stacks() -> Iterator[None]:
    token = _parts.set({})
    try:
        yield
    finally:
        _parts.reset(token)


def from_stack(key: Hashable, compute: Callable[[Tensor, Rows], Tensor], part: Tensor) -> Tensor | None:
    """This part's rows of `compute` on its whole stack. None if it is no such part, has been changed, or asks again."""
    found = (_parts.get() or {}).get(id(part))
    if found is None or part._version or may_be_recomputed():
        return None
    stack, place = found
    key = (key, torch.is_grad_enabled(), torch.is_autocast_enabled(part.device.type))
    if key not in stack.derived:
        # From the parts, so that hooks and gradients see each part's share of the work.
        stack.derived[key] = Stack(compute(torch.cat(stack.parts), stack.rows), stack.sizes, stack.rows)
    return stack.derived[key].untaken.pop(place, None)


def row_wise(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Marks a function that treats each row alone and draws nothing at random, so that bodies may share one call."""

    @wraps(function)
    def shared(values: Tensor) -> Tensor:
        result = from_stack(function, lambda whole, _: function(whole), values)
        return function(values) if result is None else result

    return shared
