from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core import Batch, Blueprint, Call, DataSize, Group, Inputs, ModularModel, Parts, Trace
from nmn_plugins.models.nscl.call import ConceptCall
from nmn_plugins.models.nscl.concepts import Concepts, ListsConcepts
from nmn_plugins.models.nscl.perception import Perception, Percepts
from nmn_plugins.models.nscl.taxonomy import NON_EXCLUSIVE, Taxonomy
from nmn_schemas import RunConfig

ENOUGH_QUESTIONS = 30_000
MOST_SYNTHESIZED = 100  # per image
FEW_IMAGES = 1500
# In the curriculum, a step weighs as much as two objects, and a relation as five steps.
STEP_WEIGHT, RELATION_WEIGHT = 2, 10


class ConceptLearner(ModularModel, ListsConcepts):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint, Parts(blueprint))
        self.taxonomy = Taxonomy(blueprint.vocabulary, blueprint.settings.attributes)
        self.perception = Perception(blueprint, self.taxonomy)

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        return {
            # Answers are the only teacher.
            "teacher_forcing": False,
            "multi_task": False,
            "weak_teacher": False,
            "synthesize": min(MOST_SYNTHESIZED, max(0, ENOUGH_QUESTIONS - size.questions) // max(size.scenes, 1)),
            "curriculum": True,
            "nscl.dropout": 0.3 if size.images < FEW_IMAGES else 0.0,
            "batch_size": 512 if size.large else 128,
            "questions_per_image": size.questions_per_image(512) if size.large else 1,
            "epochs": 8,
            "learning_rate": 3e-3,
            "weight_decay": 0.05,
            "clip": 2.0,
        }

    def prepare(self, inputs: Inputs, rows: np.ndarray) -> None:
        self.taxonomy.learn(inputs, rows)

    def difficulty(self, inputs: Inputs) -> np.ndarray:
        """Few objects and short questions come first, and relations once there are attributes to build on."""
        questions = inputs.questions
        source = inputs.image_source.regions
        assert source
        objects = np.array([source.counts[image] for image in questions.images])[questions.image]
        slots = [self.blueprint.modules[name].slots for name in questions.modules]
        relates = np.array([any(slot.domain == "relation" for slot in each) for each in slots])
        weights = (STEP_WEIGHT + RELATION_WEIGHT * relates)[questions.arrays["module"]]
        return objects + np.add.reduceat(weights, questions.step_starts[:-1])

    def perceive(self, batch: Batch) -> Percepts:
        assert batch.regions
        return self.perception(batch.regions, self.taxonomy.concept_operators())

    def calls(self, batch: Batch) -> Callable[[Group], Call]:
        percepts = self.perceive(batch)
        return lambda group: ConceptCall(batch, group, self.blueprint.modules[group.module], percepts, self.taxonomy)

    def trace(self, batch: Batch, call: Callable[[Group], Call]) -> Trace:
        """In float32 under any precision: bfloat16 cannot tell 0.998 from 1."""
        with torch.autocast(self.taxonomy.of_type.device.type, enabled=False):
            return super().trace(batch, call)

    def concepts(self, batch: Batch) -> Concepts:
        percepts = self.perceive(batch)
        taxonomy = self.taxonomy
        operators = taxonomy.concept_operators().tolist()
        # Where a type shares its operator with names, the type's word is the later one, and wins.
        names = {operator: word or "name" for word, operator in taxonomy.types().items() if operator != NON_EXCLUSIVE}
        attributes: dict[str, dict[str, Tensor]] = {}
        for index, operator in enumerate(operators):
            if operator in names:
                attributes.setdefault(names[operator], {})[taxonomy.concepts[index]] = percepts.concepts[:, :, index]
        questions = torch.arange(len(percepts.objects), device=percepts.objects.device)

        def relation(word: str) -> Tensor | None:
            words = self.blueprint.vocabulary.words
            return (
                percepts.relations(questions, torch.full_like(questions, words.index(word))) if word in words else None
            )

        return Concepts(percepts.objects, attributes, relation)
