"""The quasi-symbolic executor. Its operations have no weights: each is probability calculus over the percepts.

Below, a is an attention, u(a) the distribution of its one object, and pᵢ says that region i has the slot's concept.
"""

import torch
from torch import Tensor

from nmn_core import Call, Exact, FixedBody, Parts, logit
from nmn_core.kit import (
    EPSILON,
    NEVER,
    OPTIONS,
    EveryRegion,
    Maximum,
    Minimum,
    ProbabilisticSum,
    Product,
    YesOrNo,
    answer_numbers,
    calculus,
    expected,
    missing_number,
    probability,
)
from nmn_plugins.models.nscl.call import ConceptCall
from nmn_plugins.models.nscl.taxonomy import NON_EXCLUSIVE, NONE
from nmn_plugins.modules.reasoning.calculus import Equal, LessThan, MoreThan, counts, exists
from nmn_plugins.modules.reasoning.values import counted


def answer(probabilities: Tensor, possible: Tensor) -> Tensor:
    return torch.where(possible, (probabilities + EPSILON).log(), NEVER)


def choice(call: ConceptCall, probabilities: list[Tensor]) -> Tensor:
    """Answer logits from each option's probability."""
    answers = torch.arange(len(call.taxonomy.answer_concepts), device=call.questions.device)
    chosen = torch.stack([call.option(slot)[:, None] == answers for slot in OPTIONS])
    return answer((chosen * torch.stack(probabilities)[:, :, None]).sum(dim=0), chosen.any(dim=0))


class AllObjects(FixedBody):
    """oᵢ, which says that region i is an object"""

    def forward(self, call: ConceptCall) -> Exact:
        return Exact(call.objects)


class Select(FixedBody):
    """oᵢ pᵢ"""

    def forward(self, call: ConceptCall) -> Exact:
        return probability(call.objects * call.concept())


class Exist(FixedBody):
    """1 − Π (1 − aᵢ)"""

    def forward(self, call: ConceptCall, attention: Tensor) -> Exact:
        return Exact(exists(attention))


class VerifyRelSub(FixedBody):
    """Σⱼ u(a₁)ⱼ Exist(a₂ᵢ pᵢⱼ)"""

    as_subject = True

    def forward(self, call: ConceptCall, anchor: Tensor, others: Tensor) -> Exact:
        held = call.relation("relation") if self.as_subject else call.relation("relation").mT
        return probability(expected(anchor, exists(held * others[:, :, None])))


class VerifyRelObj(VerifyRelSub):
    """Σⱼ u(a₁)ⱼ Exist(a₂ᵢ pⱼᵢ)"""

    as_subject = False


class CountMore(MoreThan):
    """MoreThan, of the inputs' counts"""

    def forward(self, call: Call, first: Tensor, second: Tensor) -> Exact:
        return super().forward(call, counted(counts(first)), counted(counts(second)))


class CountLess(CountMore, LessThan):
    """LessThan, of the inputs' counts"""


class CountEqual(CountMore, Equal):
    """Equal, of the inputs' counts"""


class ChooseAttr(FixedBody):
    """u(a)·p for each option"""

    def forward(self, call: ConceptCall, attention: Tensor) -> Tensor:
        return choice(call, [expected(attention, call.concept(slot)) for slot in OPTIONS])


class ChooseName(FixedBody):
    """As ChooseAttr, but where both options hold, a name such as triangle beats a category such as polygon"""

    def forward(self, call: ConceptCall, attention: Tensor) -> Tensor:
        operators = call.taxonomy.concept_operators()
        shares = torch.stack([expected(attention, call.concept(slot)) for slot in OPTIONS])
        names = torch.stack([operators[call.word(slot)] != NON_EXCLUSIVE for slot in OPTIONS])
        return choice(call, list(shares * (1 - (shares * names).flip(0) * ~names).clamp(min=0)))


class ChooseRel(FixedBody):
    """Σᵢⱼ u(a₁)ᵢ u(a₂)ⱼ pᵢⱼ for each option"""

    def forward(self, call: ConceptCall, subject: Tensor, anchor: Tensor) -> Tensor:
        return choice(call, [expected(anchor, expected(subject, call.relation(slot))) for slot in OPTIONS])


class Compare(FixedBody):
    """The input with the greater odds of the comparative's concept"""

    def forward(self, call: ConceptCall, first: Tensor, second: Tensor) -> Tensor:
        degrees = logit(call.concept("comparative"))
        lead = expected(first, degrees) - expected(second, degrees)
        return choice(call, [lead.sigmoid(), (-lead).sigmoid()])


class Common(FixedBody):
    """Same, for each answer that is a type"""

    def forward(self, call: ConceptCall, first: Tensor, second: Tensor) -> Tensor:
        taxonomy = call.taxonomy
        types = taxonomy.type_operators()[taxonomy.answer_concepts]
        values = (taxonomy.concept_operators()[:, None] == types).float()  # (concepts, answers)
        shared = expected(first, call.concepts) * expected(second, call.concepts)
        return answer(shared @ values, types > NON_EXCLUSIVE)


class QueryAttr(FixedBody):
    """u(a)·p for each value of the type"""

    def forward(self, call: ConceptCall, attention: Tensor) -> Tensor:
        taxonomy = call.taxonomy
        values = (taxonomy.of_value == call.operator()[:, None]) & (taxonomy.of_value != NONE)
        return answer(expected(attention, call.concepts)[:, taxonomy.answer_concepts], values)


class Count(FixedBody):
    """P(n) for each answer that is a number"""

    numbers: Tensor

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.register_buffer("numbers", answer_numbers(parts.answers), persistent=False)

    def forward(self, call: ConceptCall, attention: Tensor) -> Tensor:
        regions = attention.shape[1]
        possible = (self.numbers >= 0) & (self.numbers <= regions)
        return answer(counts(attention)[:, self.numbers.clamp(0, regions)], possible)

    def decline(self, boxes: Tensor, attention: Tensor) -> str | None:
        return missing_number(int(counts(attention).argmax()), self.numbers)


# Names and positions are attributes like any other.
FilterAttr = FilterPos = calculus.FilterAttr
VerifyAttr = VerifyPos = calculus.VerifyAttr
ChoosePos = ChooseAttr
QueryName = QueryPos = QueryAttr

Scene = EveryRegion
Fusion = Minimum
Union = Maximum
And = Product
Or = ProbabilisticSum
AnswerLogic = YesOrNo
FilterNot = calculus.FilterNot
RelateSub = calculus.RelateSub
RelateObj = calculus.RelateObj
RelateAttr = calculus.RelateAttr
Same = calculus.Same
Different = calculus.Different
SameAll = calculus.SameAll
DifferentAll = calculus.DifferentAll
