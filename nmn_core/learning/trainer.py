"""The trainer of every model: guided batches, and accuracy on the held-out images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nmn_core.encoding.inputs import Inputs
from nmn_core.learning.loader import load_batches
from nmn_core.learning.loop import Loop
from nmn_core.learning.sampler import Sampler, program_difficulty
from nmn_core.network.batch import Batch
from nmn_core.run import Run
from nmn_core.scores.prediction import predict_rows
from nmn_core.teaching.guide import Guide
from nmn_core.teaching.multi_task_loss import Losses
from nmn_core.teaching.teacher_forcing import flip_coins, forcing_probability
from nmn_schemas import RunConfig


@dataclass
class Course:
    """What a model is trained on."""

    inputs: Inputs
    guide: Guide
    rows: np.ndarray
    heldout: np.ndarray


class Trainer(Loop):
    def __init__(self, run: Run, course: Course) -> None:
        self.run, self.course = run, course
        difficulty = None
        if run.config.curriculum:
            difficulty = run.model.difficulty(course.inputs)
            difficulty = program_difficulty(course.inputs.questions) if difficulty is None else difficulty
        super().__init__(run.model, run.model, Sampler(course.rows, run.config, difficulty), run.folder, run.hardware)

    def batch_maker(self, epoch: int) -> Callable[[np.ndarray], Batch]:
        return partial(_guided_batch, self.model.collate(self.course.inputs), self.course.guide, self.config, epoch)

    def batches(self, epoch: int, first: int) -> Iterator[Batch | None]:
        rows = self.sampler.batches(epoch)[first:]
        return load_batches(self.batch_maker(epoch), rows, self.course.inputs, self.hardware, self.config.workers)

    def judge(self, losses: Losses) -> tuple[float, dict[str, Any], str]:
        course, loss = self.course, self.optimizer.loss
        predicted = predict_rows(self.run, course.inputs, course.heldout)
        accuracy = float((predicted == course.guide.answers[course.inputs.questions.answer[course.heldout]]).mean())
        families = {
            name: value for name, value in zip(loss.families, loss.by_family(losses).tolist(), strict=True) if value
        }
        forcing = forcing_probability(self.config, self.position.epoch)
        parts = ", ".join(f"{name} {value:.3f}" for name, value in families.items())
        line = f"({parts})  forcing {forcing:.2f}  held-out accuracy {accuracy:.1%}"
        return accuracy, {"losses": families, "forcing": forcing, "heldout_accuracy": accuracy}, line


def _guided_batch(collate: Any, guide: Guide, config: RunConfig, epoch: int, rows: np.ndarray) -> Batch:
    batch = collate(rows)
    batch.guidance = guide(batch, flip_coins(config, epoch, guide.questions.steps(rows).rows))
    return batch
