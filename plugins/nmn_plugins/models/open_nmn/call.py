"""What the bodies of `open-nmn` see: any word, scored against the regions of their own images."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nmn_core import Batch, Group, RegionCall
from nmn_core.kit import RegionContext, RegionMatrix
from nmn_plugins.models.open_nmn.geometry import areas, box_measures
from nmn_plugins.models.open_nmn.lexicon import Words
from nmn_plugins.models.open_nmn.percepts import DETECTOR_WEIGHT, ENCODER_WEIGHT, TINY, UNDETECTED, Percepts
from nmn_schemas import ModuleSpec

if TYPE_CHECKING:
    from nmn_plugins.models.open_nmn.parts import OpenParts


class Extras(NamedTuple):
    """What the model adds to a batch."""

    words: Words  # the batch's arguments, and last "thing", which the place -1 reaches
    described: Tensor  # (steps, ROLES) places among those, in execution order
    folds: Tensor  # (questions,)


class Scores(NamedTuple):
    """The pretrained models' own, for one word per call. Each is (calls, regions)."""

    detector: Tensor  # its logit
    encoder: Tensor  # its cosine less that of an average word, as a logit
    joint: Tensor  # both, less the region's best for any listed concept


class OpenCall(RegionCall):
    """It offers what the calls of `nmn` and NS-CL do, so their bodies run here too."""

    def __init__(
        self, batch: Batch, group: Group, spec: ModuleSpec, context: RegionContext, parts: "OpenParts", seen: Percepts
    ) -> None:
        super().__init__(batch, group, spec, context)
        assert batch.regions
        self.features = batch.regions.features  # (questions, regions, size), as the extractor made them
        self.parts = parts
        self.percepts = seen
        self.extras: Extras = batch.extras
        self.described = self.extras.described[group.start : group.stop]

    def words(self, slot: str) -> Words:
        """Each call's argument in this slot."""
        return self.extras.words.at(self.argument(slot))

    def spelled(self, word: str) -> Words:
        """Any word at all, once for each call."""
        return self.parts.words([word]).at(torch.zeros_like(self.questions))

    def in_role(self, role: int) -> Words:
        """The word that has this role in the program so far, or "thing"."""
        return self.extras.words.at(self.described[:, role])

    def remembered(self) -> Tensor:
        """(calls, ROLES + 1, answers): how often training gave each answer after each of those words, and at all."""
        assert self.batch.words is not None
        words = functional.pad(self.batch.words, (0, 1), value=-1)[self.described]
        return self.parts.memory(words, self.extras.folds[self.questions])

    def named(self, words: Words) -> Tensor:
        """(calls, regions) logits: the region has this name, or is of this category."""
        return self.parts.naming(self, words)

    def having(self, words: Words) -> Tensor:
        """(calls, regions) logits: the region has this attribute or position."""
        return self.parts.describing(self, words)

    def related(self, words: Words) -> Tensor:
        """(calls, subjects, objects) logits: the two regions stand in this relation."""
        return self.parts.relating(self, words)

    def scores(self, words: Words) -> Scores:
        split = self.parts.split
        size = self.parts.text_size
        rest = self.features.shape[2] - size
        detector = self.total(self.features, functional.pad(words.vectors[:, :split], (0, size - split + rest)))
        cosine = self.total(self.features, functional.pad(words.vectors[:, split:], (split, rest)))
        detector = detector + self.features[self.questions, :, size]
        detector = detector.masked_fill(self.percepts.whole[self.questions], UNDETECTED)
        encoder = ENCODER_WEIGHT * (cosine - self.percepts.baseline[self.questions])
        return Scores(detector, encoder, DETECTOR_WEIGHT * detector + encoder - self.percepts.level[self.questions])

    def in_picture(self, values: Tensor) -> Tensor:
        """From (calls, regions) values to the (calls, 1) ones of the largest region, which is the whole picture."""
        return values.gather(1, areas(self.boxes).argmax(dim=1, keepdim=True))

    def total(self, table: Tensor, concepts: Tensor) -> Tensor:
        """(calls, regions): a table of the percepts, summed under (calls, concepts) weights."""
        return RegionMatrix(table).score(self.rows, concepts.float())

    def mass(self, concepts: Tensor) -> Tensor:
        """(calls, regions): the log-sum-exp of these concepts' joint scores."""
        return (self.total(self.percepts.likely, concepts) + TINY).log()

    def share(self, concepts: Tensor) -> Tensor:
        """(calls, regions): the probability that the region's name is one of these."""
        return self.total(self.percepts.likely, concepts) / self.percepts.names[self.questions]

    def agreeing(self, types: Words) -> Tensor:
        """(calls, regions, regions): the probability that two regions have the same value of a type."""
        values = torch.where(types.members.any(dim=1, keepdim=True), types.members, ~self.parts.is_name)
        shares = functional.normalize(self.percepts.likely[self.questions] * values[:, None], p=1, dim=2, eps=TINY)
        # Shares of a product fall with the doubt about each value. A cosine is 1 for any two that look alike.
        shares = functional.normalize(shares, dim=2)
        return (shares @ shares.mT).clamp(max=1)

    @cached_property
    def measures(self) -> Tensor:
        """(calls, regions, BOX_MEASURES)"""
        return box_measures(self.boxes)

    # The rest is the interface of NS-CL's calls.

    @property
    def objects(self) -> Tensor:
        return self.parts.objectness(self).sigmoid() * self.mask

    @property
    def others(self) -> Tensor:
        return 1 - torch.eye(self.mask.shape[1], device=self.mask.device)

    def concept(self, slot: str | None = None) -> Tensor:
        return self.having(self.words(slot or self.spec.slots[0].name)).sigmoid()

    def relation(self, slot: str) -> Tensor:
        return self.related(self.words(slot)).sigmoid() * self.others

    def agreement(self) -> Tensor:
        return self.agreeing(self.words(self.spec.slots[0].name))
