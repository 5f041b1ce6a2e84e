"""Matrix products that need no gradient."""

import torch
from torch import Tensor
from torch.nn import functional


def frozen_linear(states: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """On a CPU this calls oneDNN, which fuses the bias and the ReLU. In float32, torch's MKL is half as fast on AMD."""
    weight, bias = weight.detach().to(states.dtype), None if bias is None else bias.detach().to(states.dtype)
    if states.device.type == "cpu" and _has_onednn(states.dtype):
        return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "relu" if relu else "none", [], "")
    product = functional.linear(states, weight, bias)
    return product.relu_() if relu else product


def _has_onednn(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
