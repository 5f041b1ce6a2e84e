from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core import (
    Batch,
    Blueprint,
    Call,
    DataSize,
    Group,
    Inputs,
    Losses,
    ModularModel,
    RegionCall,
    RegionParts,
    Result,
)
from nmn_core.kit import RegionContext
from nmn_plugins.models.nmn.defaults import scaled_defaults
from nmn_schemas import RunConfig

LABELLED_QUESTIONS = 32  # per batch; each brings all its regions to the label loss
LABEL_TOPICS = ("name", "attribute")


class Network(ModularModel):
    extra_terms = ("labels",)
    parts: RegionParts
    text_mean: Tensor
    text_scale: Tensor
    answer_words: Tensor
    label_words: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        settings, vocabulary, size = blueprint.settings, blueprint.vocabulary, blueprint.text_size
        super().__init__(
            blueprint, RegionParts(blueprint, settings.width, settings.dropout, settings.tied, settings.favour_options)
        )
        # Row 0 stays zero, for words that training never saw.
        self.words = nn.Embedding(1 + len(vocabulary.words), size, padding_idx=0) if settings.learned_words else None
        self.register_buffer("text_mean", torch.zeros(size))
        self.register_buffer("text_scale", torch.ones(size))
        self.register_buffer("answer_words", torch.zeros(len(vocabulary.answers), size))
        self.register_buffer("label_words", torch.zeros(len(vocabulary.labels), size))

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        return scaled_defaults(size, config.epochs if "epochs" in config.model_fields_set else None)

    def prepare(self, inputs: Inputs, rows: np.ndarray) -> None:
        """Encoders put all words in a narrow cone, so text vectors are standardised over the vocabulary."""
        features, vocabulary = inputs.input_spec.features, self.blueprint.vocabulary
        assert features
        if not self.blueprint.config.init:
            words = features.words(vocabulary.words + vocabulary.answers)
            variance = words.var(dim=0)
            self.text_mean.copy_(words.mean(dim=0))
            self.text_scale.copy_(((variance + variance.mean()) / 2 + 1e-12).rsqrt())
        for buffer, listed in ((self.answer_words, vocabulary.answers), (self.label_words, vocabulary.labels)):
            buffer.copy_(self._standardised(features.words(listed).to(buffer.device)))

    def _standardised(self, text: Tensor) -> Tensor:
        return (text - self.text_mean.to(text.dtype)).mul_(self.text_scale.to(text.dtype))

    def argument_vectors(self, batch: Batch) -> Tensor:
        assert batch.text and batch.words is not None
        text = self._standardised(torch.lerp(batch.text.alone, batch.text.in_context, self.blueprint.settings.context))
        return text if self.words is None else text + self.words(batch.words + 1).to(text.dtype)

    def context(self, batch: Batch) -> RegionContext:
        assert batch.regions
        settings, regions = self.blueprint.settings, batch.regions
        if self.training and settings.feature_dropout:
            features = regions.features
            kept = functional.dropout(torch.ones_like(features[:, :1]), settings.feature_dropout)
            regions = regions._replace(stored=features * kept, repeats=None)
        return RegionContext(regions, self.parts.regions, self.argument_vectors(batch), self.answer_words)

    def calls(self, batch: Batch, context: RegionContext | None = None) -> Callable[[Group], Call]:
        shared = context or self.context(batch)
        return lambda group: RegionCall(batch, group, self.blueprint.modules[group.module], shared)

    def forward(self, batch: Batch) -> Result:
        context = self.context(batch)
        trace = self.trace(batch, self.calls(batch, context))
        return Result(self.answer_logits(trace), trace, context)

    @property
    def terms(self) -> dict[str, str]:
        return super().terms | {f"{topic} labels": "labels" for topic in LABEL_TOPICS}

    def loss(self, batch: Batch, result: Result) -> Losses:
        return Losses(
            *map(torch.cat, zip(super().loss(batch, result), self._label_loss(batch, result.extras), strict=True))
        )

    def _label_loss(self, batch: Batch, context: RegionContext) -> Losses:
        """The weak teacher's: Select's and the filters' scores should rank each region's detected label first."""
        assert batch.guidance
        if batch.guidance.labels is None or not self.blueprint.config.multi_task:
            return Losses(*self.text_mean.new_zeros(2, len(LABEL_TOPICS)))
        # A choice by row is the same however the batch is split between processes.
        chosen = np.flatnonzero(batch.rows % max(1, self.blueprint.config.batch_size // LABELLED_QUESTIONS) == 0)
        regions, labels = context.regions_of(chosen).flatten(0, 1), batch.guidance.labels[chosen].flatten(0, 1)
        sums = []
        for column, name in enumerate(LABEL_TOPICS):
            topic = self.parts.topic(name)
            logits = regions @ (topic.text(self.label_words) * topic.readout.weight).T
            sums.append(functional.cross_entropy(logits.float(), labels[:, column], ignore_index=-1, reduction="sum"))
        return Losses(torch.stack(sums), (labels >= 0).sum(dim=0, dtype=torch.float32))
