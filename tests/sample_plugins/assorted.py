"""A matcher, a model, a parser, and a module that can stand in for Exist."""

import torch
from pydantic import Field
from torch import nn

from nmn_core import Matcher, Model, Parser, Result, hookimpl, logit
from nmn_schemas import MatcherSpec, ModelSpec, ModuleSpec, ParserSpec, Settings, parse_program

nmn_interface = 1


class LooseSettings(Settings):
    floor: float = Field(0.3, ge=0, le=1)


class Loose(Matcher):
    def match(self, iou):
        return iou >= self.settings.floor

    def activate(self, logits, mask):
        return logits.sigmoid() * mask

    def logits(self, memberships):
        return logit(memberships)

    def loss(self, logits, target, scored):
        return ((logits.sigmoid() - target).square() * scored).sum(dim=1) / scored.sum(dim=1).clamp(min=1)


class BagOfWords(Model):
    def __init__(self, blueprint):
        super().__init__(blueprint)
        vocabulary = blueprint.vocabulary
        self.words = nn.EmbeddingBag(len(vocabulary.tokens) + 2, len(vocabulary.answers), padding_idx=0)

    def forward(self, batch):
        return Result(self.words(batch.tokens))


class Counting(Parser):
    """Counts whatever the question's last word names."""

    def __init__(self, blueprint):
        super().__init__(blueprint)
        self.unused = nn.Parameter(torch.ones(()))

    def loss(self, examples):
        return self.unused.square()

    def generate(self, questions):
        return [parse_program(f"Count(Select[{question.rstrip('?').split()[-1]}])") for question in questions]


class Total(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.threshold = nn.Parameter(torch.tensor(0.5))

    def forward(self, call, attention):
        return 4 * (attention.sum(dim=1) - self.threshold)


@hookimpl
def nmn_register(register):
    register(
        MatcherSpec(name="loose", matcher=Loose, settings=LooseSettings),
        ModelSpec(name="bag-of-words", network=BagOfWords, reads={"tokens"}),
        ParserSpec(name="counting", parser=Counting),
        ModuleSpec(name="ExistByTotal", inputs=["attention"], output="boolean", neural=Total),
    )
