"""The training loop of every model."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import torch

from nmn_core.batch import Batch
from nmn_core.checkpoint import Position, deferred_stop, restore_checkpoint, save_checkpoint
from nmn_core.console import say, track
from nmn_core.guide import Guide
from nmn_core.inputs import Inputs
from nmn_core.loader import load_batches
from nmn_core.metrics import report_epoch
from nmn_core.multi_task_loss import Losses
from nmn_core.optimizer import Optimizer
from nmn_core.prediction import predict_rows
from nmn_core.run import Run
from nmn_core.sampler import Sampler, program_difficulty
from nmn_core.seeds import seed_for
from nmn_core.teacher_forcing import flip_coins, forcing_probability
from nmn_core.weights import named_weights, write_tensors
from nmn_schemas import RunConfig


@dataclass
class Course:
    """What a model is trained on."""

    inputs: Inputs
    guide: Guide
    rows: np.ndarray
    heldout: np.ndarray


class Trainer:
    def __init__(self, run: Run, course: Course) -> None:
        self.run, self.course, self.config, self.hardware = run, course, run.config, run.hardware
        difficulty = None
        if self.config.curriculum:
            difficulty = run.model.difficulty(course.inputs)
            difficulty = program_difficulty(course.inputs.questions) if difficulty is None else difficulty
        self.sampler = Sampler(course.rows, self.config, difficulty)
        self.optimizer = Optimizer(
            run.model, self.config, run.hardware, self.config.epochs * self.sampler.batches_per_epoch
        )
        self.position = restore_checkpoint(run.folder.checkpoint, run.model, self.optimizer)

    def fit(self) -> None:
        if self.position.epoch or self.position.batch:
            say(f"Resuming at epoch {self.position.epoch + 1}, batch {self.position.batch + 1}")
        with deferred_stop() as stop:
            while self.position.epoch < self.config.epochs:
                losses = self.train_epoch(stop)
                self._finish_epoch(losses)

    def batch_maker(self, epoch: int) -> Callable[[np.ndarray], Batch]:
        return partial(_guided_batch, self.run.model.collate(self.course.inputs), self.course.guide, self.config, epoch)

    def train_epoch(self, stop: Event) -> Losses:
        config, position, course, model = self.config, self.position, self.course, self.run.model
        rows = self.sampler.batches(position.epoch)[position.batch :]
        totals = torch.tensor(position.losses or [[0.0] * len(model.terms)] * 2, device=self.hardware.device)
        started, saved = time.monotonic() - position.seconds, time.monotonic()
        model.train()
        batches = load_batches(self.batch_maker(position.epoch), rows, course.inputs, self.hardware, config.workers)
        for batch in track(batches, f"Epoch {position.epoch + 1}/{config.epochs}", len(rows)):
            step = position.epoch * self.sampler.batches_per_epoch + position.batch
            torch.manual_seed(seed_for(config.seed, "dropout", step, self.hardware.rank))
            totals += torch.stack(self.optimizer.update(batch, step))
            position.batch += 1
            position.seconds = time.monotonic() - started
            stopping = self.hardware.any(stop.is_set())
            if stopping or time.monotonic() - saved > config.checkpoint_seconds:
                position.losses = totals.tolist()
                self._save()
                saved = time.monotonic()
            if stopping:
                say(f"Stopped and saved. To go on: nmn train --resume --out {self.run.folder.quoted}")
                raise KeyboardInterrupt
        return Losses(*totals)

    def _finish_epoch(self, losses: Losses) -> None:
        course, position, loss = self.course, self.position, self.optimizer.loss
        predicted = predict_rows(self.run, course.inputs, course.heldout)
        accuracy = float((predicted == course.guide.answers[course.inputs.questions.answer[course.heldout]]).mean())
        families = dict(zip(loss.families, loss.by_family(losses).tolist(), strict=True))
        epoch: dict[str, Any] = {
            "epoch": position.epoch + 1,
            "loss": loss(losses).item(),
            "losses": {name: value for name, value in families.items() if value},
            "forcing": forcing_probability(self.config, position.epoch),
            "heldout_accuracy": accuracy,
            "seconds": round(position.seconds, 2),
        }
        metrics = [*position.metrics, epoch]
        if self.hardware.is_main:
            if accuracy >= position.best:
                write_tensors(self.run.folder.weights, named_weights(self.run.model))
            report_epoch(self.run.folder, self.config, metrics)
        self.position = Position(epoch=position.epoch + 1, best=max(accuracy, position.best), metrics=metrics)
        self._save()

    def _save(self) -> None:
        if self.hardware.is_main:
            save_checkpoint(self.run.folder.checkpoint, self.run.model, self.optimizer, self.position)


def _guided_batch(collate: Any, guide: Guide, config: RunConfig, epoch: int, rows: np.ndarray) -> Batch:
    batch = collate(rows)
    batch.guidance = guide(batch, flip_coins(config, epoch, guide.questions.steps(rows).rows))
    return batch
