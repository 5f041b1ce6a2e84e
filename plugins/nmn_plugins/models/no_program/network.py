from typing import Any

import torch
from torch import nn

from nmn_core import Batch, Blueprint, DataSize, Model, Projection, Result
from nmn_plugins.models.nmn.defaults import scaled_defaults
from nmn_schemas import RunConfig

GLIMPSES = 2


class Network(Model):
    """The question's vector attends over the regions, and a small classifier reads both."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        width = blueprint.settings.width
        self.question = nn.Sequential(nn.LayerNorm(blueprint.text_size), Projection(blueprint.text_size, width))
        self.regions = Projection(blueprint.region_size, width)
        self.queries = nn.Linear(width, GLIMPSES * width)
        self.classifier = nn.Sequential(
            Projection((GLIMPSES + 1) * width, width), nn.Linear(width, len(blueprint.vocabulary.answers))
        )

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        """The module network's schedule, so that the comparison is fair."""
        shared = scaled_defaults(size)
        schedule = {
            key: shared[key]
            for key in ("batch_size", "questions_per_image", "learning_rate", "weight_decay", "clip", "epochs")
        }
        return schedule | {
            "no-program.width": max(256, shared["nmn.width"]),
            "teacher_forcing": False,
            "multi_task": False,
        }

    def forward(self, batch: Batch) -> Result:
        assert batch.regions and batch.text
        question = self.question(batch.text.sentences)
        regions = batch.regions.per_image(self.regions)
        queries = self.queries(question).unflatten(1, (GLIMPSES, -1))
        seen = nn.functional.scaled_dot_product_attention(queries, regions, regions, batch.regions.mask[:, None])
        return Result(self.classifier(torch.cat([question, (seen * question[:, None]).flatten(1)], dim=1)))
