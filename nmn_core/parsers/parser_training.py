"""`nmn parser train`: from a request to a finished parser folder."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nmn_core.console import say
from nmn_core.datasets.data import Data, find_dataset
from nmn_core.files import atomic, write_text
from nmn_core.hardware import Hardware
from nmn_core.learning.recipe import absolute_paths
from nmn_core.learning.resuming import (
    chosen_path,
    claim,
    finish,
    full_request,
    refused_change,
    require_same_questions,
    resumed_record,
)
from nmn_core.learning.training import check_before_training
from nmn_core.learning.training_set import TrainingSet
from nmn_core.parsers.parser_evaluation import evaluate_parser, question_hash
from nmn_core.parsers.parser_trainer import ParserTrainer
from nmn_core.parsers.parsing import (
    Parser,
    ParserFolder,
    ParserRecord,
    build_parser,
    has_words,
    load_parser,
    parser_blueprint,
)
from nmn_core.registry import load, registry
from nmn_core.run_folder import RunImages
from nmn_core.settings import Flat, build_config, flatten, settings_of
from nmn_core.weights import write_tensors
from nmn_schemas import NmnError, ParserSpec, RunConfig
from nmn_schemas.limits import MAX_STEPS

DEFAULT_PARSER = "generator"
FEWEST_STEPS = 20
# Half of what a run holds out, since a parser's mistakes are mostly words that it has not met.
DEFAULTS = {"heldout": 0.05}


def train_parser(
    out: str | Path | None = None, resume: bool = False, settings: dict[str, Any] | None = None, **options: Any
) -> Path:
    """Trains a parser and returns its folder. `parser=NAME` picks the plugin; the rest is as for `train`."""
    asked = flatten({**(settings or {}), **options})
    request = absolute_paths(_settings(asked))
    if asked.get("parser"):
        request["parser"] = registry().get(ParserSpec, asked["parser"]).name
    config = build_config(_settings(request))
    hardware = Hardware(config.device, config.precision)
    folder = ParserFolder(chosen_path(out, resume, "parser", hardware))
    request = full_request(folder, request, resume)
    with claim(folder, request, hardware):
        record = resumed_record(folder, _settings(request)) if folder.started else None
        if record and request.get("parser", record.parser) != record.parser:
            raise refused_change(folder, "parser", record.parser, request["parser"])
        if folder.report.exists():
            say(f"{folder.path} has finished already.")
        else:
            _train(folder, request, record)
    return folder.path


def _settings(request: Flat) -> Flat:
    return {key: value for key, value in request.items() if key != "parser"}


def _train(folder: ParserFolder, request: Flat, record: ParserRecord | None) -> None:
    spec = registry().get(ParserSpec, record.parser if record else request.get("parser", DEFAULT_PARSER))
    kind: type[Parser] = load(spec.parser)
    layers = (
        [DEFAULTS, find_dataset(build_config(_settings(request))).defaults, _settings(request)] if not record else []
    )
    training = TrainingSet(Data(record.config if record else build_config(*layers)))
    rows, heldout = (_usable(training, part, kind) for part in (training.rows, training.heldout))
    if record is None:
        defaults = kind.defaults(training, settings_of(spec, training.data.config))
        record = _new_record(spec, build_config(defaults, *layers), training)
    require_same_questions(folder, record, training)
    check_before_training(training)
    config, hardware = record.config, Hardware(record.config.device, record.config.precision)
    if hardware.is_main and not folder.started:
        _freeze(folder, record, kind, training, hardware)
    hardware.gather(None)
    parser = build_parser(record, parser_blueprint(folder, record, hardware))
    parser.prepare(training)
    training.announce(rows, heldout)
    encoder = f", encoder {config.encoder}" if config.encoder else ""
    size = sum(each.numel() for each in parser.parameters())
    say(f"Parser: {spec.name}{encoder}, {size:,} parameters, on {hardware.device} in {hardware.precision}")
    ParserTrainer(parser, training.questions, rows, heldout).fit()
    if hardware.is_main:
        finish(folder, evaluate_parser(load_parser(folder.path, hardware), Data(config), required=False))
    hardware.gather(None)


def _usable(training: TrainingSet, rows: np.ndarray, kind: type[Parser]) -> np.ndarray:
    questions = training.questions
    programmed = rows[questions.step_counts[rows] > 0] if kind.needs_programs else rows
    usable = programmed[[has_words(questions[row].question) for row in programmed]]
    if not usable.size:
        part = "training" if rows is training.rows else "held-out"
        needs = "both a text and a program" if kind.needs_programs else "a text"
        raise NmnError(
            f"{training.data.location}: no {part} question has {needs}, "
            "so this parser cannot learn from it. Pick another split with --train-split."
        )
    if len(usable) < len(rows):
        say(f"{len(rows) - len(usable):,} question(s) lack a text or a program, and are left out.")
    return usable


def _new_record(spec: ParserSpec, config: RunConfig, training: TrainingSet) -> ParserRecord:
    data = training.data
    found = {
        "data": data.location,
        "dataset": data.spec.name,
        "train_splits": tuple(data.train_splits),
        "report_split": data.report_split,
        "settings": {
            each.name: settings_of(each, config).model_dump(mode="json") for each in (spec, data.spec) if each.settings
        },
    }
    modules = registry().modules([*data.modules, *training.questions.modules])
    return ParserRecord(
        parser=spec.name,
        config=config.model_copy(update=found),
        origins=[registry().origin(each) for each in (spec, *modules.values())],
        modules={name: module.signature for name, module in modules.items()},
        max_steps=min(MAX_STEPS, max(FEWEST_STEPS, 2 * int(training.questions.step_counts.max()))),
        training_questions=training.questions.digest,
    )


def _freeze(
    folder: ParserFolder, record: ParserRecord, kind: type[Parser], training: TrainingSet, hardware: Hardware
) -> None:
    """Writes all that training never changes. The record comes last, and vouches for the rest."""
    blueprint, questions = parser_blueprint(folder, record, hardware), training.questions
    shutil.rmtree(folder.own, ignore_errors=True)
    with atomic(folder.own) as blueprint.files:
        blueprint.files.mkdir()
        kind.freeze(blueprint, training)
    hashes = np.unique(np.array([question_hash(questions[row].question) for row in training.rows], np.int64))
    write_tensors(folder.texts, {"hashes": torch.from_numpy(hashes)})
    write_text(folder.images, RunImages(trained=training.trained, heldout=training.heldout_images).model_dump_json())
    write_text(folder.record, record.model_dump_json(indent=1))
