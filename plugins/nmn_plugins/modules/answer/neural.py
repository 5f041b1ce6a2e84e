"""With x = r(W t) and y = r(W (V a)), as in the paper's Table 1. Each returns (calls, answers) logits."""

import torch
from torch import Tensor, nn

from nmn_core import POSITION_SIZE, Projection, Readout, RegionCall, RegionParts, positions
from nmn_core.kit import EPSILON
from nmn_plugins.modules.counting import SoftCount, answer_numbers, missing_number
from nmn_plugins.modules.geometry import RELATION_SIZE, Relation, focus, mean_box, position_layer, relative

OPTIONS = ("first", "second")
NEVER = -30.0
FAVOUR = 12.0


def favour(call: RegionCall, logits: Tensor, scores: list[Tensor]) -> Tensor:
    """Lifts each option's answer above the others, and adds its own score."""
    options = torch.stack([call.option(slot) for slot in OPTIONS], dim=1)
    return logits.float().scatter_add(
        1, options.clamp(min=0), (FAVOUR + torch.stack(scores, dim=1).float()) * (options >= 0)
    )


def both_options(call: RegionCall) -> Tensor:
    """One text vector that cannot tell which option came first."""
    return (call.text("first") + call.text("second")) / 2


class ChooseAttr(nn.Module):
    """S(W (x ⊙ y))"""

    about = "attribute"

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.visual = parts.topic("choose").text, parts.visual(self.about)
        self.answers = parts.answer_layer(self.about)
        self.topic = parts.topic(self.about) if parts.favour_options else None

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        y = self.visual(call.pool(attention))
        logits = self.answers(call, self.text(both_options(call)) * y)
        if self.topic is None:
            return logits
        return favour(call, logits, [self.topic.readout(self.topic.text(call.text(slot)) * y) for slot in OPTIONS])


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

    def answer(self, call: RegionCall, text: Tensor, attention: Tensor) -> Tensor:
        pooled = (focus(attention)[:, :, None] * positions(call.boxes)).sum(dim=1)
        return self.answers(call, self.text(text) * self.boxes(pooled))

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        return self.answer(call, call.text("axis"), attention)


class ChoosePos(QueryPos):
    """S(W (x ⊙ p))"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__(parts)
        self.place = position_layer(parts) if parts.favour_options else None

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        logits = self.answer(call, both_options(call), attention)
        if self.place is None:
            return logits
        weights, boxes = focus(attention), positions(call.boxes)
        return favour(call, logits, [(weights * self.place(call.text(slot), boxes)).sum(dim=1) for slot in OPTIONS])


class ChooseRel(nn.Module):
    """S(W (x ⊙ g)), where g projects the first box relative to the second"""

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.text, self.boxes = parts.topic("position").text, Projection(RELATION_SIZE, parts.width)
        self.answers = parts.answer_layer("position")
        self.relation = Relation(parts, as_subject=True) if parts.favour_options else None

    def forward(self, call: RegionCall, subject: Tensor, anchor: Tensor) -> Tensor:
        geometry = relative(mean_box(call.boxes, subject), mean_box(call.boxes, anchor))
        logits = self.answers(call, self.text(both_options(call)) * self.boxes(geometry))
        if self.relation is None:
            return logits
        y = self.relation.visual(call.pool(anchor))
        return favour(
            call, logits, [(focus(subject) * self.relation(call, slot, anchor, y)).sum(dim=1) for slot in OPTIONS]
        )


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
        objects = [
            self.visual(call.pool(each)) + self.boxes(positions(mean_box(call.boxes, each))) for each in attentions
        ]
        lead = self.readout(x * objects[0]) - self.readout(x * objects[1])
        first, second = (self.names(call.text(slot)) for slot in OPTIONS)
        logits = self.answers(call, lead.sigmoid()[:, None] * first + (-lead).sigmoid()[:, None] * second)
        return favour(call, logits, [lead / 2, -lead / 2]) if self.favours else logits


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


class Count(nn.Module):
    """n = Σᵢ aᵢ / max(1, Σⱼ aⱼ oᵢⱼ), where oᵢⱼ says that boxes i and j show one object; the nearest number wins"""

    numbers: Tensor

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.register_buffer("numbers", answer_numbers(parts.answers), persistent=False)
        self.count = SoftCount()
        self.log_sharpness = nn.Parameter(torch.tensor(0.0))

    def number(self, boxes: Tensor, attention: Tensor) -> Tensor:
        """n: (calls,)"""
        return self.count(boxes, attention)

    def forward(self, call: RegionCall, attention: Tensor) -> Tensor:
        gap = (self.number(call.boxes, attention)[:, None] - self.numbers).abs()
        distance = torch.where(gap < 1, gap.square() / 2, gap - 0.5)
        logits = -4 * self.log_sharpness.exp() * distance
        highest = logits.masked_fill(self.numbers < 0, -1e4).amax(dim=1, keepdim=True)
        return torch.where(self.numbers >= 0, logits - highest, NEVER)

    def decline(self, boxes: Tensor, attention: Tensor) -> str | None:
        return missing_number(round(self.number(boxes, attention).item()), self.numbers)


class AnswerLogic(nn.Module):
    """b for yes, and 1 − b for no"""

    places: Tensor

    def __init__(self, parts: RegionParts) -> None:
        super().__init__()
        self.size = len(parts.answers)
        self.register_buffer(
            "places", torch.tensor([parts.answers.index(word) for word in ("no", "yes")]), persistent=False
        )

    def forward(self, call: RegionCall, truth: Tensor) -> Tensor:
        both = (torch.stack([1 - truth, truth], dim=1) + EPSILON).log()
        return both.new_full((len(truth), self.size), NEVER).index_copy_(1, self.places, both)
