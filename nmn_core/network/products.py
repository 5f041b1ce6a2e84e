"""Matrix products, in the forms that a CPU is fastest at."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core.base.hardware import onednn_has_bfloat16

Network = TypeVar("Network", bound=nn.Module)
WIDE = 768  # Narrower layers come with small batches, which have few shapes.
WORTH_A_KERNEL = 1 << 15  # weights in a layer. oneDNN takes longer to set up a smaller one's product than it saves.


def in_float32(tensor: Tensor) -> torch.autocast:
    """A context in which products on this tensor's device keep their precision."""
    return torch.autocast(tensor.device.type, enabled=False)


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """In bfloat16, oneDNN compiles a kernel for each number of rows, so wide layers get a round number of them."""
    rows = states.reshape(-1, states.shape[-1])
    count = len(rows)
    in_bfloat16 = rows.is_cpu and (rows.dtype == torch.bfloat16 or torch.is_autocast_enabled("cpu"))
    if in_bfloat16 and min(weight.shape) >= WIDE:
        rows = functional.pad(rows, (0, 0, 0, -count % (8 if count < 128 else 32)))
    product = functional.linear(rows, weight, bias)
    return (product.relu_() if relu else product)[:count].view(*states.shape[:-1], len(weight))


def row_wise(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Marks a function that treats each row alone. The executor runs it as it is."""
    return function


def frozen_linear(states: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """On a CPU this calls oneDNN, which fuses the bias and the ReLU. In float32, torch's MKL is half as fast on AMD."""
    weight, bias = weight.detach().to(states.dtype), None if bias is None else bias.detach().to(states.dtype)
    if states.device.type == "cpu" and weight.numel() >= WORTH_A_KERNEL and _has_onednn(states.dtype):
        return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "relu" if relu else "none", [], "")
    return linear(states, weight, bias, relu)


def weight_gradient(gradient: Tensor, states: Tensor) -> Tensor:
    """A layer's, from its (rows, width) output gradient and its (rows, size) input. In bfloat16, torch calls oneDNN."""
    if gradient.dtype == torch.float32 and gradient.shape[1] * states.shape[1] >= WORTH_A_KERNEL:
        return frozen_linear(gradient.T, states.T, None)
    return gradient.T @ states


def _has_onednn(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or dtype == torch.bfloat16 and onednn_has_bfloat16()


class _FrozenLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, states: Tensor) -> Tensor:
        return frozen_linear(states, self.weight, self.bias)


def with_frozen_linears(model: Network) -> Network:
    """The frozen model, with its linear layers on the faster product."""
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear:
            model.set_submodule(name, _FrozenLinear(layer))
    return model
