"""What a training loop of the user's own needs: batches, the loss, and a way to save the result as a run."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nmn_core.base.files import atomic, write_text
from nmn_core.data.data import HELDOUT, Data
from nmn_core.data.fingerprints import Fingerprints
from nmn_core.data.training_set import TrainingSet
from nmn_core.network.batch import Batch
from nmn_core.runs.behaviour import write_weights
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.image_sources import image_fingerprints
from nmn_core.runs.new_records import extended
from nmn_core.runs.parsed_questions import training_questions
from nmn_core.scores.calibrating import calibrated
from nmn_core.scores.evaluation import ScoredSplit, evaluate, teacher_guide
from nmn_core.scores.scoring import require_answers
from nmn_core.teaching.guide import Guide
from nmn_core.teaching.multi_task_loss import MultiTaskLoss, Objective
from nmn_core.training.guided_batches import GuidedBatches, training_guide
from nmn_schemas import NmnError
from nmn_schemas.run_record import RUN_FORMAT


class _Pass(NamedTuple):
    guided: GuidedBatches
    fingerprints: Fingerprints
    images: list[str]


class OwnLoop:
    def __init__(self, run: FrozenRun) -> None:
        self.run = run
        self.objective = Objective(run.model, run.hardware)
        config = run.config
        self.weighed = MultiTaskLoss(
            list(self.objective.terms.values()), config.loss_weights, run.hardware.device, config.balance_modules
        )
        self._forgotten = list(self.objective.added.parameters())
        self._passes: dict[object, _Pass] = {}
        self._current: _Pass | None = None
        self._learned: dict[int, _Pass] = {}

    def batches(self, data: Data, split: str | None, epoch: int) -> Iterator[Batch]:
        key = (data.location, data.config.regions, split)
        if key not in self._passes:
            self._passes[key] = self._prepared(data, split)
        chosen = self._passes[key]
        for batch in filter(None, chosen.guided.of_epoch(epoch)):
            # A model answers a batch's own questions, so those about larger images come as batches of their own.
            for part in (replace(batch, larger=()), *batch.larger):
                self._current = chosen
                self.run.model.train(chosen.guided.forcing)
                yield part

    def _prepared(self, data: Data, split: str | None) -> _Pass:
        """Only the training questions are forced, and get dropout."""
        run = self.run
        given = data.questions(*data.train_splits)
        if run.parser is not None and not given.step_counts.all():
            given = training_questions(run.parser, data, None if run.model.rewrite else run.record.modules)[0]
        training = TrainingSet(data, given)
        is_training = split is None or [split] == data.train_splits
        if is_training:
            table, splits, rows = training.questions, training.splits, training.rows
        else:
            table, splits, rows = data.split_questions(split, run.images.heldout)
        require_answers(table, rows, data.location)
        found, questions = run.image_source(data, splits, table.images), rewritten(table, run.config)
        if is_training:
            guide = training_guide(run, training, questions, found.regions)
        elif "program" in run.spec.reads:
            guide = teacher_guide(run, data, run.inputs(questions, found), data.scenes(*splits), run.matcher)
        else:
            guide = Guide(questions, run.vocabulary, None)
        images = table.images_of(rows)
        guided = GuidedBatches(run, run.inputs(questions, found), guide, rows, forcing=is_training)
        return _Pass(guided, image_fingerprints(data, found, images), images)

    def parameters(self) -> list[nn.Parameter]:
        self._forgotten = []
        return [*self.run.model.parameters(), *self.objective.added.parameters()]

    def loss(self, batch: Batch) -> Tensor:
        if self._forgotten and torch.is_grad_enabled():
            raise NmnError("A loss term has weights of its own. Give the optimizer `run.parameters()`.")
        if torch.is_grad_enabled() and self._current and id(self._current) not in self._learned:
            self._learned[id(self._current)] = learned = self._current
            known = self.run.images
            known.trained = extended(known.trained, learned.images)
            known.add(learned.fingerprints)
        return self.weighed(self.objective(batch))

    def save(self, out: Path) -> Path:
        run = self.run
        if out.is_file() or out.exists() and any(out.iterdir()):
            raise NmnError(f"{out} is not empty. Choose another folder.")
        if run.blind is None:
            raise NmnError(f"{run.name} has no training data. Begin with start_run(init={run.name!r}, data=...).")
        run.record.own_loop = True
        run.record.format = RUN_FORMAT
        with atomic(out) as scratch:
            folder = RunFolder(scratch)
            write_text(folder.request, "{}")
            run.freeze(folder)
            write_weights(run, folder.weights)
            write_text(folder.report, json.dumps(self._report(), indent=1))
            if out.exists():
                out.rmdir()
        run.folder, run.unfinished = RunFolder(out), None
        return out

    def _report(self) -> dict[str, Any]:
        run, data = self.run, self.run.data()
        heldout = ScoredSplit(run, data, HELDOUT)
        calibration = calibrated(run, heldout.inputs, heldout.rows, run.model.calibration, heldout.parser)
        return evaluate(run, data) | {"calibration": calibration.model_dump()}
