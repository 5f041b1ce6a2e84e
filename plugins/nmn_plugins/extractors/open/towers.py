"""What OWL-ViT and SigLIP have in common: one tower for pictures and one for text."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nmn_core import Hardware
from nmn_core.kit import Pretrained, quiet_transformers, with_frozen_linears
from nmn_schemas import NmnError


class Towers(ABC):
    """`name` is a model on the hub, or a folder from `save_pretrained`. Its weights are read when first needed."""

    role: str  # the setting that names it
    architectures: dict[str, str]  # the class in transformers, by the model's type
    tokenizer_class = "AutoTokenizer"

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.hardware = hardware
        remedy = f"Set open.{self.role} to the hub name or the folder of a {' or '.join(self.architectures)} model."
        self.pretrained = Pretrained(name, f"The {self.role}", remedy)
        self.model_type = self.pretrained.config.get("model_type", "")
        if self.model_type not in self.architectures:
            raise NmnError(f"The {self.role} {name!r} is a model of type {self.model_type!r}. {remedy}")

    @cached_property
    def model(self) -> Any:
        return with_frozen_linears(self.pretrained.load(self.architectures[self.model_type], self.hardware))

    @cached_property
    def tokenizer(self) -> Any:
        folder = self.pretrained.path
        with self.pretrained.loading():
            kind = getattr(quiet_transformers(), self.tokenizer_class)
            tokenizer = kind.from_pretrained(folder, trust_remote_code=False)
            # Without its files, transformers makes a tokenizer to which every word is unknown.
            if tokenizer.vocab_size <= len(tokenizer.all_special_tokens):
                raise NmnError("it has no tokenizer; save the model's processor into the same folder")
        return tokenizer

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        folder = self.pretrained.path
        with self.pretrained.loading():
            # Version 5 of transformers saves a whole processor's settings in one file.
            if (whole := folder / "processor_config.json").exists():
                return json.loads(whole.read_bytes())["image_processor"]
            return json.loads((folder / "preprocessor_config.json").read_bytes())

    def pixels(self, picture: Image.Image, width: int, height: int) -> Tensor:
        """(3, height, width), as the model was trained to see them."""
        levels = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC), np.float32) / 255
        pixels = (levels - self.preprocessing["image_mean"]) / self.preprocessing["image_std"]
        return torch.from_numpy(pixels).permute(2, 0, 1).to(self.hardware.device, self.hardware.dtype)

    @abstractmethod
    def words(self, words: list[str]) -> Tensor:
        """(words, size) in float32, on the CPU."""
