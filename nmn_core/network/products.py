"""Matrix products, in the forms that a CPU is fastest at."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from nmn_core.base.hardware import onednn_has_bfloat16
from nmn_core.network.shared_layers import linear

Network = TypeVar("Network", bound=nn.Module)
WORTH_A_KERNEL = 1 << 15  # weights in a layer. oneDNN takes longer to set up a smaller one's product than it saves.


def in_float32(tensor: Tensor) -> torch.autocast:
    """A context in which products on this tensor's device keep their precision."""
    return torch.autocast(tensor.device.type, enabled=False)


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
