"""With x = r(W t) and y = r(W (V a)), as in the paper's Table 1. Each returns (calls, answers) logits."""

import torch
from torch import Tensor, nn

from nmn_core import POSITION_SIZE, Projection, Readout, RegionCall, RegionParts, positions
from nmn_core.kit import (
    OPTIONS,
    RELATION_SIZE,
    NearestNumber,
    Relation,
    Relative,
    YesOrNo,
    favour,
    focus,
    mean_box,
    position_layer,
)


def either(options: Tensor) -> Tensor:
    """One text vector that cannot tell which option came first."""
    return options.mean(dim=0)


class ChooseAttr(nn.Module):
    """S(W (x ⊙ y))"""

    about = "attribute"

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.visual = parts.topic("choose").text, parts.visual(self.about)
        self.answers = parts.answer_layer(self.about)
        self.topic = parts.topic(self.about) if parts.favour_options else None

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        options, y = call.text(*OPTIONS), self.visual(call.pool(attention))
        logits = self.answers(call, self.text(either(options)) * y)
        return logits if self.topic is None else favour(call, logits, self.topic.readout(self.topic.text(options) * y))


class ChooseName(ChooseAttr):
    """S(W (x ⊙ y))"""

    about = "name"


class QueryPos(nn.Module):
    """S(W (x ⊙ p)), where p projects the attended boxes"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text = parts.topic("position").text
        self.boxes = parts.shared("position_pooled", lambda: Projection(POSITION_SIZE, parts.width))
        self.answers = parts.answer_layer("position")

    def answer(self, call: RegionCall, text: Tensor, weights: Tensor, boxes: Tensor) -> Tensor:
        return self.answers(call, self.text(text) * self.boxes((weights[:, :, None] * boxes).sum(dim=1)))

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        return self.answer(call, call.text("axis"), focus(attention), positions(call.boxes))


class ChoosePos(QueryPos):
    """S(W (x ⊙ p))"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__(parts)
        self.place = position_layer(parts) if parts.favour_options else None

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        options, weights, boxes = call.text(*OPTIONS), focus(attention), positions(call.boxes)
        logits = self.answer(call, either(options), weights, boxes)
        if self.place is None:
            return logits
        return favour(call, logits, (weights * self.place(options, boxes)).sum(dim=-1))


class ChooseRel(nn.Module):
    """S(W (x ⊙ g)), where g projects the first box relative to the second"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.boxes = parts.topic("position").text, Projection(RELATION_SIZE, parts.width)
        self.answers = parts.answer_layer("position")
        self.relation = Relation(parts, as_subject=True) if parts.favour_options else None
        self.relative = Relative()

    def forward(self, call: RegionCall, subject: Tensor, anchor: Tensor) -> Tensor:
        options, weights, anchor_box = call.text(*OPTIONS), focus(subject), mean_box(call.boxes, anchor)
        geometry = self.relative((weights[:, :, None] * call.boxes).sum(dim=1), anchor_box)
        logits = self.answers(call, self.text(either(options)) * self.boxes(geometry))
        if self.relation is None:
            return logits
        related = self.relation(call, options, self.relation.pair(call, options, anchor), anchor_box)
        return favour(call, logits, (weights * related).sum(dim=-1))


class Compare(nn.Module):
    """Each input scores w·(x ⊙ (y + p)); the names' vectors, mixed by those scores, give the answer"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.names = parts.topic("choose").text, parts.topic("name").text
        self.visual, self.boxes = parts.visual("attribute"), Projection(POSITION_SIZE, parts.width)
        self.readout = Readout(parts.width)
        self.answers = parts.answer_layer("name")
        self.favours = parts.favour_options

    def forward(self, call: RegionCall, *attentions: Tensor) -> Tensor:
        x = self.text(call.text("comparative"))
        y = torch.stack([self.visual(call.pool(each)) for each in attentions])
        p = self.boxes(positions(torch.stack([mean_box(call.boxes, each) for each in attentions])))
        scores = self.readout(x * (y + p))
        mixed = (scores.softmax(dim=0)[:, :, None] * self.names(call.text(*OPTIONS))).sum(dim=0)
        logits = self.answers(call, mixed)
        return favour(call, logits, scores - scores.mean(dim=0)) if self.favours else logits


class Common(nn.Module):
    """S(W |y₁ − y₂|)"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.visual, self.answers = parts.visual("same"), parts.answer_layer("attribute")

    def forward(self, call: RegionCall, first: Tensor, second: Tensor) -> Tensor:
        return self.answers(call, (self.visual(call.pool(first)) - self.visual(call.pool(second))).abs())


class QueryName(nn.Module):
    """S(W y)"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.visual, self.answers = parts.visual("name"), parts.answer_layer("name", topic="name")

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        return self.answers(call, self.visual(call.pool(attention)))


class QueryAttr(nn.Module):
    """S(W (x ⊙ (y + 1))), so that the type alone narrows the answers"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.visual = parts.topic("type").text, parts.visual("attribute")
        self.answers = parts.answer_layer("attribute", topic="attribute")

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        x, y = self.text(call.text("type")), self.visual(call.pool(attention))
        return self.answers(call, x * (y + 1), y)


Count = NearestNumber
AnswerLogic = YesOrNo
