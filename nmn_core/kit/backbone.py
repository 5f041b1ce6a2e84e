"""A frozen, pretrained ResNet up to its third stage: grids for whole pictures, and features for boxes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from nmn_core.base.hardware import Hardware
from nmn_core.data.regions import Regions
from nmn_core.features.pretrained import Pretrained
from nmn_schemas import NmnError

RESNET_STAGES = 3  # The last stage keeps what an object is, and forgets its colour and material.
CROP_SIDE = 96
WHOLE_SIDE = 160
CROPS_AT_ONCE = 64
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone:
    """`name` is a ResNet on the hub, or a folder from `save_pretrained`. Its weights load when first used."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.name, self.hardware = name, hardware
        self.pretrained = Pretrained(name, "The backbone", "Give the name of a ResNet on the model hub, or its folder.")

    @property
    def fingerprint(self) -> str:
        return self.pretrained.require("resnet").fingerprint

    @property
    def extractor(self) -> str:
        """Names the features of `regions`. Whoever finds the boxes adds how."""
        return f"resnet {self.fingerprint} stage {RESNET_STAGES}, crop {CROP_SIDE} + image {WHOLE_SIDE}"

    @property
    def channels(self) -> int:
        return int(self._model.config.hidden_sizes[RESNET_STAGES - 1])

    @cached_property
    def _model(self) -> Any:
        model = self.pretrained.load("ResNetModel", self.hardware)
        with self.pretrained.loading():
            if len(model.encoder.stages) < RESNET_STAGES:
                raise NmnError(f"it has fewer than {RESNET_STAGES} stages")
        return model.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def grids(self, pixels: Tensor) -> Tensor:
        """(pictures, 3, height, width) RGB bytes to (pictures, channels, height / 16, width / 16), on the device."""
        device, model = self.hardware.device, self._model
        mean, spread = torch.tensor([IMAGENET_MEAN, IMAGENET_SPREAD], device=device)[:, :, None, None]
        scaled = (pixels.to(device) / 255 - mean) / spread
        layers = nn.Sequential(model.embedder, *model.encoder.stages[:RESNET_STAGES])
        return layers(scaled.to(self.hardware.dtype, memory_format=torch.channels_last))

    def regions(self, picture: Image.Image, boxes: np.ndarray) -> Regions:
        """Per box (left, top, right, bottom, in pixels): the features of its crop, then those of the whole picture."""
        boxes = np.asarray(boxes, np.float32).reshape(-1, 4)
        whole = self._pooled([picture.resize((WHOLE_SIDE, WHOLE_SIDE), Image.Resampling.BILINEAR)])
        crops = [_crop(picture, box) for box in boxes]
        parts = [self._pooled(crops[first : first + CROPS_AT_ONCE]) for first in range(0, len(crops), CROPS_AT_ONCE)]
        own = np.concatenate([whole[:0], *parts])
        return Regions(picture.width, picture.height, boxes, np.hstack([own, whole.repeat(len(own), axis=0)]))

    def _pooled(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        pixels = torch.from_numpy(np.stack([np.asarray(each) for each in pictures])).permute(0, 3, 1, 2)
        return self.grids(pixels).mean(dim=(2, 3), dtype=torch.float32).cpu().numpy()


def _crop(picture: Image.Image, box: np.ndarray) -> Image.Image:
    """The part of the box that is in the picture, at least a pixel wide."""
    size = np.array(picture.size)
    near = box[:2].clip(0, size - 1)
    (left, top), (right, bottom) = near.tolist(), box[2:].clip(near + 1, size).tolist()
    return picture.resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BILINEAR, (left, top, right, bottom))
