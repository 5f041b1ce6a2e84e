"""The interface of a model plugin."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load
from nmn_core.base.seeds import seeded
from nmn_core.network.batch import Batch
from nmn_core.network.blueprint import Blueprint
from nmn_core.network.calibration import Calibration
from nmn_core.network.executor import Trace
from nmn_core.network.inputs import Inputs
from nmn_core.network.losses import Losses
from nmn_schemas import Example, RunConfig

IMAGES_PER_BATCH = 64
WIDE_FEATURES = 512
MANY_QUESTIONS = 200_000


class DataSize(NamedTuple):
    """What a model's defaults may scale with."""

    questions: int
    images: int
    answers: int
    scenes: int
    features: int = 0  # per region, as the model receives them; 0 without regions
    cross_modal: bool = False  # region vectors depend on the question

    @property
    def large(self) -> bool:
        """As a whole published dataset is."""
        return self.questions > MANY_QUESTIONS

    def questions_per_image(self, batch_size: int) -> int:
        """Wide features repay projecting each image once for several questions, while a batch keeps enough images."""
        return max(1, batch_size // IMAGES_PER_BATCH) if self.features >= WIDE_FEATURES and not self.cross_modal else 1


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
    # That of its untrained runs. Training starts from it, and fits the run's own on the held-out images.
    calibration = Calibration()
    # Answers by which it says that it does not know. `ask` declines in their place.
    non_answers: tuple[str, ...] = ()
    # False where a part runs in the hardware's precision even in float32, so that a run cannot check its own code.
    repeatable = True
    # Its first weights answer well already, so they are kept unless an epoch does better on the held-out images.
    starts_trained = False

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint

    @classmethod
    def defaults(cls, size: DataSize, config: RunConfig) -> dict[str, Any]:
        """Settings, by their `--set` keys, that hold unless the dataset, a preset or the user says otherwise."""
        return {}

    @classmethod
    def answers(cls, settings: Any) -> list[str]:
        """Answers that it can give although training never shows them."""
        return []

    def prepare(self, inputs: Inputs, rows: np.ndarray) -> None:
        """Fills buffers from the training rows, once, before training and after any weights to fine-tune are loaded."""

    def collate(self, inputs: Inputs) -> Callable[..., Batch]:
        """The function that makes batches. Loader workers get it, so it must not hold the model."""
        return inputs.batch

    def difficulty(self, inputs: Inputs) -> np.ndarray | None:
        """Per question, a number that the curriculum sorts by. None leaves that to the programs."""
        return None

    @property
    def terms(self) -> dict[str, str]:
        """The names of the loss's terms, each with its family."""
        return {"answer": "answer"}

    def __call__(self, batch: Batch) -> Result:
        """In the batch's precision, also where a user's own loop calls it."""
        with batch.hardware.autocast() if batch.hardware else nullcontext():
            return super().__call__(batch)

    @abstractmethod
    def forward(self, batch: Batch) -> Result: ...

    def loss(self, batch: Batch, result: Result) -> Losses:
        assert batch.guidance
        answers = batch.guidance.answers
        total = functional.cross_entropy(result.logits.float(), answers, ignore_index=-1, reduction="sum")
        return Losses(total[None], (answers >= 0).sum(dtype=torch.float32)[None])


def build_model(blueprint: Blueprint) -> Model:
    """With its first weights, which follow from the seed."""
    with seeded(blueprint.config.seed, "model"):
        return load(model_spec(blueprint.config.model).network)(blueprint)
