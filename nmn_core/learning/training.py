"""`nmn train`: from a request to a finished run folder."""

import json
from pathlib import Path
from typing import Any

from nmn_core.console import say
from nmn_core.datasets.data import Data
from nmn_core.encoding.features import LOCAL
from nmn_core.files import read_record, write_text
from nmn_core.hardware import Hardware
from nmn_core.learning.metrics import require_tensorboard
from nmn_core.learning.new_run import new_run
from nmn_core.learning.recipe import absolute_paths, resolve
from nmn_core.learning.trainer import Course, Trainer
from nmn_core.learning.training_set import TrainingSet
from nmn_core.network.modular import ModularModel
from nmn_core.registry import registry
from nmn_core.run import Run, load_run, open_run, rewritten
from nmn_core.run_folder import RunFolder, claim, fresh_run_path
from nmn_core.scores.evaluation import evaluate
from nmn_core.scores.prediction import HELDOUT, split_questions
from nmn_core.settings import Flat, build_config, flatten
from nmn_core.teaching.guide import DetectorLabels, Guide
from nmn_core.teaching.targets import Classroom, Targets
from nmn_core.weights import load_weights, read_tensors
from nmn_schemas import NmnError, RunConfig
from nmn_schemas.run_record import RUN_FORMAT, RunRecord

# These say where and how a run is computed, and may change when it is resumed.
MOVABLE = ("device", "precision", "workers", "checkpoint_seconds", "tensorboard", "cache_features", "data", "regions")


def train(
    out: str | Path | None = None, resume: bool = False, settings: dict[str, Any] | None = None, **options: Any
) -> Run:
    """Trains a run. `options` are fields of `RunConfig`, and `settings` takes any `--set` key."""
    request = absolute_paths(flatten({**(settings or {}), **options}))
    if resume and out is None:
        raise NmnError("--resume needs --out, the folder of the run to go on with.")
    asked = build_config(request)
    hardware = Hardware(asked.device, asked.precision)
    chosen = Path(out) if out else fresh_run_path(asked.model) if hardware.is_main else Path()
    folder = RunFolder(hardware.gather(chosen)[0])
    with claim(folder, request, resume, hardware):
        if folder.report.exists():
            _resumed_config(folder, request)
            say(f"{folder.path} has finished already.")
        else:
            _train(folder, request)
    return load_run(folder.path, asked.device, asked.precision)


def _train(folder: RunFolder, request: Flat) -> None:
    started = folder.record.exists()
    config = _resumed_config(folder, request) if started else resolve(request)
    hardware = Hardware(config.device, config.precision)
    if config.tensorboard:
        require_tensorboard()
    data = Data(config)
    training = TrainingSet(data)
    if config.report_split:
        split_questions(data, config.report_split, training.heldout_images)  # A bad file should not wait for the end.
    run = open_run(folder.path, hardware) if started else new_run(folder, training, hardware)
    run.record.config = config
    if run.record.training_questions != training.questions.digest:
        raise NmnError(
            f"The training questions in {data.location} have changed since {folder.path} began. Start a new run."
        )
    course = prepare_course(run, training)
    _announce(run, training, course)
    hardware.gather(None)
    if hardware.is_main and not started:
        run.freeze()
    Trainer(run, course).fit()
    hardware.gather(None)
    load_weights(run.model, read_tensors(folder.weights)[0], folder.weights)
    report = evaluate(run, data, config.report_split or HELDOUT)
    if hardware.is_main:
        write_text(folder.report, json.dumps(report, indent=1))
        folder.checkpoint.unlink()
    hardware.gather(None)


def prepare_course(run: Run, training: TrainingSet) -> Course:
    """Encodes and teaches the training set, and gives the model its first weights."""
    config, model, data = run.config, run.model, training.data
    questions, imagery = rewritten(training.questions, config), run.imagery(data, training.splits)
    if config.report_split:
        reported, splits, _ = split_questions(data, config.report_split, training.heldout_images)
        reported = rewritten(reported, config)
        if source := run.imagery(data, splits).regions:
            source.require(reported.images)
    if isinstance(model, ModularModel):
        model.require_bodies([*questions.modules, *(reported.modules if config.report_split else ())])
    inputs = run.inputs(questions, imagery)
    targets = None
    if isinstance(model, ModularModel) and (config.teacher_forcing or config.multi_task):
        needs_weak = config.weak_teacher and any(image not in training.scenes for image in questions.images)
        weak = training.answered_ontology if needs_weak else None
        blueprint = model.blueprint
        classroom = Classroom(
            blueprint.modules, blueprint.types, training.scenes, training.ontology, imagery.regions, run.matcher, weak
        )
        targets = Targets(questions, classroom)
    labels = (
        DetectorLabels(questions.images, imagery.regions)
        if imagery.regions and run.vocabulary.labels and config.weak_teacher
        else None
    )
    if not run.folder.checkpoint.exists():
        if config.init:
            weights = RunFolder(Path(config.init)).weights
            load_weights(model, read_tensors(weights)[0], weights, growing=True)
        model.prepare(inputs, training.rows)
    return Course(inputs, Guide(questions, run.vocabulary, targets, labels), training.rows, training.heldout)


def _announce(run: Run, training: TrainingSet, course: Course) -> None:
    config, synthesized = run.config, len(course.rows) - len(training.given_rows)
    say(
        f"Data: {config.data}, {' + '.join(training.splits)}: {len(course.rows):,} questions"
        f"{f' ({synthesized:,} synthesized)' if synthesized else ''}, and {len(course.heldout):,} on "
        f"{len(training.heldout_images):,} held-out images"
    )
    if run.features:
        local = " (compact, pre-trained on training questions)" * (config.encoder == LOCAL)
        say(f"Encoder: {config.features}, {config.encoder}{local}")
    named = registry().modules(config.modules) if "program" in run.spec.reads else {}
    if unasked := [name for name in named if name not in training.questions.modules]:
        say(
            f"No training question uses {', '.join(unasked)}, so it stays untrained. With a symbolic body and scene "
            "graphs, --set synthesize=10 makes questions for it."
        )
    parameters = sum(each.numel() for each in run.model.parameters())
    say(f"Model: {config.model}, {parameters:,} parameters, on {run.hardware.device} in {run.hardware.precision}")


def _resumed_config(folder: RunFolder, request: Flat) -> RunConfig:
    record = read_record(folder.record, RunRecord, RUN_FORMAT)
    registry().require(record.origins)
    stored = flatten(record.config.model_dump(mode="json"))
    config = build_config(stored, request)
    for key, value in flatten(config.model_dump(mode="json")).items():
        if (
            key not in MOVABLE
            and value != stored.get(key, value)
            and not (key == "modules" and set(value) <= set(stored[key]))
        ):
            raise NmnError(
                f"{folder.path} began with {key}={stored[key]}, and --resume cannot change that to {value}. "
                f"To train on from its weights with other settings, use --init {folder.quoted}."
            )
    return record.config.model_copy(update={key: getattr(config, key) for key in MOVABLE})
