"""What OWL-ViT and SigLIP have in common: one tower for pictures and one for text."""

import json
import math
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor

from nmn_core import Hardware
from nmn_core.kit import Pretrained
from nmn_plugins.extractors.open.layers import Layers
from nmn_plugins.extractors.open.weights import Weights
from nmn_schemas import NmnError


class Towers(ABC):
    """`name` is a model on the hub, or a folder from `save_pretrained`. A weight is read when it is first needed."""

    role: str  # the setting that names it
    model_types: tuple[str, ...]
    defaults: dict[str, dict[str, Any]]  # by tower: what transformers assumes where config.json is silent

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.hardware = hardware
        remedy = f"Set open.{self.role} to the hub name or the folder of a {' or '.join(self.model_types)} model."
        self.pretrained = Pretrained(name, f"The {self.role}", remedy)
        self.model_type = self.pretrained.config.get("model_type", "")
        if self.model_type not in self.model_types:
            raise NmnError(f"The {self.role} {name!r} is a model of type {self.model_type!r}. {remedy}")

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.pretrained, self.hardware)

    @cached_property
    def vision(self) -> Layers:
        return self._tower("vision_config")

    @cached_property
    def text(self) -> Layers:
        return self._tower("text_config")

    def _tower(self, name: str) -> Layers:
        stated = self.pretrained.config.get(name, {})
        return Layers(self.weights, **{key: stated.get(key, default) for key, default in self.defaults[name].items()})

    @cached_property
    def tokenizer(self) -> Tokenizer:
        folder = self.pretrained.path
        with self.pretrained.loading():
            try:
                return self.read_tokenizer(folder)
            except Exception as error:  # The tokenizers library raises nothing narrower.
                raise NmnError(
                    f"its tokenizer cannot be read ({error}); save the model's processor into the same folder"
                ) from error

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        folder = self.pretrained.path
        with self.pretrained.loading():
            # Version 5 of transformers saves a whole processor's settings in one file.
            if (whole := folder / "processor_config.json").exists():
                return json.loads(whole.read_bytes())["image_processor"]
            return json.loads((folder / "preprocessor_config.json").read_bytes())

    @property
    def patch_embedding(self) -> Tensor:
        """(size, 3, patch side, patch side)"""
        return self.weights[f"{self.vision_name}.embeddings.patch_embedding.weight"]

    @property
    def position_embedding(self) -> Tensor:
        """(tokens, size): of the places in a picture, after that of any class token."""
        return self.weights[f"{self.vision_name}.embeddings.position_embedding.weight"]

    @property
    def patch_side(self) -> int:
        return self.patch_embedding.shape[2]

    @property
    def span(self) -> int:
        """The patches along a side of the square pictures that the model was trained on."""
        return math.isqrt(len(self.position_embedding))

    @property
    def side(self) -> int:
        """That side in pixels."""
        return self.span * self.patch_side

    def patches(self, picture: Image.Image) -> Tensor:
        """(rows, columns, a patch's values) on the device, scaled as the model was trained to see them."""
        device = self.hardware.device
        side = self.patch_side
        mean, spread = torch.tensor([self.preprocessing["image_mean"], self.preprocessing["image_std"]], device=device)
        pixels = (torch.from_numpy(np.array(picture)).to(device) / 255 - mean) / spread
        return pixels.to(self.hardware.dtype).unfold(0, side, side).unfold(1, side, side).flatten(2)

    def tokens(self, texts: list[str]) -> Tensor:
        """(texts, tokens), on the CPU."""
        return torch.tensor([encoding.ids for encoding in self.tokenizer.encode_batch(texts)])

    @property
    @abstractmethod
    def size(self) -> int:
        """Of a word's or a box's vector."""

    @property
    @abstractmethod
    def vision_name(self) -> str:
        """The picture tower's name in the checkpoint."""

    @abstractmethod
    def read_tokenizer(self, folder: Path) -> Tokenizer:
        """It pads and truncates as the text tower needs."""

    @abstractmethod
    def words(self, words: list[str]) -> Tensor:
        """(words, size) in float32."""
