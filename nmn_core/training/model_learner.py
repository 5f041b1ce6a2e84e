"""A model in training: guided batches, and accuracy on the held-out images."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nmn_core.base.console import say
from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat
from nmn_core.base.weights import load_weights
from nmn_core.network.batch import Batch
from nmn_core.network.losses import Losses
from nmn_core.network.values import Exact
from nmn_core.runs.behaviour import behaviour, require_behaviour, write_weights
from nmn_core.runs.folders import RunFolder, TrainingFolder
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.parsed_questions import declined_note
from nmn_core.scores.calibrating import calibrated
from nmn_core.scores.evaluation import evaluate
from nmn_core.scores.prediction import predict_rows
from nmn_core.teaching.multi_task_loss import Objective
from nmn_core.training.checkpoint import named_parameters
from nmn_core.training.configuration import absolute_paths
from nmn_core.training.guided_batches import GuidedBatches
from nmn_core.training.learner import Learner
from nmn_core.training.preparation import Preparation, stages_of
from nmn_core.training.stages import run_stages
from nmn_schemas import LOCAL, NmnError, RunConfig, suggest
from nmn_schemas.run_record import RunRecord

TRIED_BATCHES = 3


class ModelLearner(Learner):
    folder_kind = RunFolder

    def prepare(self, request: Flat, record: RunRecord | None, may_be_unused: Collection[str] = ()) -> None:
        folder = self.folder
        prepared = Preparation.begin(folder, request, record, may_be_unused)
        run_stages(stages_of(prepared), prepared.data.location, f"Train, and score {prepared.data.scored_split()}")
        self.run, self.training = prepared.run, prepared.training
        self.config, self.hardware = self.run.config, self.run.hardware
        self.objective = checked_objective(self.run, prepared.request.keys() - set(may_be_unused))
        self.terms = self.objective.terms
        self.starts_trained = self.run.model.starts_trained
        self.networks = {"": self.run.model, "losses.": self.objective.added}
        self.guided = GuidedBatches(self.run, prepared.inputs, prepared.guide, self.training.rows)
        self.sampler = self.guided.sampler
        if not folder.checkpoint.exists():
            prepared.start_weights()
            self._require_gradients()
        self.declined = prepared.declined
        self._announce()
        self.hardware.gather(None)
        if self.hardware.is_main and record is None:
            self.run.freeze(folder)

    @classmethod
    def normal_request(cls, request: Flat) -> Flat:
        return absolute_paths(request)

    @classmethod
    def folder_name(cls, asked: RunConfig) -> str:
        base = RunFolder(Path(asked.init or ""))
        return base.read_record().config.model if asked.init and base.started else asked.model

    @classmethod
    def require_same_data(cls, folder: TrainingFolder[Any], record: Any) -> None:
        prepared = Preparation.begin(RunFolder(folder.path), {}, record)
        prepared.settle_defaults()
        prepared.parse()
        prepared.choose_questions()

    def batches(self, epoch: int, first: int) -> Iterator[Batch | None]:
        return self.guided.of_epoch(epoch, first)

    def losses(self, batch: Batch) -> Losses:
        return self.objective(batch)

    def validate(self, epoch: int, families: dict[str, float]) -> tuple[float, dict[str, Any], str]:
        guided, heldout = self.guided, self.training.heldout
        accuracy = float((predict_rows(self.run, guided.inputs, heldout) == guided.guide.answers[heldout]).mean())
        table = guided.probabilities(epoch)
        forcing = round(float(table.mean()), 9) if table.size else 0.0
        figures = {"losses": families, "forcing": forcing, "heldout_accuracy": accuracy}
        if table.size and np.ptp(table, axis=1).any():
            figures["forcing_by_module"] = dict(
                zip(guided.inputs.questions.modules, table.mean(axis=0).tolist(), strict=True)
            )
        parts = ", ".join(f"{name} {value:.3f}" for name, value in families.items())
        return accuracy, figures, f"({parts})  forcing {forcing:.2f}  held-out accuracy {accuracy:.1%}"

    def keep_weights(self) -> None:
        write_weights(self.run, self.folder.weights)

    def report(self) -> dict[str, Any]:
        load_weights(self.run.model, self.folder.weights)
        run, data = self.run, self.training.data
        parser = None if data.questions(*data.train_splits).step_counts.any() else run.parser
        calibration = calibrated(run, self.guided.inputs, self.training.heldout, run.model.calibration, parser)
        return evaluate(run, data) | {
            "calibration": calibration.model_dump(),
            "left_out_of_training": self.declined,
        }

    @torch.no_grad()
    def culprit(self, batch: Batch) -> str | None:
        with self.hardware.autocast():
            trace = self.run.model(batch).trace
        for group, output in zip(trace.schedule.groups, trace.outputs, strict=True) if trace else ():
            if not (output.value if isinstance(output, Exact) else output).isfinite().all():
                return f"the module {group.module}"
        return next(filter(None, map(self.culprit, batch.larger)), None)

    def behaviour(self) -> dict[str, list[float]]:
        return behaviour(self.run)

    def require_behaviour(self, stored: dict[str, list[float]]) -> None:
        require_behaviour(self.run, stored)

    def _require_gradients(self) -> None:
        """An added term that has a value and no gradient would be logged in every epoch, and change nothing."""
        added = list(self.objective.added.terms)
        if not added:
            return
        weights = [each for each in named_parameters(self.networks).values() if each.requires_grad]
        valued, sloped = set(), set()
        self.run.model.eval()
        for batch in filter(None, islice(self.batches(self.config.epochs - 1, 0), TRIED_BATCHES)):
            for name, total in zip(added, self.objective(batch).sums[-len(added) :], strict=True):
                gradients = torch.autograd.grad(total, weights, retain_graph=True, allow_unused=True)
                valued |= {name} if total != 0 else set()
                sloped |= {name} if any(each is not None and each.any() for each in gradients) else set()
        valued, sloped = (set().union(*self.hardware.gather(each)) for each in (valued, sloped))
        for name in sorted(valued - sloped):
            if self.config.loss_weights.get(self.terms[name].lower(), 1):
                raise NmnError(
                    f"The loss term {name!r} has no gradient, so it could change no weight. Keep detach, argmax, round "
                    f"and comparisons off the way to it, or only log it with --set loss_weights.{self.terms[name]}=0."
                )

    def _announce(self) -> None:
        run, config, training = self.run, self.config, self.training
        training.announce(training.rows, training.heldout)
        if config.parser:
            say(f"Parser: {config.parser}, for the questions that have no program")
        if self.declined:
            say(declined_note(self.declined, "are left out of training, and listed in report.json"))
        if run.features:
            local = " (compact, pre-trained on training questions)" if config.encoder == LOCAL else ""
            say(f"Encoder: {config.features}, {config.encoder}{local}")
        named = registry().modules(config.modules) if "program" in run.spec.reads else {}
        if unasked := [name for name in named if name not in training.questions.modules]:
            say(
                f"No training question uses {', '.join(unasked)}, so it stays untrained. "
                "With a symbolic body and scene "
                "graphs, --set synthesize=10 makes questions for it."
            )
        parameters = sum(each.numel() for each in run.model.parameters())
        say(f"Model: {config.model}, {parameters:,} parameters, on {run.hardware.device} in {run.hardware.precision}")


def checked_objective(run: FrozenRun, keys: Iterable[str]) -> Objective:
    objective = Objective(run.model, run.hardware)
    families = {name.lower() for name in objective.terms.values()}
    for head, _, name in (key.partition(".") for key in keys):
        if head == "loss_weights" and name and name not in families:
            raise NmnError(f"loss_weights.{name} names no part of this model's loss. {suggest(name, families)}")
    return objective
