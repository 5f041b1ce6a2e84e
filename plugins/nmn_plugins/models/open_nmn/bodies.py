"""The attention and boolean modules. Most are NS-CL's probability calculus, over this model's scores."""

import torch
from torch import Tensor, nn

from nmn_core import Exact, FixedBody, logit
from nmn_core.kit import NEVER, Maximum, Minimum, Product, StrongestMember, YesOrNo, calculus
from nmn_plugins.models.open_nmn.call import OpenCall
from nmn_plugins.models.open_nmn.counting import ClearMembers
from nmn_plugins.models.open_nmn.descriptions import ANCHOR, ATTRIBUTE, NAME, OBJECT_OF, ROLES, SUBJECT_OF
from nmn_plugins.models.open_nmn.geometry import areas
from nmn_plugins.models.open_nmn.layers import Evidence, WordTerm
from nmn_plugins.models.open_nmn.parts import OpenParts

DOUBT = 0.01  # no judgement of a photograph is surer than this
BENEFIT = 1.0  # A relation holds at most this many logits more surely than its object is found.

# A product, where `nmn` takes the minimum: a weak cue then still ranks the regions that a weaker one allows.
Fusion = Product
# The minimum and maximum, where `nmn` takes products: two inputs that are each likelier than not then give yes.
And = Minimum
Or = Union = Maximum
AnswerLogic = YesOrNo
FilterAttr = FilterPos = calculus.FilterAttr
FilterNot = calculus.FilterNot


class Select(FixedBody):
    """The name's logit"""

    def forward(self, call: OpenCall) -> Tensor:
        return call.named(call.words("name"))


class Scene(FixedBody):
    """The largest region, which is the whole picture"""

    def forward(self, call: OpenCall) -> Exact:
        sizes = areas(call.boxes)
        return Exact((sizes == sizes.amax(dim=1, keepdim=True)) & call.mask)


class RelateSub(nn.Module):
    """The calculus's relation, times the anchor's strongest membership, since nothing is on an absent table"""

    inner: type[nn.Module] = calculus.RelateSub

    def __init__(self, parts: OpenParts) -> None:
        super().__init__()
        self.body = self.inner(parts)
        self.anchored = not parts.first_edition

    def forward(self, call: OpenCall, anchor: Tensor) -> Exact:
        related = self.body(call, anchor)
        return Exact(related.value * anchor.amax(dim=1, keepdim=True)) if self.anchored else related


class RelateObj(RelateSub):
    inner = calculus.RelateObj


class RelateAttr(RelateSub):
    inner = calculus.RelateAttr


class Calibrated(nn.Module):
    """σ(α logit(b) + β), where b is another body's probability, and β depends on the program's words"""

    inner: type[nn.Module]
    scale = 1.0
    allowance = 0.0  # for each attribute or relation in the program, whose factor has lowered the memberships

    def __init__(self, parts: OpenParts) -> None:
        super().__init__()
        self.body = self.inner(parts)
        self.evidence = Evidence(
            truth=self.scale, bias=0.0, **parts.newer(qualified=0.0, related=0.0, unlisted=0.0, unlisted_truth=0.0)
        )
        self.roles = nn.Parameter(torch.tensor([0.0 if role in (NAME, ANCHOR) else self.allowance for role in ROLES]))
        self.words = WordTerm(len(ROLES) * parts.text_size, 1)

    def truth(self, call: OpenCall, *inputs: Tensor) -> Tensor:
        output = self.body(call, *inputs)
        return logit(DOUBT + (1 - 2 * DOUBT) * output.value) if isinstance(output, Exact) else output

    def forward(self, call: OpenCall, *inputs: Tensor) -> Tensor:
        present = call.described >= 0
        text = call.context.arguments[call.described] * present[..., None]
        leaning = present.float() @ self.roles + self.words(text.flatten(1))[:, 0]
        related = present[:, SUBJECT_OF] | present[:, OBJECT_OF]
        truth = self.truth(call, *inputs)
        # The detector misses more of what no list has, such as lunch.
        unlisted = call.in_role(NAME).unlisted | call.in_role(ANCHOR).unlisted
        return leaning + self.evidence(
            truth=truth,
            bias=1,
            qualified=present[:, ATTRIBUTE],
            related=related,
            unlisted=unlisted,
            unlisted_truth=unlisted * truth,
        )


class Exist(Calibrated):
    inner = StrongestMember
    scale = 2.0
    allowance = 0.7

    def forward(self, call: OpenCall, *inputs: Tensor) -> Tensor:
        """The allowance must not make up for a helmet that is not there."""
        truth = super().forward(call, *inputs)
        if call.parts.first_edition:
            return truth
        return truth.minimum(self.presence(call, *inputs) + BENEFIT)

    def presence(self, call: OpenCall, *inputs: Tensor) -> Tensor:
        """The logit that the relation's anchor is there."""
        anchor = call.in_role(ANCHOR)
        found = call.named(anchor).masked_fill(~call.mask, NEVER).amax(dim=1)
        return torch.where(anchor.concrete, found, -NEVER)


class VerifyAttr(Calibrated):
    inner = calculus.VerifyAttr


VerifyPos = VerifyAttr


class VerifyRelSub(Exist):
    """Exist(a₂ ⊙ RelateSub(a₁))"""

    relate: type[nn.Module] = RelateSub
    object_place = 0

    def __init__(self, parts: OpenParts) -> None:
        super().__init__(parts)
        self.related = self.relate(parts)

    def presence(self, call: OpenCall, *inputs: Tensor) -> Tensor:
        """The logit that the relation's object is there."""
        return logit(inputs[self.object_place].amax(dim=1))

    def truth(self, call: OpenCall, *inputs: Tensor) -> Tensor:
        anchor, others = inputs
        return super().truth(call, others * self.related(call, anchor).value)


class VerifyRelObj(VerifyRelSub):
    """Exist(a₂ ⊙ RelateObj(a₁))"""

    relate = RelateObj
    object_place = 1


class Same(Calibrated):
    inner = calculus.Same


class Different(Calibrated):
    inner = calculus.Different


class SameAll(Calibrated):
    inner = calculus.SameAll

    def __init__(self, parts: OpenParts) -> None:
        super().__init__(parts)
        self.members = parts.shared("members", ClearMembers)

    def truth(self, call: OpenCall, *inputs: Tensor) -> Tensor:
        return super().truth(call, self.members(call.boxes, inputs[0]))


class DifferentAll(SameAll):
    inner = calculus.DifferentAll
