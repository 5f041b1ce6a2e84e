"""A frozen ResNet's features in place of learned ones."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Batch
from nmn_core.arrays import Arrays
from nmn_core.encoding.backbone import Backbone
from nmn_core.encoding.block_cache import Block, fill_blocks
from nmn_core.encoding.feature_store import from_bits, to_bits
from nmn_core.encoding.inputs import Inputs
from nmn_core.hardware import Hardware
from nmn_schemas import NmnError

PICTURES_PER_BLOCK = 32


class ResNetFeatures(nn.Module):
    """A run stores only a fingerprint of the ResNet, and refuses another under the same name."""

    fingerprint: Tensor

    def __init__(self, name: str, precision: str) -> None:
        super().__init__()
        self._backbone, self.precision = Backbone(name, Hardware("cpu", precision)), precision
        self.channels, self._checked = self._backbone.channels, False
        self.register_buffer("fingerprint", torch.tensor(int(self._backbone.fingerprint, 16)))

    @property
    def backbone(self) -> Backbone:
        """It is no submodule, so it does not follow the model to its device unasked."""
        name, device = self._backbone.name, self.fingerprint.device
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
        backbone, images = self.backbone, inputs.questions.images
        _, asking = np.unique(inputs.questions.image, return_index=True)

        def compute(first: int, last: int) -> Block:
            pixels = inputs.batch(asking[first:last]).pixels
            assert pixels is not None
            return {"maps": (first, to_bits(backbone.grids(pixels).permute(0, 2, 3, 1)))}

        size, hardware = inputs.senses.picture_size, backbone.hardware
        key = [inputs.imagery.picture_key, images, size, backbone.fingerprint, hardware.precision, hardware.device.type]
        layout = {"maps": ((len(images), *compute(0, 1)["maps"][1].shape[1:]), np.int16)}
        return partial(_with_maps, inputs, fill_blocks("maps", key, layout, len(images), PICTURES_PER_BLOCK, compute))


def _with_maps(inputs: Inputs, stored: Arrays, rows: np.ndarray) -> Batch:
    batch = inputs.batch(rows)
    batch.pixels = from_bits(stored["maps"][inputs.questions.image[rows]]).permute(0, 3, 1, 2)
    return batch
