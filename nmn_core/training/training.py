"""From a request to a finished folder, for models and parsers alike."""

import json
from collections.abc import Collection
from pathlib import Path

from nmn_core.base.console import say
from nmn_core.base.files import write_text
from nmn_core.base.hardware import Hardware
from nmn_core.base.settings import Flat, build_config
from nmn_core.training.learner import Learner
from nmn_core.training.loop import Loop
from nmn_core.training.resuming import chosen_path, claim, full_request, resumed_record


def run_training(
    learner_class: type[Learner],
    out: str | Path | None,
    resume: bool,
    request: Flat,
    may_be_unused: Collection[str] = (),
) -> Path:
    request = learner_class.normal_request(request)
    asked = build_config(request)
    hardware = Hardware(asked.device, asked.precision)
    folder = learner_class.folder_kind(chosen_path(out, resume, learner_class.folder_name(asked), hardware))
    is_one_of_many = bool(may_be_unused)  # Only an ablation's runs share settings, and it speaks for them.
    if resume and not is_one_of_many and not folder.request.exists():
        say(f"{folder.path} holds no {folder.noun} to go on with, so a new one starts there.")
    request = full_request(folder, request, resume)
    if not folder.started and not is_one_of_many and not request.keys() & {"data", "init"}:
        say(f"No --data was given, so this trains on the built-in demo. For GQA: {folder.command} --data path/to/gqa")
    with claim(folder, request, hardware):
        record = resumed_record(folder, request) if folder.started else None
        if record and folder.report.exists():
            stored = folder.read_record().config
            if (record.config.data, record.config.regions) != (stored.data, stored.regions):
                learner_class.require_same_data(folder, record)
            say(f"{folder.path} has finished already.")
        else:
            learner = learner_class(folder)
            learner.prepare(request, record, may_be_unused)
            _train(learner)
    return folder.path


def _train(learner: Learner) -> None:
    hardware, folder = learner.hardware, learner.folder
    loop = Loop(learner)
    loop.fit()
    hardware.gather(None)
    kept = loop.position.best_epoch
    report = learner.report() | {"kept_epoch": kept, "untrained": kept == 0}
    if hardware.is_main:
        write_text(folder.report, json.dumps(report, indent=1))
        folder.checkpoint.unlink()
    hardware.gather(None)
