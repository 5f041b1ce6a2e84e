"""The training loop of every model and parser."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from threading import Event
from typing import Any

import torch
from torch import nn

from nmn_core.console import say, track
from nmn_core.hardware import Hardware
from nmn_core.learning.checkpoint import Position, restore_checkpoint, save_checkpoint
from nmn_core.learning.metrics import record_epoch
from nmn_core.learning.optimizer import Optimizer
from nmn_core.learning.sampler import Sampler
from nmn_core.network.batch import Batch
from nmn_core.network.model import Model
from nmn_core.run_folder import TrainingFolder
from nmn_core.seeds import seed_for
from nmn_core.signals import deferred_stop
from nmn_core.teaching.multi_task_loss import Losses
from nmn_core.weights import named_weights, write_tensors


class Loop(ABC):
    def __init__(
        self, model: Model, kept: nn.Module, sampler: Sampler, folder: TrainingFolder[Any], hardware: Hardware
    ) -> None:
        """The weights of `kept` are saved after each epoch that is the best so far."""
        self.model, self.kept, self.sampler, self.folder, self.hardware = model, kept, sampler, folder, hardware
        self.config = sampler.config
        self.optimizer = Optimizer(model, self.config, hardware, self.config.epochs * sampler.batches_per_epoch)
        self.position = restore_checkpoint(folder.checkpoint, model, self.optimizer.inner)

    @abstractmethod
    def batches(self, epoch: int, first: int) -> Iterator[Batch | None]:
        """This process's share of the epoch's batches, from the `first` on."""

    @abstractmethod
    def judge(self, losses: Losses) -> tuple[float, dict[str, Any], str]:
        """After an epoch: its held-out score, its metrics, and those as a line to print."""

    def fit(self) -> None:
        if self.position.epoch or self.position.batch:
            say(f"Resuming at epoch {self.position.epoch + 1}, batch {self.position.batch + 1}")
        try:
            with deferred_stop() as stop:
                while self.position.epoch < self.config.epochs:
                    self._finish_epoch(self.train_epoch(stop))
        except KeyboardInterrupt:
            say(f"Stopped and saved. {self.folder.how_to_resume}")
            raise

    def train_epoch(self, stop: Event) -> Losses:
        config, position, length = self.config, self.position, self.sampler.batches_per_epoch
        totals = torch.tensor(position.losses or [[0.0] * len(self.model.terms)] * 2, device=self.hardware.device)
        started, saved = time.monotonic() - position.seconds, time.monotonic()
        self.model.train()
        batches = self.batches(position.epoch, position.batch)
        for batch in track(batches, f"Epoch {position.epoch + 1}/{config.epochs}", length - position.batch):
            step = position.epoch * length + position.batch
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
                raise KeyboardInterrupt
        return Losses(*totals)

    def _finish_epoch(self, losses: Losses) -> None:
        position, epochs, (score, figures, line) = self.position, self.config.epochs, self.judge(losses)
        number, loss = position.epoch + 1, self.optimizer.loss(losses).item()
        metrics = [*position.metrics, {"epoch": number, "loss": loss, **figures, "seconds": round(position.seconds, 2)}]
        say(f"Epoch {number:>{len(str(epochs))}}/{epochs}  loss {loss:.3f}  {line}  {position.seconds:.0f} s")
        if self.hardware.is_main:
            if score >= position.best:
                write_tensors(self.folder.weights, named_weights(self.kept))
            record_epoch(self.folder, self.config, metrics)
        self.position = Position(epoch=number, best=max(score, position.best), metrics=metrics)
        self._save()

    def _save(self) -> None:
        if self.hardware.is_main:
            save_checkpoint(self.folder.checkpoint, self.model, self.optimizer.inner, self.position)
