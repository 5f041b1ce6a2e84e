"""A real model, built as a run builds it, with the sample images to run on."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from nmn_core.checks import samples
from nmn_core.datasets.questions import Questions
from nmn_core.encoding.feature_store import Scaling
from nmn_core.encoding.features import Features
from nmn_core.encoding.inputs import Imagery, Inputs, Senses, question_tokens
from nmn_core.hardware import Hardware
from nmn_core.network.batch import Batch
from nmn_core.network.model import Blueprint, Model
from nmn_core.network.values import ValueType
from nmn_core.registry import load, registry
from nmn_core.seeds import seeded
from nmn_core.settings import settings_of
from nmn_schemas import Example, FeatureSpec, MatcherSpec, ModelSpec, ModuleSpec, Program, RunConfig, ValueTypeSpec
from nmn_schemas.run_record import Vocabulary

FLOAT32, BFLOAT16 = Hardware("cpu", "float32"), Hardware("cpu", "bfloat16")
NUDGE = 0.3


def handlers(names: Iterable[str], config: RunConfig) -> dict[str, ValueType]:
    spec = registry().get(MatcherSpec, config.matching)
    matcher = load(spec.matcher)(settings_of(spec, config))
    return {name: load(registry().get(ValueTypeSpec, name).handler)(matcher) for name in sorted(set(names))}


class Stage:
    def __init__(
        self, spec: ModelSpec, config: RunConfig, modules: dict[str, ModuleSpec], programs: Sequence[Program | None]
    ) -> None:
        """`programs` has one for each plain image, and one for the wide image."""
        self.spec, self.config, self.modules = spec, config.model_copy(update={"model": spec.name}), modules
        examples = [
            Example(image, image, samples.question(row), programs[row % samples.SHUFFLED], samples.ANSWERS[row % 2])
            for row, image in enumerate(samples.IMAGES)
        ]
        self.questions = Questions.of([*examples, *(samples.queries() if modules and not spec.modules else ())])
        tokens = sorted({token for text in samples.QUESTIONS for token in question_tokens(text)})
        self.vocabulary = Vocabulary(answers=samples.ANSWERS, words=self.questions.words, tokens=tokens)
        self.model = self.build(config.seed)
        self.inputs = self._inputs()
        self.model.prepare(self.inputs, np.arange(len(self.questions)))
        with torch.no_grad():
            # A layer that starts at zero would hide what comes before it, until training has moved it.
            for weight in filter(lambda each: each.requires_grad, self.model.parameters()):
                weight.add_(NUDGE * (weight.abs().mean() or 0.1) * torch.randn_like(weight))

    def build(self, seed: int) -> Model:
        used = [name for spec in self.modules.values() for name in (*spec.inputs, spec.output)]
        final = [name for name, spec in registry().all(ValueTypeSpec).items() if spec.final and used]
        config, reads = self.config.model_copy(update={"seed": seed}), self.spec.reads
        blueprint = Blueprint(
            config,
            settings_of(self.spec, config),
            self.modules,
            handlers(used if set(used) & set(final) else used + final[:1], config),
            self.vocabulary,
            (samples.FEATURE_SIZE + 4) * ("regions" in reads),
            samples.TEXT_SIZE * ("text" in reads),
        )
        with seeded(seed, "model"):
            return load(self.spec.network)(blueprint).eval()

    def _inputs(self) -> Inputs:
        reads = self.spec.reads
        regions = samples.SampleRegions() if "regions" in reads else None
        backend = FeatureSpec(name="samples", encoder=samples.SampleEncoder)
        features = Features(backend, "samples", Path(samples.__file__), None, FLOAT32) if "text" in reads else None
        scaling = Scaling.fit(regions, list(samples.IMAGES)) if regions else None
        senses = Senses(reads, registry().all(ModuleSpec), self.vocabulary, features, scaling, self.model.picture_size)
        return Inputs(self.questions, Imagery(regions, samples.picture), senses, cached=False)

    def batch(self, rows: list[int]) -> Batch:
        return self.model.collate(self.inputs)(np.array(rows))
