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
from nmn_core.base.hardware import Hardware
from nmn_core.network.layers import RegionContext
from nmn_core.network.model import DataSize
from nmn_core.network.region_matrix import RegionMatrix
from nmn_core.runs.run_folder import RunFolder
from nmn_core.teaching.multi_task_loss import module_losses
from nmn_core.training.loop import Loop
from nmn_core.training.model_learner import ModelLearner
from nmn_plugins.models.nmn.defaults import scaled_defaults

FULL_GQA = DataSize(questions=1_075_062, images=82_374, answers=1842, scenes=85_638)
ONE_BY_ONE = 64
EPOCH = 3  # one in which some inputs are forced and some are not


def trainer_for(settings: dict, folder: Path) -> Loop:
    """What `nmn train` has built when it takes its first step."""
    return Loop(ModelLearner(RunFolder(folder), settings, None, optional=settings))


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


def batches(trainer: Loop, rows: list[np.ndarray]) -> list:
    guided = trainer.learner.guided
    return list(guided.of_rows(rows, EPOCH, [guided.probabilities(EPOCH)[0]] * len(rows)))


def step_case(trainer: Loop, repeats: int, calls: int = 1):
    """No batch is met twice, since kernels that were compiled for its very shapes would flatter the second time."""
    drawn = chain.from_iterable(map(trainer.learner.sampler.batches, count(EPOCH + 1)))
    ready = iter(batches(trainer, list(islice(drawn, repeats * calls))))
    trainer.learner.run.model.train()

    def case() -> int:
        chosen = [next(ready) for _ in range(repeats)]
        for batch in chosen:
            trainer.optimizer.update(batch, 100)
        return sum(len(batch.rows) for batch in chosen)

    return case


def one_by_one_case(trainer: Loop):
    """It is spared the optimizer's step, and shares the answers' tied weights between its questions."""
    model, singles = trainer.learner.run.model, batches(trainer, list(trainer.learner.training.rows[:ONE_BY_ONE, None]))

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


def epoch_case(trainer: Loop):
    seeds = count(1)

    def case() -> int:
        trainer.learner.sampler.config = trainer.config.model_copy(update={"seed": next(seeds)})
        trainer.position.epoch, trainer.position.batch = EPOCH, 0
        trainer.train_epoch(Event())
        return len(trainer.learner.training.rows)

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
        "lxmert_cache_kilobytes": cache.stat().st_size / len(default.learner.guided.inputs.questions) / 1000,
    }
