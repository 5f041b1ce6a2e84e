"""The network: it adds words to each batch, perceives its images once, and runs its programs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core import Batch, Blueprint, Calibration, Call, DataSize, Group, Inputs, ModularModel, Result
from nmn_core.kit import RegionContext, text_hash
from nmn_plugins.models.open_nmn import NetworkSettings
from nmn_plugins.models.open_nmn.answering import COMMON_TYPES
from nmn_plugins.models.open_nmn.answers import UNKNOWN
from nmn_plugins.models.open_nmn.call import Extras, OpenCall
from nmn_plugins.models.open_nmn.descriptions import describe
from nmn_plugins.models.open_nmn.layers import fitted_weights, set_weights
from nmn_plugins.models.open_nmn.lexicon import Lexicon, Words
from nmn_plugins.models.open_nmn.memory import folds
from nmn_plugins.models.open_nmn.parts import OpenParts
from nmn_plugins.models.open_nmn.percepts import perceive
from nmn_plugins.models.open_nmn.word_lists import word_lists
from nmn_schemas import NmnError, RunConfig

LARGEST_COUNT = 20
# A few pictures bring stray answers, and too few updates to learn how rare those are.
FEW_IMAGES = 100
CAUTION = 2.5
MEASURED_QUESTIONS = 256


@dataclass
class Collator:
    inputs: Inputs
    words: Words  # of all the questions' arguments, and last "thing"
    folds: np.ndarray

    def __call__(self, rows: np.ndarray) -> Batch:
        batch = self.inputs.batch(rows)
        assert batch.schedule
        questions = self.inputs.questions
        steps = questions.steps(rows)
        arguments = np.append(steps.arguments[steps.arguments >= 0], -1)
        batch.extras = Extras(
            self.words.at(torch.from_numpy(arguments)),
            torch.from_numpy(describe(steps, self.inputs)[batch.schedule.order]),
            torch.from_numpy(self.folds[questions.image[rows]]),
        )
        return batch


class OpenNetwork(ModularModel):
    starts_trained = True
    repeatable = False  # Word vectors are computed in the hardware's precision.
    non_answers = (UNKNOWN,)
    # benchmarks/people.py fits it.
    calibration = Calibration.model_validate_json(Path(__file__).with_name("calibration.json").read_bytes())
    parts: OpenParts
    word_lists_hash: Tensor  # of the lists that the weights go with

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint, OpenParts(blueprint))
        if not self.parts.first_edition:
            set_weights(self, fitted_weights())
        self._lists_now = text_hash(self.parts.lexicon.lists.model_dump_json(exclude_defaults=True))
        self.register_buffer("word_lists_hash", torch.tensor(self._lists_now))

    @classmethod
    def answers(cls, settings: NetworkSettings) -> list[str]:
        numbers = map(str, range(LARGEST_COUNT + 1))
        return [*numbers, *COMMON_TYPES, UNKNOWN, *Lexicon(word_lists(settings.words, settings.edition)).concepts]

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        return {
            "epochs": 3,
            "learning_rate": 0.02,
            "clip": 5.0,
            "balance_modules": False,
            "forcing_decay": 0.5,
            "questions_per_image": size.questions_per_image(config.batch_size) if size.large else 1,
        }

    def prepare(self, inputs: Inputs, rows: np.ndarray) -> None:
        self.word_lists_hash.fill_(self._lists_now)
        self.parts.memory.learn(inputs, rows)
        if not self.parts.region_scale.any():  # Fine-tuning keeps what the first training set.
            self.parts.caution.fill_(CAUTION if len(inputs.questions.images_of(rows)) < FEW_IMAGES else 0.0)
            regions = inputs.batch(rows[:: 1 + len(rows) // MEASURED_QUESTIONS]).regions
            assert regions
            self.parts.measure_regions(regions.features[regions.mask].float())

    def collate(self, inputs: Inputs) -> Callable[..., Batch]:
        if self.word_lists_hash != self._lists_now:
            raise NmnError(
                f"The words in {self.blueprint.settings.words or 'the built-in lists'} have changed since this run was "
                "trained. Put the earlier ones back, or train again; `nmn train --init` starts from these weights."
            )
        questions = inputs.questions
        words = self.parts.words([*questions.words, "thing"]).to(torch.device("cpu"))
        return Collator(inputs, words, folds(questions.images))

    def calls(self, batch: Batch) -> Callable[[Group], Call]:
        parts = self.parts
        assert batch.regions
        percepts = perceive(batch.regions, parts.concepts, len(parts.lexicon.names), parts.split)
        regions = batch.regions._replace(stored=batch.regions.stored.float())
        batch = replace(batch, regions=regions._replace(stored=regions.features, repeats=None))
        standardised = regions._replace(stored=parts.standardised(regions.stored))
        context = RegionContext(standardised, parts.regions, parts.centred(batch.extras.words), parts.answer_text)
        return lambda group: OpenCall(batch, group, self.blueprint.modules[group.module], context, parts, percepts)

    def forward(self, batch: Batch) -> Result:
        """In float32 under any precision, since words differ by the third digit of a cosine."""
        with torch.autocast(self.parts.centre.device.type, enabled=False):
            return super().forward(batch)
