"""The modules that end a program. Any listed word can be an answer, and so can any that training shows."""

import torch
from torch import Tensor, nn

from nmn_core import logit
from nmn_core.kit import EPSILON, FAVOUR, NEVER, OPTIONS, expected, favour
from nmn_plugins.models.open_nmn.answers import Answers, Recall
from nmn_plugins.models.open_nmn.call import OpenCall
from nmn_plugins.models.open_nmn.descriptions import ANCHOR, ASKED, NAME, OBJECT_OF, SUBJECT_OF
from nmn_plugins.models.open_nmn.geometry import AREA, LAYOUTS, OFF_CENTRE, areas
from nmn_plugins.models.open_nmn.layers import LOOKS_PACE, Evidence, Offsets, WordTerm
from nmn_plugins.models.open_nmn.lexicon import Words
from nmn_plugins.models.open_nmn.parts import OpenParts
from nmn_plugins.models.open_nmn.percepts import ENCODER_WEIGHT, PEAK, UNDETECTED, pretrained_scores
from nmn_plugins.models.open_nmn.placement import Placement

CONSIDERED = 20  # the most attended regions, which alone are scored against every answer
FIRST_CONSIDERED = 10  # in the first edition
EXCLUDED = -1e4
OVER = [list(LAYOUTS).index(name) for name in ("on", "above", "in")]
UNDER = [list(LAYOUTS).index("below")]
COMMON_TYPES = ("color", "material", "shape")


class QueryAttr(nn.Module):
    """log Σᵢ uᵢ P(answer | region i, type), where u is the attention as a distribution, plus a prior"""

    role = ASKED
    asks_name = False
    first_focus = {"attention": 1.0, "area": 0.0, "certainty": 0.0, "mass": -1.0}
    first_fit = {"detector": 1.2, "encoder": 1.3, "box": 0.5}
    first_member = 20.0
    first_commonness = 0.7
    first_wanted_scene = 4.0

    def __init__(self, parts: OpenParts) -> None:
        super().__init__()
        self.considered = FIRST_CONSIDERED if parts.first_edition else CONSIDERED
        self.focus = Evidence(**self.first_focus, **parts.newer(off_centre=0.0, odd_size=0.0))
        self.placement = Placement() if self.asks_name and not parts.first_edition else None
        self.fit = Evidence(**self.first_fit)
        self.looks = WordTerm(parts.text_size, parts.width, LOOKS_PACE)
        self.prior = Evidence(
            member=self.first_member,
            kind=4.0,
            commonness=self.first_commonness,
            listed=0.0,
            seldom=-2.0,
            usual=2.0,
            anchor=-2.5,
            itself=-3.0,
            picture=0.15,
            **parts.newer(setting=0.5, detected=0.0, specific=-2.0, carried=1.5),
            **parts.newer(stray_scene=-2.0, wanted_scene=self.first_wanted_scene),
        )
        self.popularity = Offsets(parts.answers, stored=not parts.first_edition)
        self.none_listed = Evidence(**parts.newer(best=-1.5, bias=5.2))
        self.recall = Recall()

    def forward(self, call: OpenCall, attention: Tensor) -> Tensor:
        answers = call.parts.answer_words
        asked = call.in_role(self.role)
        is_listed = asked.members.any(dim=1, keepdim=True)
        members = torch.where(is_listed, asked.members, call.parts.is_name == self.asks_name)
        counts = call.remembered()
        seen, encoded = self._seen(call, attention, members)
        logits = answers.with_plain_names(seen, asked) + self._expected(call, members, counts)
        logits = logits - call.parts.caution * ~(answers.among(members) & answers.listed)
        logits = logits.masked_fill(~answers.nameable, EXCLUDED)
        if not call.parts.first_edition:
            logits = self._with_unknown(answers, asked, logits, encoded)
        if not self.asks_name:
            # For a type such as brand, of which no value is known, the best of all attributes would be no answer.
            no_values = ~is_listed & ~counts[:, self.role].any(dim=1, keepdim=True)
            logits = logits.masked_fill(no_values & answers.unknown, -EXCLUDED)
        return logits.log_softmax(dim=1).clamp(min=NEVER)

    def _seen(self, call: OpenCall, attention: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """How well each answer fits the attended regions, and the encoder's own score for the most attended one."""
        percepts = call.percepts
        answers = call.parts.answer_words
        certainty = percepts.certainty[call.questions]
        placed = self.placement(call) if self.placement else 0.0
        weights = placed + self.focus(
            attention=logit(attention),
            area=call.measures[..., AREA],
            certainty=certainty,
            mass=call.mass(members) + percepts.level[call.questions],
            off_centre=call.measures[..., OFF_CENTRE],
            odd_size=call.measures[..., AREA].square(),
        ).masked_fill(~call.mask, EXCLUDED)
        # The certainty settles ties, which the regions' order would otherwise do.
        ranks = (logit(attention) + placed + certainty / 1000).masked_fill(~call.mask, EXCLUDED)
        top = ranks.topk(min(self.considered, ranks.shape[1]), dim=1).indices
        of_calls = torch.arange(call.size, device=top.device)[:, None], top
        of_questions = call.questions[:, None], top
        detector, cosines = pretrained_scores(
            call.features[of_questions], percepts.whole[of_questions], answers.vectors, call.parts.split
        )
        encoder = ENCODER_WEIGHT * (cosines - percepts.baseline[of_questions][..., None])
        fits = self.fit(detector=detector, encoder=encoder, box=call.measures[of_calls] @ answers.box.T)
        looks = call.regions()[of_calls] @ self.looks(call.context.answer_words).T
        return (fits + looks + weights[of_calls][..., None]).logsumexp(dim=1), encoder[:, 0]

    def _expected(self, call: OpenCall, members: Tensor, counts: Tensor) -> Tensor:
        answers = call.parts.answer_words
        split = call.parts.split
        given_before = counts[:, self.role] > 0
        asked, anchor = call.in_role(self.role), call.in_role(ANCHOR)
        whole = call.features[call.questions, areas(call.boxes).argmax(dim=1), split : call.parts.text_size]
        picture = ENCODER_WEIGHT * whole @ answers.vectors[:, split:].T
        odds = call.percepts.detected[call.questions] * call.mask[..., None]
        detected = (odds.amax(dim=1).log() / PEAK).clamp(min=UNDETECTED)
        prior = self.prior(
            member=answers.among(members) | given_before,
            kind=answers.among(call.parts.is_name[None] == self.asks_name) | given_before,
            commonness=answers.commonness,
            listed=answers.listed,
            seldom=answers.seldom,
            usual=answers.among(call.in_role(SUBJECT_OF).subjects | call.in_role(OBJECT_OF).objects),
            anchor=answers.among(anchor.members & anchor.concrete[:, None]),
            itself=answers.repeating(asked),
            picture=picture,
            setting=picture * asked.of_picture[:, None],
            detected=torch.where(answers.concept >= 0, detected[:, answers.concept], UNDETECTED / 2),
            specific=answers.too_specific(asked),
            carried=answers.among(usually_stacked(call)),
            stray_scene=answers.among(call.parts.is_scene & ~asked.of_picture[:, None]),
            wanted_scene=answers.among(call.parts.is_scene & asked.of_picture[:, None]),
        )
        return self.recall(counts) + self.popularity.weights + prior

    def _with_unknown(self, answers: Answers, asked: Words, logits: Tensor, encoded: Tensor) -> Tensor:
        """`unknown` stands for the values that a type's list lacks, and for "coffee" as a kind of coffee."""
        best = encoded.masked_fill(~answers.among(asked.members), NEVER).amax(dim=1, keepdim=True)
        others = logits.logsumexp(dim=1, keepdim=True) + self.none_listed(best=best, bias=1)
        itself = answers.repeating(asked)
        repeated = logits.masked_fill(~itself, EXCLUDED).amax(dim=1, keepdim=True)
        unknown = torch.where(asked.open_ended[:, None], others, repeated)
        return torch.where(answers.unknown, unknown, logits.masked_fill(itself, EXCLUDED))


def usually_stacked(call: OpenCall) -> Tensor:
    """(calls, concepts): what is usually on the anchor, or what that is usually on, as the program's relation asks."""
    anchor = call.in_role(ANCHOR)
    as_subject, as_object = call.in_role(SUBJECT_OF).layout, call.in_role(OBJECT_OF).layout
    is_over = torch.cat([as_subject[:, OVER], as_object[:, UNDER]], dim=1).any(dim=1, keepdim=True)
    is_under = torch.cat([as_subject[:, UNDER], as_object[:, OVER]], dim=1).any(dim=1, keepdim=True)
    return anchor.carried & is_over | anchor.carriers & is_under


class QueryName(QueryAttr):
    """As QueryAttr, among the members of the category that the program selected"""

    role = NAME
    asks_name = True
    first_focus = {"attention": 0.7, "area": -0.3, "certainty": 0.2, "mass": -0.8}
    first_fit = {"detector": 1.0, "encoder": 0.7, "box": 0.0}
    first_member = 9.0
    first_commonness = 0.3
    first_wanted_scene = 0.0


class QueryPos(nn.Module):
    """How far the attended boxes lie towards each end of the axis"""

    def __init__(self, parts: OpenParts) -> None:
        super().__init__()
        self.evidence = Evidence(box=0.5)

    def forward(self, call: OpenCall, attention: Tensor) -> Tensor:
        answers = call.parts.answer_words
        logits = self.evidence(box=expected(attention, call.measures) @ answers.box.T)
        return logits.masked_fill(~answers.among(call.words("axis").members) | answers.nameable, NEVER)


class ChooseAttr(nn.Module):
    """Each option's logit, averaged under the attention, plus a prior"""

    def __init__(self, parts: OpenParts) -> None:
        super().__init__()
        self.evidence = Evidence(fit=0.7)
        self.word = WordTerm(parts.text_size, 1)
        self.recall = Recall()

    def fits(self, call: OpenCall, *attentions: Tensor) -> list[Tensor]:
        return [expected(attentions[0], call.having(call.words(slot))) for slot in OPTIONS]

    def forward(self, call: OpenCall, *attentions: Tensor) -> Tensor:
        recalled = self.recall(call.remembered())
        scores = self.evidence(fit=torch.stack(self.fits(call, *attentions), dim=1))
        scores = scores + recalled.gather(1, torch.stack([call.option(slot) for slot in OPTIONS], dim=1))
        scores = scores + torch.cat([self.word(call.text(slot)) for slot in OPTIONS], dim=1)
        lifts = scores.log_softmax(dim=1).clamp(min=NEVER) - NEVER - FAVOUR
        return favour(call, torch.full_like(recalled, NEVER), lifts.T)


ChoosePos = ChooseAttr


class ChooseName(ChooseAttr):
    def fits(self, call: OpenCall, *attentions: Tensor) -> list[Tensor]:
        return [(expected(attentions[0], call.named(call.words(slot)).sigmoid()) + EPSILON).log() for slot in OPTIONS]


class ChooseRel(ChooseAttr):
    def fits(self, call: OpenCall, *attentions: Tensor) -> list[Tensor]:
        subject, anchor = attentions
        return [(expected(anchor, expected(subject, call.relation(slot))) + EPSILON).log() for slot in OPTIONS]


class Compare(ChooseAttr):
    def fits(self, call: OpenCall, *attentions: Tensor) -> list[Tensor]:
        degrees = call.having(call.words("comparative"))
        return [expected(attention, degrees) for attention in attentions]


class Common(nn.Module):
    """The type in which the two objects agree best"""

    spelling: Tensor  # (types, answers)

    def __init__(self, parts: OpenParts) -> None:
        super().__init__()
        self.evidence = Evidence(agreement=4.0)
        self.bias = nn.Parameter(torch.tensor([0.0, -1.0, -3.0]))
        spelling = torch.tensor([[word == each for word in parts.answers] for each in COMMON_TYPES])
        self.register_buffer("spelling", spelling, persistent=False)

    def forward(self, call: OpenCall, first: Tensor, second: Tensor) -> Tensor:
        agreements = [expected(second, expected(first, call.agreeing(call.spelled(each)))) for each in COMMON_TYPES]
        scores = self.evidence(agreement=torch.stack(agreements, dim=1)) + self.bias
        return torch.where(self.spelling.any(dim=0), scores @ self.spelling.float(), NEVER)
