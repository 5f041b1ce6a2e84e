from typing import Any

from torch import Tensor, nn

from nmn_core import Batch, Blueprint, Model, Result
from nmn_core.model import DataSize
from nmn_core.raw_layers import QuestionEncoder, centred, with_coordinates
from nmn_plugins.models.film.resnet import ResNetFeatures
from nmn_schemas import RunConfig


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

    def forward(self, maps: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        maps = self.entry(with_coordinates(maps)).relu()
        return maps + (gamma * self.norm(self.convolution(maps)) + beta).relu()


class Network(Model):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings, channels = blueprint.settings, blueprint.settings.channels
        self.picture_size = (settings.side, settings.side)
        self.question = QuestionEncoder(blueprint.vocabulary, nn.GRU, settings.word_size, settings.gru_size)
        self.generator = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(settings.gru_size, settings.blocks * 2 * channels)
        )
        self.perceive: nn.Module
        if settings.backbone:
            self.perceive = ResNetFeatures(settings.backbone)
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
        return {"batch_size": 64, "learning_rate": 3e-3, "weight_decay": 0.1, "clip": 5.0, "epochs": 20}

    def forward(self, batch: Batch) -> Result:
        assert batch.pixels is not None and batch.tokens is not None
        modulation = self.generator(self.question(batch.tokens)).view(len(batch.tokens), len(self.blocks), 2, -1, 1, 1)
        maps = self.stem(with_coordinates(self.perceive(batch.pixels)))
        for block, pair in zip(self.blocks, modulation.unbind(1), strict=True):
            change, beta = pair.unbind(1)
            maps = block(maps, 1 + change, beta)  # A gamma that starts near 0 would let no gradient through.
        return Result(self.classifier(self.projection(with_coordinates(maps)).amax(dim=(2, 3))))
