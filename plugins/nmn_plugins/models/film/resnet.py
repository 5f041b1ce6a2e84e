"""A frozen ResNet's features in place of learned ones."""

import torch
from torch import Tensor, nn

from nmn_core.encoding.backbone import Backbone
from nmn_core.hardware import Hardware
from nmn_schemas import NmnError


class ResNetFeatures(nn.Module):
    """A run stores only a fingerprint of the ResNet, and refuses another under the same name."""

    fingerprint: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.backbone = Backbone(name, Hardware("cpu", "float32"))
        self.channels = self.backbone.channels
        self.register_buffer("fingerprint", torch.tensor(int(self.backbone.fingerprint, 16)))
        self._ready_for: tuple[torch.device, str] | None = None

    def forward(self, pixels: Tensor) -> Tensor:
        precision = "bfloat16" if torch.is_autocast_enabled(pixels.device.type) else "float32"
        if self._ready_for != (pixels.device, precision):
            if int(self.fingerprint) != int(self.backbone.fingerprint, 16):
                raise NmnError(
                    f"The backbone {self.backbone.name!r} has other weights than this run was trained with. "
                    "Put the original back, or train again."
                )
            self.backbone = Backbone(self.backbone.name, Hardware(str(pixels.device), precision))
            self._ready_for = (pixels.device, precision)
        return self.backbone.grids(pixels)
