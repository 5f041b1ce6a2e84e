"""The training loop of every parser."""

import json
import time
from threading import Event
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from nmn_core.batch import Batch
from nmn_core.checkpoint import Position, deferred_stop, restore_checkpoint, save_checkpoint
from nmn_core.console import say, track
from nmn_core.files import write_text
from nmn_core.model import Model, Result
from nmn_core.multi_task_loss import Losses
from nmn_core.optimizer import Optimizer
from nmn_core.parsing import Parser, parser_examples
from nmn_core.questions import Questions
from nmn_core.sampler import Sampler, program_difficulty
from nmn_core.seeds import seed_for
from nmn_core.weights import named_weights, write_tensors

POOL = 16  # batches whose questions are sorted by length together
MOST_HELDOUT = 5000


class _Learner(nn.Module):
    """A parser as the model that `Optimizer` takes."""

    terms = {"the parser": "program"}

    def __init__(self, parser: Parser, questions: Questions) -> None:
        super().__init__()
        self.parser, self.questions = parser, questions

    def forward(self, batch: Batch) -> Result:
        return Result(self.parser.loss(list(parser_examples(self.questions, batch.rows, self.parser.grammar))))

    def loss(self, batch: Batch, result: Result) -> Losses:
        count = result.logits.new_full((1,), len(batch.rows), dtype=torch.float32)
        return Losses(result.logits * count, count)


class ParserTrainer:
    def __init__(self, parser: Parser, questions: Questions, rows: np.ndarray, heldout: np.ndarray) -> None:
        self.parser, self.folder = parser, parser.folder
        self.config, self.hardware = parser.blueprint.config, parser.hardware
        self.heldout = list(parser_examples(questions, heldout[:: -(-len(heldout) // MOST_HELDOUT)], parser.grammar))
        self.lengths = np.array([len(example.question) for example in questions])
        self.sampler = Sampler(rows, self.config, program_difficulty(questions) if self.config.curriculum else None)
        self.model = cast(Model, _Learner(parser, questions))
        steps = self.config.epochs * self.sampler.batches_per_epoch
        self.optimizer = Optimizer(self.model, self.config, self.hardware, steps)
        self.position = restore_checkpoint(self.folder.checkpoint, self.model, self.optimizer)

    def fit(self) -> None:
        if self.position.epoch or self.position.batch:
            say(f"Resuming at epoch {self.position.epoch + 1}, batch {self.position.batch + 1}")
        with deferred_stop() as stop:
            while self.position.epoch < self.config.epochs:
                self._finish_epoch(self._train_epoch(stop))

    def _batches(self, epoch: int) -> list[np.ndarray]:
        """Questions of like length go together, so that little of a batch is padding."""
        drawn, batches = self.sampler.batches(epoch), list[np.ndarray]()
        for first in range(0, len(drawn), POOL):
            rows = np.concatenate(pool := drawn[first : first + POOL])
            batches += np.array_split(rows[np.argsort(self.lengths[rows], kind="stable")], len(pool))
        order = np.random.default_rng(seed_for(self.config.seed, "batches", epoch)).permutation(len(batches))
        return [batches[at] for at in order]

    def _train_epoch(self, stop: Event) -> float:
        config, position, hardware = self.config, self.position, self.hardware
        batches = self._batches(position.epoch)[position.batch :]
        totals = torch.tensor(position.losses or [[0.0], [0.0]], device=hardware.device)
        started, saved = time.monotonic() - position.seconds, time.monotonic()
        self.parser.train()
        for rows in track(batches, f"Epoch {position.epoch + 1}/{config.epochs}", len(batches)):
            step = position.epoch * self.sampler.batches_per_epoch + position.batch
            torch.manual_seed(seed_for(config.seed, "dropout", step, hardware.rank))
            share = rows[hardware.rank :: hardware.processes]
            totals += torch.stack(self.optimizer.update(Batch(share) if share.size else None, step))
            position.batch += 1
            position.seconds = time.monotonic() - started
            stopping = hardware.any(stop.is_set())
            if stopping or time.monotonic() - saved > config.checkpoint_seconds:
                position.losses = totals.tolist()
                self._save()
                saved = time.monotonic()
            if stopping:
                say(f"Stopped and saved. To go on: nmn parser train --resume --out {self.folder.quoted}")
                raise KeyboardInterrupt
        return (totals[0] / totals[1]).item()

    def _finish_epoch(self, loss: float) -> None:
        position, score = self.position, self.parser.score(self.heldout)
        number, seconds = position.epoch + 1, round(position.seconds, 2)
        epoch: dict[str, Any] = {"epoch": number, "loss": loss, "heldout_score": score, "seconds": seconds}
        metrics = [*position.metrics, epoch]
        if self.hardware.is_main:
            if score >= position.best:
                write_tensors(self.folder.weights, named_weights(self.parser))
            write_text(self.folder.metrics, "".join(json.dumps(each) + "\n" for each in metrics))
            if self.config.tensorboard:
                from torch.utils.tensorboard import SummaryWriter

                with SummaryWriter(self.folder.path / "tensorboard") as writer:
                    writer.add_scalar("loss", loss, number)
                    writer.add_scalar("heldout_score", score, number)
        say(f"Epoch {number}/{self.config.epochs}  loss {loss:.3f}  held-out score {score:.1%}  {seconds:.0f} s")
        self.position = Position(epoch=number, best=max(score, position.best), metrics=metrics)
        self._save()

    def _save(self) -> None:
        if self.hardware.is_main:
            save_checkpoint(self.folder.checkpoint, self.model, self.optimizer, self.position)
