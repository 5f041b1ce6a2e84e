"""Batches with the teacher's side: targets, and a coin for forcing each step."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from nmn_core.base.registry import registry
from nmn_core.data.questions import Questions
from nmn_core.data.regions import RegionSource
from nmn_core.data.training_set import TrainingSet
from nmn_core.network.batch import Batch
from nmn_core.network.inputs import Inputs
from nmn_core.network.modular import ModularModel
from nmn_core.network.teacher_forcing import flip_coins, forcing_probabilities
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.loader import load_batches
from nmn_core.teaching.guide import DetectorLabels, Guide
from nmn_core.teaching.targets import Supervision, Targets
from nmn_core.training.device_features import DeviceFeatures, room_for_features
from nmn_core.training.sampler import Sampler, program_difficulty
from nmn_schemas import ModuleSpec


class GuidedBatches:
    def __init__(self, run: FrozenRun, inputs: Inputs, guide: Guide, rows: np.ndarray, forcing: bool = True) -> None:
        self.run, self.inputs, self.guide = run, inputs, guide
        self.forcing = forcing
        difficulty = None
        if run.config.curriculum and forcing:
            difficulty = run.model.difficulty(inputs)
            difficulty = program_difficulty(inputs.questions) if difficulty is None else difficulty
        self.sampler = Sampler(rows, run.config, difficulty, inputs.questions.image)

    def probabilities(self, epoch: int) -> np.ndarray:
        """Of forcing, as (batches, the questions' modules)."""
        config = self.run.config
        if not self.forcing or "program" not in self.run.spec.reads:
            config = config.model_copy(update={"teacher_forcing": False})
        modules = [registry().get(ModuleSpec, name) for name in self.inputs.questions.modules]
        return forcing_probabilities(config, epoch, self.sampler.batches_per_epoch, modules)

    def of_epoch(self, epoch: int, first: int = 0) -> Iterator[Batch | None]:
        return self.of_rows(self.sampler.batches(epoch)[first:], epoch, self.probabilities(epoch)[first:])

    def of_rows(
        self, rows: Sequence[np.ndarray], epoch: int, probabilities: Iterable[np.ndarray]
    ) -> Iterator[Batch | None]:
        run, collate = self.run, self.run.model.collate(self.inputs)
        # A model's own `collate` may read the features.
        kept = self._device_features if collate == self.inputs.batch else None
        collate = partial(collate, without_features=True) if kept else collate
        make = partial(_guided_batch, collate, self.inputs, self.guide, run.config.seed, epoch)
        batches = load_batches(make, rows, self.inputs, run.hardware, run.config.workers, probabilities)
        return (batch and kept.fill(batch) for batch in batches) if kept else batches

    @cached_property
    def _device_features(self) -> DeviceFeatures | None:
        stored, hardware = self.inputs.image_features, self.run.hardware
        if stored is None or stored.nbytes >= room_for_features(hardware.device):
            return None
        return DeviceFeatures(stored, hardware)


def _guided_batch(
    collate: Any, inputs: Inputs, guide: Guide, seed: int, epoch: int, rows: np.ndarray, probabilities: np.ndarray
) -> Batch:
    def guided(part: np.ndarray) -> Batch:
        batch = collate(part)
        batch.guidance = guide(batch, flip_coins(seed, epoch, guide.questions.steps(part), probabilities))
        return batch

    classes = inputs.size_classes(rows)
    smallest, *larger = (guided(rows[classes == each]) for each in np.unique(classes))
    smallest.larger = tuple(larger)
    return smallest


def training_supervision(run: FrozenRun, training: TrainingSet, regions: RegionSource | None) -> Supervision | None:
    config, blueprint = run.config, run.model.blueprint
    if not isinstance(run.model, ModularModel) or not (config.teacher_forcing or config.multi_task or config.losses):
        return None
    needs_weak = config.weak_teacher and any(image not in training.scenes for image in training.questions.images)
    weak = training.answered_ontology if needs_weak else None
    return Supervision(
        blueprint.modules, blueprint.types, training.scenes, training.ontology, regions, run.matcher, weak
    )


def training_guide(run: FrozenRun, training: TrainingSet, questions: Questions, regions: RegionSource | None) -> Guide:
    supervision = training_supervision(run, training, regions)
    has_labels = run.vocabulary.labels and run.config.weak_teacher
    labels = DetectorLabels(questions.images, regions) if regions and has_labels else None
    return Guide(questions, run.vocabulary, Targets(questions, supervision) if supervision else None, labels)
