"""The interface of a model plugin."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core.network.batch import Batch
from nmn_core.network.executor import Trace
from nmn_core.network.values import ValueType
from nmn_core.teaching.multi_task_loss import Losses
from nmn_schemas import Example, ModuleSpec, RunConfig
from nmn_schemas.run_record import Vocabulary

if TYPE_CHECKING:
    from nmn_core.encoding.inputs import Inputs


@dataclass
class Blueprint:
    """All that a model is built from. A run stores it, and so is rebuilt the same whatever else is installed."""

    config: RunConfig
    settings: Any  # the model's own
    modules: dict[str, ModuleSpec]
    types: dict[str, ValueType]
    vocabulary: Vocabulary
    region_size: int = 0
    text_size: int = 0


class DataSize(NamedTuple):
    """What a model's defaults may scale with."""

    questions: int
    images: int
    answers: int
    scenes: int


class Result(NamedTuple):
    logits: Tensor  # (questions, answers)
    trace: Trace | None = None
    extras: Any = None  # whatever else the model's `loss` needs


class Model(nn.Module):
    # A model that runs other modules than the dataset's maps each example to one with its own program.
    rewrite: Callable[[Example, Any], Example] | None = None
    # (width, height) of `Batch.pixels`, for a model that reads them.
    picture_size: tuple[int, int] = (224, 224)
    # Families of the loss, other than value types, that `loss_weights` may name.
    extra_terms: tuple[str, ...] = ()

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        """Settings, by their `--set` keys, that hold unless the dataset, a preset or the user says otherwise."""
        return {}

    def prepare(self, inputs: "Inputs", rows: np.ndarray) -> None:
        """Fills buffers from the training rows, once, before training and after any weights to fine-tune are loaded."""

    def collate(self, inputs: "Inputs") -> Callable[..., Batch]:
        """The function that makes batches. Loader workers get it, so it must not hold the model."""
        return inputs.batch

    def difficulty(self, inputs: "Inputs") -> np.ndarray | None:
        """Per question, a number that the curriculum sorts by. None leaves that to the programs."""
        return None

    @property
    def terms(self) -> dict[str, str]:
        """The names of the loss's terms, each with its family."""
        return {"answer": "answer"}

    @abstractmethod
    def forward(self, batch: Batch) -> Result: ...

    def loss(self, batch: Batch, result: Result) -> Losses:
        assert batch.guidance
        answers = batch.guidance.answers
        total = functional.cross_entropy(result.logits.float(), answers, ignore_index=-1, reduction="sum")
        return Losses(total[None], (answers >= 0).sum(dtype=torch.float32)[None])
