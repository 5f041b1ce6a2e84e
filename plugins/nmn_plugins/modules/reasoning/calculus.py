"""Neural bodies without weights. They read only boxes and their inputs, and so suit any model of regions.

Below, a is an attention, and m is the same with one region for each object.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core import Call, Exact, FixedBody, Parts, logit
from nmn_core.kit import EPSILON, NEVER, Maximum, box_overlaps, none_of, probability, unique
from nmn_plugins.modules.reasoning import measures
from nmn_plugins.modules.reasoning.measures import INSIDE, STRAIGHT, Margin
from nmn_plugins.modules.reasoning.values import certain, counted, outcomes

SAME_OBJECT = 0.4  # the overlap from which two boxes show one object
SHARPNESS = 20  # of every judgement of boxes, whose edges a detector places only roughly
MOST_ENDS = 8  # the surest objects of each input, which alone Between tries


def exists(attention: Tensor) -> Tensor:
    return 1 - none_of(attention, dim=1)


def counts(attention: Tensor) -> Tensor:
    """(calls, regions + 1): the distribution of the number of members, each region being one independently."""
    distribution = attention.new_ones(len(attention), 1)
    for member in attention[:, :, None].unbind(dim=1):
        distribution = torch.lerp(functional.pad(distribution, (0, 1)), functional.pad(distribution, (1, 0)), member)
    return distribution


def same_object(boxes: Tensor) -> Tensor:
    """(calls, regions, regions)"""
    return box_overlaps(boxes) > SAME_OBJECT


def is_outdone(attention: Tensor) -> Tensor:
    """(calls, regions, regions): the second region is surer than the first, or as sure and listed before it."""
    own, others = attention[:, :, None], attention[:, None]
    return (own < others) | (own == others).tril(-1)


def _corners(boxes: Tensor) -> tuple[Tensor, ...]:
    return boxes.unbind(dim=-1)


def _pairs(boxes: Tensor) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The corners of two boxes, from which a measure makes (calls, regions, regions)."""
    return _corners(boxes[:, :, None]), _corners(boxes[:, None])


def _above(measure: Tensor, bar: Tensor | float) -> Tensor:
    return (SHARPNESS * (measure - bar)).sigmoid()


def _on_any_box(boxes: Tensor, attention: Tensor) -> Tensor:
    """Each region takes the membership of its object's surest box."""
    return (same_object(boxes) * attention[:, None]).amax(dim=2)


def _degrees(call: Call, slot: str) -> Tensor:
    """(calls, regions): how strongly the slot's word applies to each box."""
    every = torch.stack(measures.degrees(_corners(call.boxes), torch.log), dim=2)
    return every.take_along_dim(call.choice(slot)[:, None, None], dim=2)[:, :, 0]


class SurestBoxes(nn.Module):
    """From a to m: an object keeps only its surest box."""

    def forward(self, boxes: Tensor, attention: Tensor) -> Tensor:
        return attention * ~(same_object(boxes) & is_outdone(attention)).any(dim=2)


class OfObjects(nn.Module):
    """The base of bodies that tell objects apart. A model may put a layer of its own in `members`."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.members: nn.Module = SurestBoxes()

    def without(self, boxes: Tensor, attention: Tensor, others: Tensor) -> Tensor:
        return attention * (1 - _on_any_box(boxes, others.maximum(self.members(boxes, others))))


class Number(FixedBody):
    """The number, with probability 1"""

    def forward(self, call: Call) -> Exact:
        return Exact(certain(call.number("value")))


class Quantity(OfObjects):
    """P(n), where each object is a member with probability mᵢ"""

    def forward(self, call: Call, attention: Tensor) -> Exact:
        return Exact(counted(counts(self.members(call.boxes, attention))))


class MoreThan(FixedBody):
    """P(n₁ > n₂)"""

    margin: Margin = staticmethod(measures.more)

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        (numbers, shares), (other_numbers, other_shares) = outcomes(first), outcomes(second)
        held = measures.holds(self.margin, numbers[:, :, None], other_numbers[:, None])
        return probability((shares[:, :, None] * other_shares[:, None] * held).sum(dim=(1, 2)))


class LessThan(MoreThan):
    """P(n₁ < n₂)"""

    margin = staticmethod(measures.less)


class AtLeast(MoreThan):
    """P(n₁ ≥ n₂)"""

    margin = staticmethod(measures.no_less)


class AtMost(MoreThan):
    """P(n₁ ≤ n₂)"""

    margin = staticmethod(measures.no_more)


class Equal(MoreThan):
    """P(n₁ = n₂)"""

    margin = staticmethod(measures.as_many)


class Not(FixedBody):
    """1 − b"""

    def forward(self, call: Call, truth: Tensor) -> Exact:
        return Exact(1 - truth)


class All(OfObjects):
    """P(m₁ has a member, and none that a₂ lacks)"""

    def forward(self, call: Call, attention: Tensor, others: Tensor) -> Exact:
        members = self.members(call.boxes, attention)
        # The second input is often a filter of the first, whose doubt must not count twice.
        included = (_on_any_box(call.boxes, others) / (attention + EPSILON)).clamp(max=1)
        return probability(none_of(members * (1 - included), dim=1) - none_of(members, dim=1))


class Exceeds(OfObjects):
    """P(the box of m₁ beats that of m₂), which tends to ½ as either becomes empty"""

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        first, second = self.members(call.boxes, first), self.members(call.boxes, second)
        degrees = _degrees(call, "comparative")
        leads = _above(degrees[:, :, None], degrees[:, None]) - 0.5
        lead = (unique(first)[:, :, None] * unique(second)[:, None] * leads).sum(dim=(1, 2))
        return probability(0.5 + lead * exists(first) * exists(second))


class Except(OfObjects):
    """a₁ (1 − a₂)"""

    def forward(self, call: Call, attention: Tensor, others: Tensor) -> Exact:
        return Exact(self.without(call.boxes, attention, others))


class Ranking(OfObjects):
    """The base of bodies that choose one object by a measure."""

    def is_chosen(self, call: Call, ahead: Tensor) -> Tensor:
        """(calls, regions), from the probability that each other region is a member and ahead of it."""
        return none_of(ahead, dim=2)

    def choose(self, call: Call, attention: Tensor, measure: Tensor) -> Tensor:
        members = self.members(call.boxes, attention)
        is_self = torch.eye(members.shape[1], dtype=torch.bool, device=members.device)
        ahead = members[:, None] * _above(measure[:, None], measure[:, :, None]) * ~is_self
        chosen = members * self.is_chosen(call, ahead)
        # An object's other boxes follow its surest, as far as the input holds them.
        shares = (attention[:, :, None] / (attention[:, None] + EPSILON)).clamp(max=1)
        follows = same_object(call.boxes) & is_outdone(attention) | is_self
        return (follows * shares * chosen[:, None]).amax(dim=2)


class Extreme(Ranking):
    """mᵢ P(no other member beats i)"""

    def forward(self, call: Call, attention: Tensor) -> Exact:
        return probability(self.choose(call, attention, _degrees(call, "degree")))


class Nth(Extreme):
    """mᵢ P(exactly rank − 1 other members beat i)"""

    def is_chosen(self, call: Call, ahead: Tensor) -> Tensor:
        ranks = counts(ahead.flatten(0, 1)).unflatten(0, ahead.shape[:2])
        is_wanted = 1 + torch.arange(ranks.shape[2], device=ranks.device) == call.number("rank")[:, None]
        return (ranks * is_wanted[:, None]).sum(dim=2)


class Farthest(Ranking):
    """As Extreme, by the distance from m₂, which is itself left out"""

    sign = 1

    def forward(self, call: Call, attention: Tensor, anchor: Tensor) -> Exact:
        anchors = self.members(call.boxes, anchor)
        remoteness = (measures.distance(*_pairs(call.boxes)).log() * unique(anchors)[:, None]).sum(dim=2)
        chosen = self.choose(call, self.without(call.boxes, attention, anchor), self.sign * remoteness)
        return probability(chosen * exists(anchors)[:, None])


class Closest(Farthest):
    """As Farthest, with the order reversed"""

    sign = -1


class Placing(OfObjects):
    """The base of bodies that find any object in some place. The model must say which regions show objects."""

    def objects(self, call: Call) -> Tensor:
        return call.objects  # type: ignore[attr-defined]  # as in ConceptScores


class Between(Placing):
    """oᵢ P(the way from a member of m₁ through i to one of m₂ is nearly straight), where oᵢ says that i is an object"""

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        (starts, from_start), (ends, to_end) = self._ends(call.boxes, first), self._ends(call.boxes, second)
        way = starts[:, None, :, None], call.boxes[:, :, None, None], ends[:, None, None]
        straight = _above(measures.straightness(*map(_corners, way)), STRAIGHT)  # (calls, regions, starts, ends)
        return probability(self.objects(call) * (from_start[..., None] * straight * to_end[:, :, None]).amax((2, 3)))

    def _ends(self, boxes: Tensor, attention: Tensor) -> tuple[Tensor, Tensor]:
        """The surest objects' boxes, and (calls, regions, objects) their memberships where the region is outside."""
        members, places = self.members(boxes, attention).topk(min(MOST_ENDS, attention.shape[1]), dim=1)
        is_within = same_object(boxes) | (measures.share_inside(*_pairs(boxes)) > INSIDE)
        outside = ~is_within.take_along_dim(places[:, None], dim=2)
        return boxes.take_along_dim(places[:, :, None], dim=1), members[:, None] * outside


class PartOf(Placing):
    """oᵢ P(box i lies in that of a member of m, and does not fill it)"""

    def forward(self, call: Call, attention: Tensor) -> Exact:
        inside = _above(measures.share_inside(*_pairs(call.boxes)), INSIDE - 1 / SHARPNESS)
        is_part = inside * (1 - inside.mT) * ~same_object(call.boxes)
        return probability(self.objects(call) * (is_part * self.members(call.boxes, attention)[:, None]).amax(dim=2))


class Option(nn.Module):
    """b for the option's answer"""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.size = len(parts.answers)

    def forward(self, call: Call, truth: Tensor) -> Exact:
        is_option = call.option("option")[:, None] == torch.arange(self.size, device=truth.device)
        return Exact(is_option * (EPSILON + (1 - EPSILON) * truth[:, None]))


Either = Maximum


class Pick(FixedBody):
    """The options' odds, normalised"""

    def forward(self, call: Call, options: Tensor) -> Tensor:
        return torch.where(options > 0, logit(options), NEVER)
