from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Batch, Blueprint, DataSize, Inputs, Model, Result
from nmn_core.kit import QuestionEncoder, centred, with_coordinates
from nmn_plugins.models.film.resnet import ResNetFeatures
from nmn_schemas import RunConfig

ENOUGH_QUESTIONS = 264_000
MOST_PER_SCENE = 100


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class PixelFeatures(nn.Module):
    """From a picture to maps that are 16 times smaller."""

    def __init__(self, channels: int, overlap: bool) -> None:
        super().__init__()
        # (inputs, outputs, kernel, stride)
        overlapping = [(3, channels, 4, 2), *[(channels, channels, 4, 2)] * 3]
        tiling = [(3, 32, 4, 4), (32, 48, 2, 2), (48, channels, 2, 2)]
        self.layers = nn.Sequential(*(convolution(*layer) for layer in (overlapping if overlap else tiling)))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(centred(pixels))


class Block(nn.Module):
    """A FiLM-ed residual block."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.entry = nn.Conv2d(channels + 2, channels, 1)
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(channels, affine=False)
        # Each cell starts out seeing only itself, so the question first learns to pick out single objects.
        with torch.no_grad():
            self.convolution.weight.mul_(nn.functional.pad(torch.full((1, 1), 9.0), (1, 1, 1, 1)))

    def forward(self, maps: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        maps = self.entry(with_coordinates(maps)).relu()
        return maps + (gamma * self.norm(self.convolution(maps)) + beta).relu()


class Network(Model):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings = blueprint.settings
        channels = settings.channels
        self.picture_size = (settings.side, settings.side)
        self.question = QuestionEncoder(blueprint.vocabulary, nn.GRU, settings.word_size, settings.gru_size)
        # The update gate starts nearly shut, so that the last state still holds the question's first words.
        nn.init.constant_(self.question.recurrent.get_parameter("bias_hh_l0").chunk(3)[1].detach(), 2.0)
        self.generator = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(settings.gru_size, settings.blocks * 2 * channels)
        )
        self.perceive: nn.Module
        if settings.backbone:
            self.repeatable = False
            self.perceive = ResNetFeatures(settings.backbone, blueprint.config.precision)
            self.stem = convolution(self.perceive.channels + 2, channels, 3)
        else:
            self.perceive = PixelFeatures(channels, settings.overlap)
            self.stem = convolution(channels + 2, channels, 1)
        self.blocks = nn.ModuleList(Block(channels) for _ in range(settings.blocks))
        self.projection = convolution(channels + 2, settings.projection, 1)
        self.classifier = nn.Sequential(
            nn.Linear(settings.projection, settings.hidden),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.hidden, len(blueprint.vocabulary.answers)),
        )

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        """Having no modules, FiLM must learn the language too, which takes far more questions than pictures."""
        per_scene = min(MOST_PER_SCENE, max(0, ENOUGH_QUESTIONS - size.questions) // max(size.scenes, 1))
        if config.init:
            per_scene = 0  # Synthesized questions would drown the ones to fine-tune on.
        questions = size.questions + per_scene * size.scenes
        return {
            "synthesize": per_scene,
            "curriculum": not config.init,
            "replay": 0.5,
            "batch_size": 512 if questions > 200_000 else 64,
            "learning_rate": 3e-3,
            "weight_decay": 0.1,
            "clip": 5.0,
            "epochs": 24,
            "teacher_forcing": False,
            "multi_task": False,
        }

    def collate(self, inputs: Inputs) -> Callable[..., Batch]:
        if isinstance(self.perceive, ResNetFeatures):
            return self.perceive.collate(inputs)
        return inputs.batch

    def difficulty(self, inputs: Inputs) -> np.ndarray:
        """The question's length. The longer half is one level, so that the curriculum dwells on the shorter."""
        lengths = np.array([len(example.question.split()) for example in inputs.questions])
        return lengths.clip(max=np.median(lengths) + 1)

    def forward(self, batch: Batch) -> Result:
        assert batch.pixels is not None and batch.tokens is not None
        modulation = self.generator(self.question(batch.tokens)).view(len(batch.tokens), len(self.blocks), 2, -1, 1, 1)
        maps = self.stem(with_coordinates(self.perceive(batch.pixels)))
        for block, pair in zip(self.blocks, modulation.unbind(1), strict=True):
            change, beta = pair.unbind(1)
            maps = block(maps, 1 + change, beta)  # A gamma that starts near 0 would let no gradient through.
        return Result(self.classifier(self.projection(with_coordinates(maps)).amax(dim=(2, 3))))
