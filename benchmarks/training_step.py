"""A training step at GQA's sizes, beside a plain loop over its questions, and beside the floor."""

from itertools import chain, count, islice
from pathlib import Path
from threading import Event

import numpy as np
import torch
from plain_loop import PlainLoop, Question
from timing import rates
from torch.utils._python_dispatch import TorchDispatchMode
from workloads import REGIONS, write_gqa, write_lxmert

from nmn_core.base.hardware import Hardware
from nmn_core.network.model import DataSize
from nmn_core.runs.folders import RunFolder
from nmn_core.training.loop import Loop
from nmn_core.training.model_learner import ModelLearner
from nmn_plugins.models.nmn.defaults import scaled_defaults

FULL_GQA = DataSize(questions=1_075_062, images=82_374, answers=1842, scenes=85_638)
ONE_BY_ONE = 128
SIZE, DETECTOR_SIZE = 768, 2048
EPOCH = 3  # one in which some inputs are forced and some are not


def trainer_for(settings: dict, folder: Path) -> Loop:
    """What `nmn train` has built when it takes its first step."""
    learner = ModelLearner(RunFolder(folder))
    learner.prepare(settings, None, may_be_unused=settings)
    return Loop(learner)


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
    run, training, device = trainer.learner.run, trainer.learner.training, trainer.hardware.device
    model = PlainLoop(run.model.blueprint.modules, SIZE, len(run.vocabulary.answers)).to(device)
    programs = [training.questions[row].program for row in trainer.learner.sampler.batches(0)[0][:ONE_BY_ONE]]
    questions = [
        Question(
            each,
            *torch.randn(REGIONS + len(each), SIZE, device=device).split([REGIONS, len(each)]),
            torch.tensor(0, device=device),
        )
        for each in programs
    ]

    def case() -> int:
        model.zero_grad()
        sum(map(model, questions)).backward()
        return len(questions)

    return case


class OperationCount(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.operations += not operation.is_view
        return operation(*arguments, **(keywords or {}))


def step_operations(trainer: Loop) -> int:
    step = step_case(trainer, 1)
    with OperationCount() as counted:
        step()
    return counted.operations


def floor_case(hardware: Hardware, size: int, repeats: int):
    layer = torch.nn.Linear(SIZE, SIZE).to(hardware.device, hardware.dtype)
    regions, gradient = torch.randn(2, size * REGIONS, SIZE).to(hardware.device, hardware.dtype)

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
        "step_operations": step_operations(default),
        "step_operations_float32": step_operations(exact),
        "step_over_floor": step / speed["floor, default"],
        "step_over_floor_float32": speed["step, float32"] / speed["floor, float32"],
        "epoch_over_step": speed["epoch, default"] / step,
        "lxmert_cache_kilobytes": cache.stat().st_size / len(default.learner.guided.inputs.questions) / 1000,
    }


def prepare_shared(folder: Path, records: list[dict], questions: int) -> None:
    write_gqa(folder / "data", records, questions, feature_size=DETECTOR_SIZE)
    (folder / "words.vec").write_text(f"left{' 1' * 300}\nright{' 0.5' * 300}\n", encoding="utf-8")


def measure_shared(folder: Path, device: str, rounds: int) -> dict:
    """An epoch on a detector's features, which do not depend on the question."""
    settings = gqa_settings(folder, device) | scaled_defaults(FULL_GQA._replace(features=DETECTOR_SIZE))
    settings |= {"features": "fasttext", "encoder": str(folder / "words.vec"), "checkpoint_seconds": 1e9}
    cases = {"epoch, drawn by image": settings, "epoch, drawn alone": settings | {"questions_per_image": 1}}
    speed = rates({name: epoch_case(trainer_for(each, folder / name)) for name, each in cases.items()}, rounds)
    return {
        "questions_per_second": speed,
        "shared_regions": speed["epoch, drawn by image"] / speed["epoch, drawn alone"],
    }
