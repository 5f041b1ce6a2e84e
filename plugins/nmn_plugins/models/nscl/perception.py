"""Concept quantization: operators map objects into attribute spaces, where cosines with concepts give probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from nmn_core import POSITION_SIZE, Blueprint, RegionBatch, positions
from nmn_core.kit import RELATION_SIZE, Relative, box_overlaps, none_of
from nmn_plugins.models.nscl.taxonomy import NON_EXCLUSIVE, Taxonomy

# Beyond so many pairs of regions, their embeddings are made a part at a time, and again for the backward pass.
MOST_PAIRS_KEPT, PAIRS_AT_ONCE = 1 << 20, 1 << 16
MARGIN = 0.15  # the cosine at which a concept is as likely as not
SHARPNESS = 8.0  # 1 / temperature, before training
OTHER_VALUE = 0.05  # the odds of a value that no training answer names
PLACE_WIDTH = 64


class Percepts(NamedTuple):
    """All that the executor knows of a batch's images. Everything is a probability, but for the embeddings."""

    objects: Tensor  # (questions, regions): the region shows an object, and no better region shows the same one
    concepts: Tensor  # (questions, regions, concepts)
    embeddings: Tensor  # (questions, regions, operators, size), of length 1
    relations: Callable[[Tensor, Tensor], Tensor]  # (calls,) questions and concepts to (calls, subjects, objects)


class Perception(nn.Module):
    def __init__(self, blueprint: Blueprint, taxonomy: Taxonomy) -> None:
        super().__init__()
        settings = blueprint.settings
        vocabulary = blueprint.vocabulary
        width = settings.width
        size = settings.embedding
        self.operator_count = taxonomy.operators
        self.look = nn.Sequential(nn.Linear(blueprint.region_size, width), nn.ReLU())
        self.dropout = nn.Dropout(settings.dropout)
        self.place = nn.Sequential(nn.Linear(POSITION_SIZE, PLACE_WIDTH), nn.ReLU())
        self.operators = nn.Linear(width + PLACE_WIDTH, taxonomy.operators * size)
        self.objectness = nn.Linear(width + PLACE_WIDTH, 1)
        nn.init.constant_(self.objectness.bias, 2.0)
        self.same_object = nn.Parameter(torch.tensor(0.5))  # the overlap from which two boxes show one object
        self.role_inputs = width + PLACE_WIDTH if settings.visual_relations else PLACE_WIDTH
        self.roles = nn.Linear(self.role_inputs, 2 * size)
        self.offset = nn.Linear(RELATION_SIZE, size)
        self.relation_operator = nn.Sequential(nn.ReLU(), nn.Linear(size, size))
        self.word_embeddings = nn.Parameter(torch.randn(len(vocabulary.words), size) * size**-0.5)
        self.answer_embeddings = nn.Parameter(torch.randn(len(vocabulary.answers), size) * size**-0.5)
        self.relative = Relative()
        self.log_sharpness = nn.Parameter(torch.zeros(2))  # of attributes, and of relations

    def forward(self, regions: RegionBatch, operators: Tensor) -> Percepts:
        """`operators` has each concept's."""
        if self.training and self.dropout.p:
            # One mask serves all of an image's regions. Drawing one for each would take a third of the time.
            features = regions.features
            looks = self.look(features * self.dropout(torch.ones_like(features[:, :1])))
        else:
            looks = regions.per_image(self.look)
        hidden = torch.cat([looks, self.place(positions(regions.boxes))], dim=2)
        embedded = self.operators(hidden).float().unflatten(2, (self.operator_count, -1))
        embeddings = functional.normalize(embedded, dim=3)
        table = functional.normalize(torch.cat([self.word_embeddings, self.answer_embeddings]))
        table = functional.pad(table, (0, 0, 0, 1))  # The last row, of unknown words, is no concept's and stays zero.
        known = table.any(dim=1)
        sharpness = SHARPNESS * self.log_sharpness.exp()
        roles = self.roles(hidden[:, :, -self.role_inputs :])

        def of_subjects(chosen: slice, questions: Tensor, concepts: Tensor) -> Tensor:
            subjects, objects = roles[questions].float().chunk(2, dim=2)
            boxes = regions.boxes[questions]
            geometry = self.relative(boxes[:, chosen, None], boxes[:, None])
            pairs = subjects[:, chosen, None] + objects[:, None] + self.offset(geometry)
            pair_embeddings = functional.normalize(self.relation_operator(pairs).float(), dim=3)
            cosines = (pair_embeddings * table[concepts, None, None]).sum(dim=3)
            return (sharpness[1] * (cosines - MARGIN)).sigmoid() * known[concepts, None, None]

        def relations(questions: Tensor, concepts: Tensor) -> Tensor:
            count = regions.mask.shape[1]
            if len(questions) * count**2 <= MOST_PAIRS_KEPT:
                return of_subjects(slice(None), questions, concepts)
            at_once = max(1, PAIRS_AT_ONCE // (len(questions) * count))
            parts = (slice(first, first + at_once) for first in range(0, count, at_once))
            related = [checkpoint(of_subjects, part, questions, concepts, use_reentrant=False) for part in parts]
            return torch.cat(related, dim=1)

        objects = self._objects(self.objectness(hidden)[:, :, 0].float(), regions)
        return Percepts(objects, _quantize(embeddings, table, operators, sharpness[0]) * known, embeddings, relations)

    def _objects(self, logits: Tensor, regions: RegionBatch) -> Tensor:
        """A differentiable non-maximum suppression, so that the executor counts objects and not boxes."""
        shown = logits.sigmoid() * regions.mask
        rank = logits.argsort(dim=1, stable=True).argsort(dim=1)
        doubles = (30 * (box_overlaps(regions.boxes) - self.same_object)).sigmoid() * (rank[:, None] > rank[:, :, None])
        return shown * none_of(doubles * shown[:, None], dim=2)


def _quantize(embeddings: Tensor, table: Tensor, operators: Tensor, sharpness: Tensor) -> Tensor:
    """An attribute's values share a softmax. A non-exclusive concept has a sigmoid of its own."""
    with torch.autocast(embeddings.device.type, enabled=False):
        members = (operators[:, None] == torch.arange(embeddings.shape[2], device=operators.device)).float()
        cosines = embeddings.flatten(2) @ (members[:, :, None] * table[:, None]).flatten(1).T
        odds = (sharpness.clamp(max=30) * (cosines - MARGIN)).exp()
        return odds / torch.where(operators == NON_EXCLUSIVE, 1 + odds, OTHER_VALUE + odds @ members @ members.T)
