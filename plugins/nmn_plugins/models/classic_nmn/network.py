from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from nmn_core import Batch, Blueprint, Call, DataSize, Group, Losses, Model, ModularModel, Parts, Result
from nmn_core.kit import QuestionEncoder, centred, with_coordinates
from nmn_plugins.models.classic_nmn import ClassicSettings
from nmn_plugins.models.classic_nmn.bodies import PictureCall
from nmn_plugins.models.classic_nmn.dependency import question_tree
from nmn_plugins.models.classic_nmn.layouts import is_layout, layout, program_layout
from nmn_schemas import Example, NmnError, RunConfig

CELL = 16
WORD_SIZE = 32


class LeNet(nn.Module):
    """Two rounds of convolution and pooling, and a layer that sums up each cell."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 16, 4, stride=2, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 3, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, channels - 2, 2, bias=False),
            nn.BatchNorm2d(channels - 2),
            nn.ReLU(inplace=True),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """(pictures, cells, channels). The last two channels say where the cell is."""
        grid = pixels.shape[2] // CELL
        cells = pixels.unfold(2, CELL, CELL).unfold(3, CELL, CELL).permute(0, 2, 3, 4, 5, 1).flatten(0, 2)
        maps = self.layers(centred(cells.permute(0, 3, 1, 2))).reshape(len(pixels), grid, grid, -1)
        return with_coordinates(maps.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)


class Network(ModularModel):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint, Parts(blueprint))
        settings = blueprint.settings
        vocabulary = blueprint.vocabulary
        self.picture_size = (CELL * settings.grid,) * 2
        self.lenet = LeNet(settings.channels)
        self.question = None
        if settings.lstm_size:
            self.question = nn.Sequential(
                QuestionEncoder(vocabulary, nn.LSTM, WORD_SIZE, settings.lstm_size),
                nn.Dropout(0.3),
                nn.Linear(settings.lstm_size, len(vocabulary.answers)),
            )

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        if size.questions < 15_000:
            # In small, noisy batches all of a word's ReLUs can die before it has learned anything.
            schedule = {"batch_size": 32, "epochs": 20, "weight_decay": 0.1, "classic-nmn.leak": 0.3}
        elif size.questions < 200_000:
            schedule = {"batch_size": 64, "epochs": 30, "weight_decay": 0.01}
        else:
            schedule = {"batch_size": 256, "epochs": 10, "weight_decay": 0.01}
        return schedule | {"learning_rate": 1e-2, "clip": 5.0, "teacher_forcing": False, "multi_task": False}

    @staticmethod
    def rewrite(example: Example, settings: ClassicSettings) -> Example:
        program = example.program
        if program and is_layout(program):
            return example
        try:
            if settings.layout == "dependency":
                tree = question_tree(example.question)
                program = layout(tree, measured=tree.word in ("is", "count"))
            elif program:
                program = program_layout(program)
        except NmnError as error:
            raise NmnError(f"The question {example.id!r} has no layout: {error}") from error
        return replace(example, program=program, objects={})

    def calls(self, batch: Batch) -> Callable[[Group], Call]:
        features = self.lenet(batch.pixels).float()
        return lambda group: PictureCall(batch, group, self.blueprint.modules[group.module], features)

    def forward(self, batch: Batch) -> Result:
        calls = self.calls(batch)
        # The modules are too small to gain from bfloat16.
        with torch.autocast(next(self.parameters()).device.type, enabled=False):
            trace = self.trace(batch, calls)
        modules = self.answer_logits(trace)
        # Adding logits multiplies the two distributions.
        return Result(modules + self.question(batch.tokens) if self.question else modules, trace, modules)

    @property
    def terms(self) -> dict[str, str]:
        return {"answer": "answer", "modules alone": "answer"}

    def loss(self, batch: Batch, result: Result) -> Losses:
        """The modules must also answer alone, or the question encoder would learn the answers by heart first."""
        both = (Model.loss(self, batch, each) for each in (result, Result(result.extras)))
        return Losses(*map(torch.cat, zip(*both, strict=True)))
