"""The training loop of every model and parser."""

import json
import time
from copy import deepcopy
from threading import Event

import torch

from nmn_core.base.console import say, track
from nmn_core.base.files import write_text
from nmn_core.base.process import deferred_stop
from nmn_core.base.seeds import seed_for
from nmn_core.base.weights import read_tensors, weights_digest
from nmn_core.network.losses import Losses
from nmn_core.training.callback import Progress
from nmn_core.training.callback_runner import Callbacks
from nmn_core.training.checkpoint import Position, restore_checkpoint, save_checkpoint
from nmn_core.training.learner import Learner
from nmn_core.training.optimizer import Optimizer
from nmn_schemas import NmnError


class Loop:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.config, self.folder, self.hardware = learner.config, learner.folder, learner.hardware
        self.optimizer = Optimizer(learner)
        self.callbacks = Callbacks(self.config, self.hardware)
        self.position = position = restore_checkpoint(self.folder.checkpoint, learner.networks, self.optimizer.inner)
        learner.require_behaviour(position.behaviour)
        for name in position.frozen:
            self.optimizer.parameters[name].requires_grad_(False)
        if position.callbacks:
            self.callbacks.restore(position.callbacks, read_tensors(self.folder.checkpoint)[0], self.hardware.device)
        done = position.epoch * learner.sampler.batches_per_epoch + position.batch
        model = next(iter(learner.networks.values()))
        self.progress = Progress(
            self.folder.path, self.config, model, self.optimizer.steps, done, list(position.metrics)
        )

    def fit(self) -> None:
        if self.position.epoch or self.position.batch:
            say(f"Resuming at epoch {self.position.epoch + 1}, batch {self.position.batch + 1}")
        elif self.learner.starts_trained:
            self._score_start()
        self.callbacks.tell("on_start", self.progress)
        try:
            with deferred_stop() as interrupt:
                while self.position.epoch < self.config.epochs and not self.position.stopped:
                    self._finish_epoch(self.train_epoch(interrupt))
        except KeyboardInterrupt:
            say(f"Stopped and saved. {self.folder.how_to_resume}")
            raise
        if self.position.stopped:
            say(f"A callback has ended training, in epoch {self.position.epoch}.")
        self._end()
        if self.position.best_epoch == 0:
            say("No epoch did as well on the held-out images as the first weights, so those are kept.")

    def _end(self) -> None:
        before = weights_digest(self.progress.model) if self.config.callbacks else None
        self.callbacks.tell("on_end", self.progress)
        if before and before != weights_digest(self.progress.model):
            say("A callback has changed the weights at the end, so those are kept, and not the best epoch's.")
            self.position.best_epoch = self.position.epoch
            if self.hardware.is_main:
                self.learner.keep_weights()

    def _require_equal_replicas(self) -> None:
        if self.config.callbacks and len(set(self.hardware.gather(weights_digest(self.progress.model)))) > 1:
            raise NmnError(
                "A callback has changed the weights in one process and not alike in the others. "
                "Set `every_process = True` in its class, and make the same change in each."
            )

    def _score_start(self) -> None:
        self.position.best, self.position.best_epoch = self.learner.validate(0, {})[0], 0
        say(f"Before training  held-out score {self.position.best:.1%}")
        if self.hardware.is_main:
            self.learner.keep_weights()

    def train_epoch(self, interrupt: Event) -> Losses:
        config, position, learner = self.config, self.position, self.learner
        length = learner.sampler.batches_per_epoch
        totals = torch.tensor(position.losses or [[0.0] * len(learner.terms)] * 2, device=self.hardware.device)
        saved = time.monotonic()
        started = saved - position.seconds
        for network in learner.networks.values():
            network.train()
        batches = learner.batches(position.epoch, position.batch)
        for batch in track(batches, f"Epoch {position.epoch + 1}/{config.epochs}", length - position.batch):
            step = position.epoch * length + position.batch
            torch.manual_seed(seed_for(config.seed, "dropout", step, self.hardware.rank))
            losses = self.optimizer.update(batch, step)
            totals += torch.stack(losses)
            position.batch += 1
            position.seconds = time.monotonic() - started
            self._after_update(step, losses)
            if self._callbacks_stop():
                break
            interrupted = self.hardware.any(interrupt.is_set())
            if interrupted or time.monotonic() - saved > config.checkpoint_seconds:
                position.losses = totals.tolist()
                self._save()
                saved = time.monotonic()
            if interrupted:
                raise KeyboardInterrupt
        return Losses(*totals)

    def _after_update(self, step: int, losses: Losses) -> None:
        self.progress.update = step + 1
        if self.callbacks.named:
            self.progress.loss = self.optimizer.loss(losses).item()
            self.progress.learning_rate = self.optimizer.rate(step)
            self.callbacks.tell("on_update", self.progress)

    def _callbacks_stop(self) -> bool:
        return bool(self.config.callbacks) and self.hardware.any(self.progress.stopping)

    def _finish_epoch(self, losses: Losses) -> None:
        position, epochs, weighed = self.position, self.config.epochs, self.optimizer.loss
        families = {
            name: value
            for name, value in zip(weighed.families, weighed.by_family(losses).tolist(), strict=True)
            if value
        }
        score, figures, line = self.learner.validate(position.epoch, families)
        number, loss = position.epoch + 1, weighed(losses).item()
        metrics = [*position.metrics, {"epoch": number, "loss": loss, **figures, "seconds": round(position.seconds, 2)}]
        say(f"Epoch {number:>{len(str(epochs))}}/{epochs}  loss {loss:.3f}  {line}  {position.seconds:.0f} s")
        if self.hardware.is_main:
            if score >= position.best:
                self.learner.keep_weights()
            write_text(self.folder.metrics, "".join(json.dumps(each) + "\n" for each in metrics))
        self.progress.metrics = deepcopy(metrics)
        self.callbacks.tell("on_epoch", self.progress)
        self._require_equal_replicas()
        self.position = Position(
            epoch=number,
            best=max(score, position.best),
            best_epoch=number if score >= position.best else position.best_epoch,
            metrics=metrics,
            stopped=self._callbacks_stop(),
        )
        self._save()

    def _save(self) -> None:
        if self.hardware.is_main:
            self.position.callbacks, tensors = self.callbacks.memory()
            self.position.frozen = [name for name, each in self.optimizer.parameters.items() if not each.requires_grad]
            self.position.behaviour = self.learner.behaviour()
            save_checkpoint(self.folder.checkpoint, self.learner.networks, self.optimizer.inner, self.position, tensors)
