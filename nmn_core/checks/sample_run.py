"""A real model, built as a run builds it, with the sample images to run on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import registry
from nmn_core.checks import samples
from nmn_core.data.questions import Questions
from nmn_core.features.encoder import Scaling
from nmn_core.features.extraction import Extraction
from nmn_core.features.features import Features
from nmn_core.network.batch import Batch
from nmn_core.network.blueprint import make_blueprint, value_types
from nmn_core.network.inputs import ImageSource, Inputs, InputSpec
from nmn_core.network.model import Model, build_model
from nmn_core.runs.new_records import with_answers
from nmn_schemas import Example, FeatureSpec, ModelSpec, ModuleSpec, Program, RunConfig, Vocabulary, question_tokens

FLOAT32, BFLOAT16 = Hardware("cpu", "float32"), Hardware("cpu", "bfloat16")
NUDGE = 0.3


class SampleRun:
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
        self.vocabulary = with_answers(
            Vocabulary(answers=samples.ANSWERS, words=self.questions.words, tokens=tokens), (), spec
        )
        self.extraction = (
            Extraction(spec.extractor, config.settings.get(spec.extractor, {}), FLOAT32, given_boxes=True)
            if spec.extractor
            else None
        )
        self.regions = samples.SampleRegions(extraction=self.extraction) if "regions" in spec.reads else None
        self.model = self.build(config.seed)
        self.inputs = self._inputs()
        self.model.prepare(self.inputs, np.arange(len(self.questions)))
        with torch.no_grad():
            # A layer that starts at zero would hide what comes before it, until training has moved it.
            for weight in filter(lambda each: each.requires_grad, self.model.parameters()):
                weight.add_(NUDGE * (weight.abs().mean() or 0.1) * torch.randn_like(weight))

    def build(self, seed: int) -> Model:
        config, reads = self.config.model_copy(update={"seed": seed}), self.spec.reads
        region_size = self.regions.feature_size + 4 if self.regions else 0
        text_size = samples.TEXT_SIZE if "text" in reads else 0
        extractor = self.extraction.extractor if self.extraction else None
        blueprint = make_blueprint(config, self.modules, self.vocabulary, region_size, text_size, extractor)
        if self.modules and blueprint.types.keys().isdisjoint(final := registry().final_types()):
            blueprint.types |= value_types(final[:1], config)
        return build_model(blueprint).eval()

    def _inputs(self) -> Inputs:
        reads, regions = self.spec.reads, self.regions
        backend = FeatureSpec(name="samples", encoder=samples.SampleEncoder)
        features = Features(backend, "samples", Path(samples.__file__), None, FLOAT32) if "text" in reads else None
        scaling = Scaling.fit(regions, list(samples.IMAGES)) if regions and not self.extraction else None
        input_spec = InputSpec(
            reads, registry().all(ModuleSpec), self.vocabulary, features, scaling, self.model.picture_size
        )
        return Inputs(self.questions, ImageSource(regions, samples.picture), input_spec, cached=False)

    def batch(self, rows: list[int]) -> Batch:
        return self.model.collate(self.inputs)(np.array(rows))
