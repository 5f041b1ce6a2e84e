"""A new value type, with modules that make it and use it."""

import numpy as np
import torch
from torch import nn

from nmn_core import Display, ValueType, hookimpl
from nmn_schemas import ModuleSpec, Settings, ValueTypeSpec

nmn_interface = 1


class Amount(ValueType):
    def activate(self, logits, mask):
        return logits

    def target(self, truth, possible, alignment):
        return np.array([truth])

    def loss(self, logits, target):
        return nn.functional.smooth_l1_loss(logits, target[:, 0].nan_to_num(0), reduction="none")

    def score(self, value, target):
        return value.round() == target[:, 0], ~target[:, 0].isnan()

    def show(self, value, answers):
        return Display(f"about {value:.1f}")

    def example(self, mask, answers):
        return 4 * torch.rand(len(mask))


class SizeSettings(Settings):
    start: float = 1.0


class Size(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.start = parts.settings.start
        self.scale = nn.Parameter(torch.tensor(self.start))

    def forward(self, call, attention):
        return self.scale * attention.sum(dim=1)


class More(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.line = nn.Linear(1, 1)

    def forward(self, call, first, second):
        return self.line((first - second)[:, None])[:, 0]


@hookimpl
def nmn_register(register):
    register(
        ValueTypeSpec(name="amount", handler=Amount, truth=int),
        ModuleSpec(
            name="HowMany",
            inputs=["attention"],
            output="amount",
            phrase="the number of {0}",
            symbolic=lambda scene, objects: len(objects),
            neural=Size,
            settings=SizeSettings,
        ),
        ModuleSpec(
            name="Exceeds",
            inputs=["amount", "amount"],
            output="boolean",
            phrase="does {0} exceed {1}",
            symbolic=lambda scene, first, second: first > second,
            neural=More,
        ),
    )
