"""The five modules. `Attend[red]` and `Attend[circle]` are one call of one body, with a row of weights each."""

from math import sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core import Batch, Call, Group, Parts, logit
from nmn_core.kit import EPSILON
from nmn_schemas import ModuleSpec

# Heat lies in [0, 1], so the weights that read it must grow large. Scaling them lets Adam's small steps get there.
GAIN = 4.0
OFFSET_CHANNELS = 4


class PictureCall(Call):
    """A call that can look at its questions' pictures."""

    def __init__(self, batch: Batch, group: Group, spec: ModuleSpec, features: Tensor) -> None:
        super().__init__(batch, group, spec)
        self._features = features

    @property
    def features(self) -> Tensor:
        """(calls, cells, channels)"""
        return self._features.index_select(0, self.questions)


class WordLayer(nn.Module):
    """A linear layer for each word. A word that training never saw has zero weights, and so ignores its input."""

    def __init__(
        self,
        parts: Parts,
        inputs: int,
        outputs: int,
        mean: float | Tensor = 0,
        spread: float | None = None,
        bias: float = 0,
    ) -> None:
        super().__init__()
        words = 1 + len(parts.blueprint.vocabulary.words)
        spread = 1 / sqrt(inputs) if spread is None else spread
        self.weight = nn.Parameter(mean + spread * torch.randn(words, inputs, outputs))
        self.bias = nn.Parameter(torch.full((words, 1, outputs), float(bias)))
        nn.init.zeros_(self.weight[0])

    def forward(self, call: Call, values: Tensor) -> Tensor:
        """(calls, places, inputs) to (calls, places, outputs)"""
        rows = call.word("word") + 1
        return torch.baddbmm(self.bias.index_select(0, rows), values, self.weight.index_select(0, rows))


def surroundings(heat: Tensor) -> Tensor:
    """(calls, cells, offsets): the whole map as seen from each cell, and zero beyond its edge."""
    calls, grid, _ = heat.shape
    padded = functional.pad(heat, (grid - 1,) * 4)
    return padded.unfold(1, 2 * grid - 1, 1).unfold(2, 2 * grid - 1, 1).reshape(calls, grid**2, -1)


class Attend(nn.Module):
    """A 1 × 1 convolution of the picture's features with the word's vector."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        settings = parts.blueprint.settings
        self.grid = settings.grid
        self.layer = WordLayer(parts, settings.channels, 1, spread=0.02, bias=-1)

    def forward(self, call: PictureCall) -> Tensor:
        return self.layer(call, call.features).view(-1, self.grid, self.grid)


class ReAttend(nn.Module):
    """Two layers with a ReLU between. Unless `dense`, all cells weigh their surroundings alike."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        settings = parts.blueprint.settings
        self.dense = settings.dense
        self.leak = settings.leak
        cells = settings.grid**2
        if self.dense:
            self.first = WordLayer(parts, cells, settings.hidden, bias=0.1)
            self.second = WordLayer(parts, settings.hidden, cells, spread=0.05, bias=-0.25)
        else:
            self.first = WordLayer(parts, (2 * settings.grid - 1) ** 2, OFFSET_CHANNELS, 0.02, 0.02, bias=0.1)
            self.second = WordLayer(parts, OFFSET_CHANNELS, 1, 1 / OFFSET_CHANNELS, 0.05, bias=-0.5)

    def forward(self, call: Call, heat: Tensor) -> Tensor:
        seen = heat.flatten(1)[:, None] if self.dense else surroundings(heat)
        hidden = functional.leaky_relu(self.first(call, GAIN * seen), self.leak)
        return GAIN * self.second(call, hidden).view_as(heat)


class Combine(nn.Module):
    """A 1 × 1 convolution of the two stacked maps. In logarithms of heat and cold, `and` and `or` are sums."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        # Every word starts out rising with both inputs, so that heat comes to mean presence and not absence.
        self.layer = WordLayer(parts, 4, 1, mean=torch.tensor([[1], [1], [-0.25], [-0.25]]), spread=0)

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Tensor:
        stack = torch.stack([first, second, 1 - first, 1 - second], dim=3).flatten(1, 2)
        return self.layer(call, (stack + EPSILON).log()).view_as(first)


class Classify(nn.Module):
    """The mean of the picture's features under the heat, through the word's layer, to the answers."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        settings = parts.blueprint.settings
        self.layer = WordLayer(parts, settings.channels, settings.hidden)
        self.answers = nn.Linear(settings.hidden, len(parts.answers))

    def forward(self, call: PictureCall, heat: Tensor) -> Tensor:
        weights = functional.normalize(heat.flatten(1), p=1, eps=EPSILON)
        return self.answers(self.layer(call, weights[:, None] @ call.features).relu()[:, 0])


class Measure(nn.Module):
    """Two layers with a ReLU between, and a direct path from the odds that any cell is hot to "yes".

    That path settles which way round heat is read. Without it, training can stall on maps that mean absence.
    """

    yes: Tensor

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        settings = parts.blueprint.settings
        self.dense = settings.dense
        self.layer = WordLayer(parts, settings.grid**2 if self.dense else 2, settings.hidden)
        self.answers = nn.Linear(settings.hidden, len(parts.answers))
        nn.init.zeros_(self.answers.weight)
        self.direct = WordLayer(parts, 1, 1, mean=1, spread=0)
        self.register_buffer("yes", torch.tensor([float(answer == "yes") for answer in parts.answers]))

    def forward(self, call: Call, heat: Tensor) -> Tensor:
        cells = heat.flatten(1)[:, None]  # (calls, 1, cells)
        seen = cells if self.dense else torch.stack([cells.amax(dim=2), cells.sum(dim=2) / GAIN], dim=2)
        anywhere = self.direct(call, logit(cells).logsumexp(dim=2, keepdim=True))
        return (self.answers(self.layer(call, seen).relu()) + anywhere * self.yes)[:, 0]
