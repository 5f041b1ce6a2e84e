"""`nmn train`: from a request to a finished run folder."""

from pathlib import Path
from typing import Any

from nmn_core.console import say
from nmn_core.datasets.data import Data
from nmn_core.datasets.splits import split_questions
from nmn_core.encoding.features import LOCAL
from nmn_core.hardware import Hardware
from nmn_core.learning.metrics import require_tensorboard
from nmn_core.learning.new_run import new_run
from nmn_core.learning.recipe import absolute_paths, resolve
from nmn_core.learning.resuming import chosen_path, claim, finish, full_request, require_same_questions, resumed_record
from nmn_core.learning.trainer import Course, Trainer
from nmn_core.learning.training_set import TrainingSet
from nmn_core.network.modular import ModularModel
from nmn_core.registry import registry
from nmn_core.run import Run, load_run, open_run, rewritten
from nmn_core.run_folder import RunFolder
from nmn_core.scores.evaluation import evaluate
from nmn_core.settings import build_config, flatten
from nmn_core.teaching.guide import DetectorLabels, Guide
from nmn_core.teaching.targets import Classroom, Targets
from nmn_core.weights import load_weights
from nmn_schemas import RunConfig


def train(
    out: str | Path | None = None, resume: bool = False, settings: dict[str, Any] | None = None, **options: Any
) -> Run:
    """Trains a run. `options` are fields of `RunConfig`, and `settings` takes any `--set` key."""
    request = absolute_paths(flatten({**(settings or {}), **options}))
    asked = build_config(request)
    hardware = Hardware(asked.device, asked.precision)
    model = RunFolder(Path(asked.init)).read_record().config.model if asked.init and not out else asked.model
    folder = RunFolder(chosen_path(out, resume, model, hardware))
    request = full_request(folder, request, resume)
    with claim(folder, request, hardware):
        config = resumed_record(folder, request).config if folder.started else resolve(request)
        if folder.report.exists():
            say(f"{folder.path} has finished already.")
        else:
            _train(folder, config)
    return load_run(folder.path, asked.device, asked.precision)


def _train(folder: RunFolder, config: RunConfig) -> None:
    started, hardware = folder.started, Hardware(config.device, config.precision)
    training = TrainingSet(Data(config))
    check_before_training(training)
    run = open_run(folder.path, hardware) if started else new_run(folder, training, hardware)
    run.record.config = config
    require_same_questions(folder, run.record, training)
    course = prepare_course(run, training)
    _announce(run, training, course)
    hardware.gather(None)
    if hardware.is_main and not started:
        run.freeze()
    Trainer(run, course).fit()
    hardware.gather(None)
    load_weights(run.model, folder.weights)
    report = evaluate(run, training.data)
    if hardware.is_main:
        finish(folder, report)
    hardware.gather(None)


def check_before_training(training: TrainingSet) -> None:
    """What is needed only after an epoch, or at the end, should fail now."""
    config = training.data.config
    if config.tensorboard:
        require_tensorboard()
    if config.report_split:
        split_questions(training.data, config.report_split, training.heldout_images)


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
            load_weights(model, RunFolder(Path(config.init)).require_weights(), growing=True)
        model.prepare(inputs, training.rows)
    return Course(inputs, Guide(questions, run.vocabulary, targets, labels), training.rows, training.heldout)


def _announce(run: Run, training: TrainingSet, course: Course) -> None:
    config = run.config
    training.announce(course.rows, course.heldout)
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
