"""NS-CL's probability calculus: bodies without weights, for any model that scores regions against words.

Below, a is an attention, u(a) the distribution of its one object, and pᵢ says that region i has the slot's concept.
"""

from typing import Protocol

import torch
from torch import Tensor

from nmn_core.network.modular import FixedBody
from nmn_core.network.values import Exact


class ConceptScores(Protocol):
    """What a model's `Call` must add for these bodies. All are probabilities."""

    @property
    def objects(self) -> Tensor:
        """(calls, regions): the region shows an object."""

    @property
    def others(self) -> Tensor:
        """(regions, regions), or one such per call: the two show different objects."""

    def concept(self) -> Tensor:
        """(calls, regions): the region has the concept in the module's first slot."""

    def relation(self, slot: str) -> Tensor:
        """(calls, subjects, objects): the relation in this slot holds."""

    def agreement(self) -> Tensor:
        """(calls, regions, regions): the two have the same value of the type in the module's slot."""


def none_of(probabilities: Tensor, dim: int) -> Tensor:
    """Π (1 − p). It sums logarithms, because the gradient of `prod` waits for the device."""
    return (1 - probabilities + 1e-12).log().sum(dim=dim).exp().clamp(max=1)


def unique(attention: Tensor) -> Tensor:
    """Which region is meant, given that exactly one is: the odds, normalised. An empty attention stays empty."""
    odds = attention / (1.01 - attention)
    return odds / (odds.sum(dim=1, keepdim=True) + 1e-9)


def expected(attention: Tensor, values: Tensor) -> Tensor:
    """u(a)·values, for values of shape (calls, regions, ...)."""
    return torch.einsum("cr,cr...->c...", unique(attention), values)


def probability(value: Tensor, negated: bool = False) -> Exact:
    """Sums can round to just past 1."""
    return Exact((1 - value if negated else value).clamp(0, 1))


class FilterAttr(FixedBody):
    """aᵢ pᵢ"""

    negated = False

    def forward(self, call: ConceptScores, attention: Tensor) -> Exact:
        return Exact(attention * probability(call.concept(), self.negated).value)


class FilterNot(FilterAttr):
    """aᵢ (1 − pᵢ)"""

    negated = True


class RelateSub(FixedBody):
    """oᵢ Σⱼ u(a)ⱼ pᵢⱼ"""

    as_subject = True

    def pairs(self, call: ConceptScores) -> Tensor:
        """(calls, anchors, results)"""
        return call.relation("relation").mT if self.as_subject else call.relation("relation")

    def forward(self, call: ConceptScores, anchor: Tensor) -> Exact:
        return probability(call.objects * expected(anchor, self.pairs(call)))


class RelateObj(RelateSub):
    """oᵢ Σⱼ u(a)ⱼ pⱼᵢ"""

    as_subject = False


class RelateAttr(RelateSub):
    """oᵢ Σⱼ u(a)ⱼ sᵢⱼ over j ≠ i, where sᵢⱼ says that the two agree"""

    def pairs(self, call: ConceptScores) -> Tensor:
        return call.agreement() * call.others


class VerifyAttr(FixedBody):
    """u(a)·p"""

    def forward(self, call: ConceptScores, attention: Tensor) -> Exact:
        return probability(expected(attention, call.concept()))


class Same(FixedBody):
    """Σᵢⱼ u(a₁)ᵢ u(a₂)ⱼ sᵢⱼ"""

    negated = False

    def forward(self, call: ConceptScores, first: Tensor, second: Tensor) -> Exact:
        # An object agrees with itself, however unsure its value is.
        agreement = call.agreement().maximum(1 - call.others)
        return probability(expected(second, expected(first, agreement)), self.negated)


class Different(Same):
    """1 − Same"""

    negated = True


class SameAll(FixedBody):
    """Π (1 − aᵢ aⱼ (1 − sᵢⱼ)) over i < j"""

    negated = False

    def forward(self, call: ConceptScores, attention: Tensor) -> Exact:
        clashes = (attention[:, :, None] * attention[:, None] * (1 - call.agreement())).triu(1)
        return probability(none_of(clashes.flatten(1), dim=1), self.negated)


class DifferentAll(SameAll):
    """1 − SameAll"""

    negated = True
