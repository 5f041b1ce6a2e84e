"""A frozen ResNet's features in place of learned ones."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Batch, Hardware, Inputs, code_stamp
from nmn_core.kit import Backbone
from nmn_schemas import NmnError


class ResNetFeatures(nn.Module):
    """A run stores only a fingerprint of the ResNet, and refuses another under the same name."""

    fingerprint: Tensor

    def __init__(self, name: str, precision: str) -> None:
        super().__init__()
        self._backbone = Backbone(name, Hardware("cpu", precision))
        self.precision = precision
        self.channels = self._backbone.channels
        self._checked = False
        self.register_buffer("fingerprint", torch.tensor(int(self._backbone.fingerprint, 16)))

    @property
    def backbone(self) -> Backbone:
        """It is no submodule, so it does not follow the model to its device unasked."""
        name = self._backbone.name
        device = self.fingerprint.device
        if not self._checked and int(self.fingerprint) != int(self._backbone.fingerprint, 16):
            raise NmnError(
                f"The backbone {name!r} has other weights than this run was trained with. "
                "Put the original back, or train again."
            )
        self._checked = True
        if self._backbone.hardware.device != device:
            self._backbone = Backbone(name, Hardware(str(device), self.precision))
        return self._backbone

    def forward(self, pixels: Tensor) -> Tensor:
        """`pixels` are bytes, or the maps that `collate` put in their place."""
        return self.backbone.grids(pixels).bfloat16().float() if pixels.dtype == torch.uint8 else pixels

    def collate(self, inputs: Inputs) -> Callable[[np.ndarray], Batch]:
        """Caches each picture's maps, which every question about it would otherwise compute again in every epoch."""
        backbone = self.backbone
        hardware = backbone.hardware
        key = [backbone.fingerprint, code_stamp(Backbone), hardware.precision, hardware.device.type]
        return inputs.with_maps(key, backbone.grids)
