"""A training step at GQA's sizes, beside the same modules run one question at a time, and beside the floor."""

from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path
from threading import Event

import numpy as np
import torch
from timing import rates
from workloads import REGIONS, write_gqa, write_lxmert

from nmn_core import RegionCall
from nmn_core.datasets.data import Data
from nmn_core.hardware import Hardware
from nmn_core.learning.loader import load_batches
from nmn_core.learning.new_run import new_run
from nmn_core.learning.recipe import resolve
from nmn_core.learning.trainer import Trainer
from nmn_core.learning.training import prepare_course
from nmn_core.learning.training_set import TrainingSet
from nmn_core.network.layers import RegionContext
from nmn_core.network.model import DataSize
from nmn_core.network.region_matrix import RegionMatrix
from nmn_core.run_folder import RunFolder
from nmn_core.teaching.multi_task_loss import module_losses
from nmn_plugins.models.nmn.defaults import scaled_defaults

FULL_GQA = DataSize(questions=1_075_062, images=82_374, answers=1842, scenes=85_638)
ONE_BY_ONE = 64
EPOCH = 3  # one in which some inputs are forced and some are not


def trainer_for(settings: dict, folder: Path) -> Trainer:
    """What `nmn train` has built when it takes its first step."""
    hardware = Hardware(settings["device"], settings.get("precision", "auto"))
    training = TrainingSet(Data(resolve(settings)))
    run = new_run(RunFolder(folder), training, hardware)
    return Trainer(run, prepare_course(run, training))


def gqa_settings(folder: Path, device: str) -> dict:
    """The defaults that full GQA gets."""
    paths = {"data": folder / "data", "regions": folder / "data" / "regions.h5", "encoder": folder / "lxmert"}
    return (
        scaled_defaults(FULL_GQA)
        | {key: str(path) for key, path in paths.items()}
        | {"device": device, "heldout": 0.01}
    )


def prepare(folder: Path, records: list[dict], questions: int) -> None:
    write_gqa(folder / "data", records, questions, feature_size=16)
    write_lxmert(folder / "lxmert", records, visual_feat_dim=16, l_layers=0, r_layers=0, x_layers=0)


class Unshared(RegionContext):
    """A step's own view of its question: it projects the regions again if it scores them."""

    def __init__(self, model, batch, computed: dict) -> None:
        self.model, self.matrix, self.computed = model, batch.regions.features, computed
        self.features, self.answer_words = RegionMatrix(self.matrix), model.answer_words
        self.arguments = model.argument_vectors(batch)

    @cached_property
    def projected(self) -> RegionMatrix:
        return RegionMatrix(self.matrix, self.model.parts.regions)


def batches(trainer: Trainer, rows: list[np.ndarray]) -> list:
    return list(load_batches(trainer.batch_maker(EPOCH), rows, trainer.course.inputs, trainer.hardware, 0))


def step_case(trainer: Trainer, repeats: int, calls: int = 1):
    """No batch is met twice, since kernels that were compiled for its very shapes would flatter the second time."""
    drawn = chain.from_iterable(map(trainer.sampler.batches, count(EPOCH + 1)))
    ready = iter(batches(trainer, list(islice(drawn, repeats * calls))))
    trainer.run.model.train()

    def case() -> int:
        chosen = [next(ready) for _ in range(repeats)]
        for batch in chosen:
            trainer.optimizer.update(batch, 100)
        return sum(len(batch.rows) for batch in chosen)

    return case


def one_by_one_case(trainer: Trainer):
    """It is spared the optimizer's step, and shares the answers' tied weights between its questions."""
    model, singles = trainer.run.model, batches(trainer, list(trainer.course.rows[:ONE_BY_ONE, None]))

    def case() -> int:
        total, computed = 0, {}
        for batch in singles:

            def call(group, batch=batch):
                return RegionCall(batch, group, model.blueprint.modules[group.module], Unshared(model, batch, computed))

            trace = model.trace(batch, call)
            total += module_losses(trace, batch.guidance.targets, model.blueprint.types).sums.sum()
        total.backward()
        return len(singles)

    return case


def floor_case(hardware: Hardware, size: int, repeats: int):
    layer = torch.nn.Linear(768, 768).to(hardware.device, hardware.dtype)
    regions, gradient = torch.randn(2, size * REGIONS, 768).to(hardware.device, hardware.dtype)

    def case() -> int:
        for _ in range(repeats):
            layer(regions).backward(gradient)
        return size * repeats

    return case


def epoch_case(trainer: Trainer):
    seeds = count(1)

    def case() -> int:
        trainer.sampler.config = trainer.config.model_copy(update={"seed": next(seeds)})
        trainer.position.epoch, trainer.position.batch = EPOCH, 0
        trainer.train_epoch(Event())
        return len(trainer.course.rows)

    return case


def measure(folder: Path, device: str, rounds: int) -> dict:
    settings = gqa_settings(folder, device) | {"checkpoint_seconds": 1e9}
    default, exact = (trainer_for(settings | {"precision": each}, folder / each) for each in ("auto", "float32"))
    size, repeats = default.config.batch_size, 2 if default.hardware.device.type == "cpu" else 20
    speed = rates(
        {
            "one question at a time, float32": one_by_one_case(exact),
            "step, float32": step_case(exact, repeats, rounds + 1),
            "floor, float32": floor_case(exact.hardware, size, repeats),
            "step, default": step_case(default, repeats, rounds + 1),
            "floor, default": floor_case(default.hardware, size, repeats),
            "epoch, default": epoch_case(default),
        },
        rounds,
    )
    baseline, step = speed["one question at a time, float32"], speed["step, default"]
    cache = min((folder / "cache").glob("encodings-*.h5"), key=lambda path: path.stat().st_size)
    return {
        "questions_per_second": speed,
        "default_precision": default.hardware.precision,
        "step_float32": speed["step, float32"] / baseline,
        "step_default": step / baseline,
        "step_over_floor": step / speed["floor, default"],
        "step_over_floor_float32": speed["step, float32"] / speed["floor, float32"],
        "epoch_over_step": speed["epoch, default"] / step,
        "lxmert_cache_kilobytes": cache.stat().st_size / len(default.course.inputs.questions) / 1000,
    }
