"""A pretrained DETR, which finds the boxes in a picture."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from nmn_core import Hardware
from nmn_core.kit import IMAGENET_MEAN, IMAGENET_SPREAD, Pretrained, distinct_boxes, quiet_transformers
from nmn_schemas import NmnError, normal_word

SHORT_SIDE, LONG_SIDE, LEAST_SIDE = 480, 800, 32  # DETR was trained on short sides from 480 up.
DUPLICATE = 0.7  # the overlap above which the less certain of two boxes is dropped
SURE = 0.5  # the confidence below which a box gets no label
TIMM_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


class Detections(NamedTuple):
    boxes: np.ndarray  # (boxes, 4): left, top, right, bottom, in pixels; the most certain first
    states: np.ndarray  # (boxes, size): the decoder's vector for each
    names: list[str]  # "" where it is unsure


class Detector:
    """`name` is a DETR on the hub, or a folder from `save_pretrained`."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.pretrained = Pretrained(name, "The detector", "Give the name of a DETR on the model hub, or its folder.")
        self.hardware = hardware

    @cached_property
    def _model(self) -> Any:
        config = self.pretrained.config
        with self.pretrained.loading():
            options = _without_timm(config)
        model = self.pretrained.load("DetrForObjectDetection", self.hardware, **options)
        return model.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def detect(self, picture: Image.Image, most: int) -> Detections:
        """Uncertain boxes are kept too, since questions ask about more things than the detector has names for."""
        scale = min(SHORT_SIDE / min(picture.size), LONG_SIDE / max(picture.size))
        width, height = (max(round(side * scale), LEAST_SIDE) for side in picture.size)
        levels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)) / 255
        pixels = torch.from_numpy((levels - IMAGENET_MEAN) / IMAGENET_SPREAD)[None].permute(0, 3, 1, 2)
        found = self._model(pixel_values=pixels.to(self.hardware.device, self.hardware.dtype))
        scores, classes = found.logits[0].float().softmax(dim=1)[:, :-1].cpu().max(dim=1)  # The last is "no object".
        centres, sides = np.hsplit(found.pred_boxes[0].float().cpu().numpy(), 2)
        corners = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1)
        kept = distinct_boxes(corners, scores.numpy(), DUPLICATE, most)
        labels = self._model.config.id2label
        return Detections(
            corners[kept] * np.tile(picture.size, 2),
            found.last_hidden_state[0, kept].float().cpu().numpy(),
            [normal_word(labels[int(classes[index])]) if scores[index] >= SURE else "" for index in kept],
        )


def _without_timm(stored: dict[str, Any]) -> dict[str, Any]:
    """The published weights name timm's ResNet. That of transformers is the same network under other names."""
    transformers = quiet_transformers()
    backbone = stored.get("backbone_config") or {"model_type": "timm_backbone", "backbone": stored.get("backbone")}
    if stored.get("model_type") != "detr" or backbone["model_type"] != "timm_backbone":
        return {}
    if backbone["backbone"] not in TIMM_DEPTHS or stored.get("dilation"):
        raise NmnError("its backbone is not a plain ResNet-50 or ResNet-101")
    resnet = transformers.ResNetConfig(depths=TIMM_DEPTHS[backbone["backbone"]], out_features=["stage4"])
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    for layer in range(3):
        parts |= {f"conv{layer + 1}": f"layer.{layer}.convolution", f"bn{layer + 1}": f"layer.{layer}.normalization"}
    renamed = {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
    } | {
        rf"layer{stage + 1}\.(\d+)\.{theirs}\.": rf"encoder.stages.{stage}.layers.\1.{ours}."
        for stage in range(4)
        for theirs, ours in parts.items()
    }
    changes = {"backbone_config": resnet, "backbone": None, "use_timm_backbone": False}
    return {"config": transformers.DetrConfig(**stored | changes), "key_mapping": renamed}
