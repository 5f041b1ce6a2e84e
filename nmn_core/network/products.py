"""Matrix products, in the forms that a CPU is fastest at."""

import torch
from torch import Tensor
from torch.nn import functional

WIDE = 768  # Narrower layers come with small batches, which have few shapes.


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """oneDNN compiles a kernel for each number of rows, and keeps too few for large batches, so rows are rounded up."""
    rows = len(states)
    compiled = states.device.type == "cpu" and torch.is_autocast_enabled("cpu")
    spare = -rows % (8 if rows < 128 else 32) if compiled and states.ndim == 2 and min(weight.shape) >= WIDE else 0
    product = functional.linear(functional.pad(states, (0, 0, 0, spare)) if spare else states, weight, bias)
    product = product.relu_() if relu else product
    return product[:rows] if spare else product


def frozen_linear(states: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """On a CPU this calls oneDNN, which fuses the bias and the ReLU. In float32, torch's MKL is half as fast on AMD."""
    weight, bias = weight.detach().to(states.dtype), None if bias is None else bias.detach().to(states.dtype)
    if states.device.type == "cpu" and _has_onednn(states.dtype):
        return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "relu" if relu else "none", [], "")
    return linear(states, weight, bias, relu)


def _has_onednn(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
