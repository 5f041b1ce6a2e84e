"""How a region is scored against a name, an attribute or a relation. All modules share these layers."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from nmn_plugins.models.open_nmn.call import OpenCall
from nmn_plugins.models.open_nmn.geometry import (
    AREA,
    BOX_MEASURES,
    LAYOUTS,
    OFF_CENTRE,
    PAIR_MEASURES,
    pair_measures,
    weights,
)
from nmn_plugins.models.open_nmn.layers import LOOKS_PACE, Evidence, WordTerm
from nmn_plugins.models.open_nmn.lexicon import Words
from nmn_plugins.models.open_nmn.percepts import DETECTOR_WEIGHT, PEAK, TINY

if TYPE_CHECKING:
    from nmn_plugins.models.open_nmn.parts import OpenParts

UNSEEN = -20.0
SEEN = 3.0  # The encoder scores most things that are there above this, somewhere in the picture.
UNUSUAL = 0.03  # how often a relation holds for a kind of thing that is not listed for it


class Objectness(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.evidence = Evidence(certainty=2.0, area=0.8, bias=4.5)

    def forward(self, call: OpenCall) -> Tensor:
        return self.evidence(certainty=call.percepts.certainty[call.questions], area=call.measures[..., AREA], bias=1)


class Habits(nn.Module):
    """What training learns of a word: where its boxes lie, how its regions look, and a bias."""

    def __init__(self, parts: "OpenParts") -> None:
        super().__init__()
        self.box = WordTerm(parts.text_size, len(BOX_MEASURES))
        self.looks = WordTerm(parts.text_size, parts.width, LOOKS_PACE)
        self.bias = WordTerm(parts.text_size, 1)

    def forward(self, call: OpenCall, words: Words) -> Tensor:
        text = call.parts.centred(words)
        placed = (call.measures * self.box(text)[:, None]).sum(dim=2)
        return placed + call.score(self.looks(text)) + self.bias(text)


class Naming(nn.Module):
    """A region has a name if the detector finds it there, and few other names fit it better."""

    def __init__(self, parts: "OpenParts") -> None:
        super().__init__()
        self.evidence = Evidence(
            detector=1.3,
            share=0.4,
            encoder=0.05,
            best=0.4,
            area=0.25,
            off_centre=-0.2,
            bias=3.5,
            **parts.newer(unseen=1.0),
        )
        self.habits = Habits(parts)

    def forward(self, call: OpenCall, words: Words) -> Tensor:
        own = call.scores(words)
        concrete = words.concrete[:, None]
        detector = (call.total(call.percepts.detected, words.members) + TINY).log() / PEAK
        detector = detector.maximum(torch.where(concrete, own.detector, UNSEEN))
        joint = call.mass(words.members).maximum(torch.where(concrete, own.joint, UNSEEN))
        share = (joint - call.percepts.names[call.questions].log()).clamp(max=0)
        # The encoder's part of the joint score, for whichever member fits.
        encoder = joint + call.percepts.level[call.questions] - DETECTOR_WEIGHT * detector
        logits = self.evidence(
            detector=detector,
            share=share,
            encoder=own.encoder * concrete,
            best=detector - detector.masked_fill(~call.mask, UNSEEN).amax(dim=1, keepdim=True),
            area=call.measures[..., AREA],
            off_centre=call.measures[..., OFF_CENTRE],
            bias=1,
            unseen=(encoder.masked_fill(~call.mask, UNSEEN).amax(dim=1, keepdim=True) - SEEN).clamp(max=0),
        )
        return self.habits(call, words) + self._with_scene(call, words, logits)

    def _with_scene(self, call: OpenCall, words: Words, logits: Tensor) -> Tensor:
        """The detector cannot judge the whole picture, which is a kitchen if that fits it better than other scenes."""
        scenes = call.parts.is_scene
        is_scene = ~words.unlisted & ~(words.members & ~scenes).any(dim=1)
        contrast = call.mass(words.members) - call.mass(scenes & ~words.members)
        return torch.where(call.percepts.whole[call.questions] & is_scene[:, None], contrast, logits)


class Describing(nn.Module):
    """A region has an attribute if that fits it better than the others of its type."""

    def __init__(self, parts: "OpenParts") -> None:
        super().__init__()
        self.evidence = Evidence(
            contrast=1.0,
            rivals=0.55,
            usual=0.0,
            detector=0.0,
            encoder=0.0,
            certainty=0.0,
            bias=0.0,
            **parts.newer(picture=0.0, setting=0.0, opposite=0.0),
        )
        # Among all the attributes, a word of no known type would nearly always lose.
        self.untyped = Evidence(**parts.newer(encoder=0.2, contrast=0.0, bias=0.0))
        self.measured = Evidence(box=1.0)
        self.habits = Habits(parts)

    def forward(self, call: OpenCall, words: Words) -> Tensor:
        own = call.scores(words)
        contrast = own.joint.logaddexp(call.mass(words.members)) - call.mass(words.rivals)
        rivals = words.rivals.sum(dim=1, keepdim=True).clamp(min=1).log()
        picture = call.in_picture(contrast) + rivals
        seen = self.evidence(
            contrast=contrast,
            rivals=rivals,
            usual=(contrast * call.mask).sum(dim=1, keepdim=True) / call.mask.sum(dim=1, keepdim=True),
            detector=own.detector + 5,
            encoder=own.encoder,
            certainty=call.percepts.certainty[call.questions] + 2,
            bias=1,
            picture=picture,
            setting=picture * words.of_picture[:, None],
            opposite=contrast * (rivals == 0),
        )
        if self.untyped.cues:
            untyped = self.untyped(encoder=own.encoder, contrast=contrast + rivals, bias=1)
            seen = torch.where(words.unlisted[:, None], untyped, seen)
        measured = self.measured(box=(call.measures * words.box[:, None]).sum(dim=2))
        return seen * words.concrete[:, None] + measured + self.habits(call, words)


class Relating(nn.Module):
    """Two regions are related if their boxes lie as the relation has it, and each is of a kind that fits its role."""

    layouts: Tensor  # (LAYOUTS, PAIR_MEASURES)

    def __init__(self, parts: "OpenParts") -> None:
        super().__init__()
        layouts = [weights(layout, PAIR_MEASURES) for layout in LAYOUTS.values()]
        self.register_buffer("layouts", torch.stack(layouts), persistent=False)
        self.layout = WordTerm(parts.text_size, len(PAIR_MEASURES))
        self.roles = nn.ModuleList([Role(parts), Role(parts)])
        self.evidence = Evidence(layout=1.0)

    def forward(self, call: OpenCall, words: Words) -> Tensor:
        layout = self.evidence(layout=words.layout @ self.layouts) + self.layout(call.parts.centred(words))
        hands = call.named(call.spelled("hand")).detach().sigmoid() * call.mask
        placed = torch.einsum("cm,cmso->cso", layout, pair_measures(call.boxes, hands))
        subjects = self.roles[0](call, words, words.subjects)
        objects = self.roles[1](call, words, words.objects)
        return placed + subjects[:, :, None] + objects[:, None]


class Role(nn.Module):
    """How well each region fits one end of a relation."""

    def __init__(self, parts: "OpenParts") -> None:
        super().__init__()
        self.evidence = Evidence(usual=1.0)
        self.categories = WordTerm(parts.text_size, len(parts.categories))
        self.habits = Habits(parts)

    def forward(self, call: OpenCall, words: Words, usual: Tensor) -> Tensor:
        fit = (call.share(usual) + UNUSUAL).log() * usual.any(dim=1, keepdim=True)
        learned = call.share(self.categories(call.parts.centred(words)) @ call.parts.categories)
        return self.evidence(usual=fit) + learned + self.habits(call, words)
