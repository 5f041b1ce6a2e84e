"""The checks of forcing schedules, loss terms and callbacks."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core.base.files import files_in
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.seeds import seeded
from nmn_core.base.settings import settings_of
from nmn_core.checks import samples
from nmn_core.checks.models import random_program
from nmn_core.checks.networks import gradients, trainable
from nmn_core.checks.sample_run import BFLOAT16, FLOAT32, SampleRun
from nmn_core.checks.suite import Suite, check, expect, expect_near, expect_same, expect_tensor
from nmn_core.network.batch import Batch
from nmn_core.network.losses import Losses, LossTerms
from nmn_core.network.teacher_forcing import forcing_probabilities
from nmn_core.runs.new_records import runnable_modules
from nmn_core.teaching.guide import Guide
from nmn_core.training.callback import Progress
from nmn_core.training.callback_runner import Callbacks
from nmn_schemas import DatasetSpec, ModuleSpec, Program

EPOCHS, UPDATES = 8, 3
# A score that rises and then falls, as a callback may wait for.
SCORES = (0.3, 0.5, 0.6, 0.59, 0.58, 0.57, 0.56, 0.55)


class ForcingSuite(Suite):
    def _table(self, epoch: int) -> np.ndarray:
        config = self.config.model_copy(update={"forcing": self.spec.name, "teacher_forcing": True})
        return forcing_probabilities(config, epoch, UPDATES, list(registry().all(ModuleSpec).values()))

    @check("output", "`probability(epoch, progress, module)` returns a number from 0 to 1, for every module.")
    def gives_probabilities(self) -> None:
        self.tables = [self._table(epoch) for epoch in range(self.config.epochs)]

    @check("resuming", "Compute it from the arguments and settings alone, with no randomness and no count of calls.")
    def follows_from_its_arguments(self) -> None:
        schedule = load(self.spec.schedule)(settings_of(self.spec, self.config), self.config)
        for epoch, table in reversed(list(enumerate(self.tables))):
            again = [
                schedule.probability(epoch, epoch / self.config.epochs, each)
                for each in registry().all(ModuleSpec).values()
            ]
            expect(np.allclose(again, table[0]), f"asked in another order, it gives other numbers for epoch {epoch}")


class LossSuite(Suite):
    """It runs on the trace of the model that `--set model=` names, by default the main one."""

    def _losses(self, rows: list[int], hardware: Hardware = FLOAT32, taught: bool = True) -> Losses:
        run = self.sample_run
        batch = run.batch(rows)
        batch.guidance = Guide(run.questions, run.vocabulary, None)(batch)
        assert batch.schedule and batch.guidance.targets is not None
        if taught:
            _make_up_targets(batch)
        batch = batch.to(hardware)
        with hardware.autocast():
            losses = self.terms(batch, run.model(batch).trace)
        expect_tensor(losses.sums, (len(self.terms.terms),), "the loss")
        return losses

    def _plain(self, hardware: Hardware = FLOAT32) -> Tensor:
        return torch.stack(self._losses(list(range(samples.PLAIN)), hardware)).detach()

    @check(
        "output",
        "`forward(trace, targets)` returns finite losses, one per step or question. Targets are NaN where they are "
        "unknown, and a batch may lack steps of a type.",
    )
    def is_finite(self) -> None:
        spec = model_spec(self.config.model)
        modules = runnable_modules(self.config, spec.modules or DatasetSpec.model_fields["modules"].default)
        programs = [_varied_program(modules, random.Random(row)) for row in range(samples.SHUFFLED)]
        self.sample_run = SampleRun(spec, self.config, modules, programs)
        self.terms = LossTerms([self.spec.name], self.sample_run.model.blueprint).eval()
        self._losses(list(range(samples.PLAIN)), taught=False)
        self._plain()

    @check("batch", "Each loss must follow from its own question, or several processes would not add up to one.")
    def batch_equals_single_questions(self) -> None:
        alone = torch.stack([torch.stack(self._losses([row])) for row in range(samples.PLAIN)]).sum(dim=0).detach()
        expect_same(alone, self._plain(), "one question at a time")

    @check("padding", "Leave out the regions where `trace.mask[trace.steps(type)]` is false, also from any mean.")
    def ignores_padding(self) -> None:
        padded, wide = (
            torch.stack(self._losses(rows)).detach() for rows in ([*range(samples.PLAIN), samples.WIDE], [samples.WIDE])
        )
        expect_same(padded - wide, self._plain(), "with padding")

    @check("gradients", "Keep detach, argmax and item off the way to the loss, and add a small number inside each log.")
    def gradients_arrive(self) -> None:
        for taught in (False, True):
            total = self._losses([*range(samples.PLAIN), samples.WIDE], taught=taught).sums.sum()
            arrived = gradients(total, trainable(self.sample_run.model) | trainable(self.terms))
        expect(any(each.any() for each in arrived.values()), "no gradient reaches any weight")

    @check("bfloat16", "Values and logits arrive in float32, but autocast lowers matrix products.")
    def runs_in_bfloat16(self) -> None:
        expect_near(self._plain(BFLOAT16), self._plain())


def _varied_program(modules: dict[str, ModuleSpec], draw: random.Random) -> Program:
    """With steps of as many types as can be, since a term may read any."""
    programs = [random_program(list(modules.values()), draw) for _ in range(20)]
    return max(programs, key=lambda program: len({modules[step.module].output for step in program}))


def _make_up_targets(batch: Batch) -> None:
    """Every step but the last is true at its first region, whatever batch it is in."""
    assert batch.schedule and batch.guidance and batch.guidance.targets is not None
    targets = batch.guidance.targets
    made_up = torch.zeros_like(targets).index_fill(1, torch.tensor(0), 1)
    if batch.regions:
        made_up[~batch.regions.mask[batch.schedule.questions]] = torch.nan
    made_up[batch.schedule.last] = targets[batch.schedule.last]
    targets.copy_(made_up)


class CallbackSuite(Suite):
    def _train(self, resumed_at: int | None = None) -> tuple[int, dict[str, bytes]]:
        """A made-up training. Returns how many updates it made, and the text files that were written."""
        config = self.config.model_copy(update={"callbacks": (self.spec.name,), "tensorboard": False, "epochs": EPOCHS})
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, seeded("callback"):
            progress = Progress(
                Path(folder), config, nn.Linear(2, 2), EPOCHS * UPDATES, learning_rate=config.learning_rate
            )
            callbacks = Callbacks(config, FLOAT32)
            callbacks.tell("on_start", progress)
            while progress.update < progress.updates and not progress.stopping:
                progress.update += 1
                progress.loss = 1 / progress.update
                callbacks.tell("on_update", progress)
                if progress.update % UPDATES == 0 or progress.stopping:
                    figures = {
                        "losses": {"answer": progress.loss},
                        "forcing": 0.0,
                        "heldout_accuracy": SCORES[progress.epoch],
                    }
                    progress.metrics.append(
                        {"epoch": progress.epoch + 1, "loss": progress.loss, **figures, "seconds": 1.0}
                    )
                    callbacks.tell("on_epoch", progress)
                if progress.update == resumed_at:
                    memory, callbacks = callbacks.memory(), Callbacks(config, FLOAT32)
                    callbacks.restore(*memory, FLOAT32.device)
                    callbacks.tell("on_start", progress)
            callbacks.tell("on_end", progress)
            contents = {file.name: file.read_bytes() for file in files_in(Path(folder))}
        return progress.update, {name: content for name, content in contents.items() if b"\0" not in content}

    @check("output", "Each of `on_start`, `on_update`, `on_epoch` and `on_end` takes one `Progress`.")
    def runs_through(self) -> None:
        self.whole = self._train()

    @check(
        "resuming",
        "`on_start` runs again after a stop, so set first values in `__init__`, and append to files. Only attributes "
        "that hold numbers, text, tensors, or lists and dicts of those are saved.",
    )
    def goes_on_after_a_stop(self) -> None:
        repeats = self._train() == self.whole  # One that writes the time of day cannot be compared.
        for update in (UPDATES + 1, 4 * UPDATES):
            updates, files = self._train(resumed_at=update)
            expect(updates == self.whole[0], f"when resumed, it stops after {updates} updates and not {self.whole[0]}")
            expect(files == self.whole[1] or not repeats, "when resumed, it leaves other files behind")
