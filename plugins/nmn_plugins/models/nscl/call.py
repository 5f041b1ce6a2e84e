"""What NS-CL's bodies read: the percepts of their own images, by slot."""

import torch
from torch import Tensor

from nmn_core import Batch, Call, Group
from nmn_plugins.models.nscl.perception import MARGIN, SHARPNESS, Percepts
from nmn_plugins.models.nscl.taxonomy import NON_EXCLUSIVE, NONE, Taxonomy
from nmn_schemas import ModuleSpec


class ConceptCall(Call):
    def __init__(self, batch: Batch, group: Group, spec: ModuleSpec, percepts: Percepts, taxonomy: Taxonomy) -> None:
        super().__init__(batch, group, spec)
        self.percepts = percepts
        self.taxonomy = taxonomy

    @property
    def objects(self) -> Tensor:
        """(calls, regions)"""
        return self.percepts.objects[self.questions]

    @property
    def concepts(self) -> Tensor:
        """(calls, regions, concepts)"""
        return self.percepts.concepts[self.questions]

    @property
    def others(self) -> Tensor:
        """(regions, regions), zero where the two are one."""
        objects = self.percepts.objects
        return 1 - torch.eye(objects.shape[1], device=objects.device)

    def concept(self, slot: str | None = None) -> Tensor:
        """(calls, regions): each region has the concept in this slot, by default the module's first."""
        return self.percepts.concepts[self.questions, :, self.word(slot or self.spec.slots[0].name)]

    def relation(self, slot: str) -> Tensor:
        """(calls, subjects, objects). Nothing is related to itself."""
        return self.percepts.relations(self.questions, self.word(slot)) * self.others

    def operator(self) -> Tensor:
        """(calls,) the operator of the type in the module's slot, or that of names if it has no slot."""
        if not self.spec.slots:
            return self.taxonomy.of_names.expand(self.size)
        return self.taxonomy.type_operators()[self.word(self.spec.slots[0].name)]

    def agreement(self) -> Tensor:
        """(calls, regions, regions): two regions have the same value of the type in the module's slot."""
        operator = self.operator()
        concepts = self.concepts
        values = (self.taxonomy.concept_operators() == operator[:, None]) & (operator[:, None] != NON_EXCLUSIVE)
        shared = (concepts * values[:, None]) @ concepts.mT
        # Where no answer names a value of the type, the objects' embeddings are compared with each other.
        embeddings = self.percepts.embeddings[self.questions, :, operator]
        alike = (SHARPNESS * (embeddings @ embeddings.mT - MARGIN)).sigmoid() * (operator != NONE)[:, None, None]
        return torch.where(values.any(dim=1)[:, None, None], shared, alike).clamp(max=1)
