"""What a model computes on made-up inputs, stored with its weights, so that an edit to its code cannot pass unseen.

Stored runs hold these numbers, so the inputs must never change.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from math import prod
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.console import say
from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import registry
from nmn_core.base.seeds import seed_for, seeded, text_hash, uniform
from nmn_core.base.weights import load_weights, named_weights, write_tensors
from nmn_core.data.questions import Questions
from nmn_core.network.batch import Batch, Guidance, RegionBatch, TextBatch
from nmn_core.network.executor import Trace
from nmn_core.network.inputs import ImageSource, Inputs
from nmn_core.network.values import Exact
from nmn_core.runs.frozen_run import OF_TRAINING_ALONE, FrozenRun
from nmn_core.runs.identity import edited
from nmn_schemas import DatasetSpec, Example, ModelSpec, ModuleSpec, NmnError, Program, ProgramBuilder

REGIONS = 40
MIXTURES = 8  # kept of each module's outputs
TOLERANCE = 0.02  # Another device or library version moves them far less.
_WHOLE = "the whole model"


def behaviour(run: FrozenRun) -> dict[str, list[float]]:
    """Per module, and for the model as a whole. It is empty where the outputs follow the hardware's precision."""
    model = run.model
    if not model.repeatable:
        return {}
    was_training = model.training
    with seeded("behaviour"), torch.no_grad():
        batch = _batch(run).to(Hardware(str(run.hardware.device), "float32"))
        result = model.eval()(batch)
    model.train(was_training)
    outputs = (_by_module(result.trace) if result.trace else {}) | {_WHOLE: result.logits}
    return {name: _summary(values.flatten()) for name, values in outputs.items()}


def _by_module(trace: Trace) -> dict[str, Tensor]:
    """In the order of the questions, which no change to the schedule moves."""
    rows: dict[str, dict[int, Tensor]] = defaultdict(dict)
    for group, output in zip(trace.schedule.groups, trace.outputs, strict=True):
        steps = trace.schedule.order[group.start : group.stop]
        rows[group.module].update(zip(steps, output.value if isinstance(output, Exact) else output, strict=True))
    return {name: torch.stack([steps[step] for step in sorted(steps)]) for name, steps in rows.items()}


def require_behaviour(run: FrozenRun, stored: dict[str, list[float]]) -> None:
    """A change passes, with a note, where a raised `revision` says that it is a fix."""
    now = behaviour(run) if stored else {}
    changed = [name for name in stored if name in now and not _near(np.array(now[name]), np.array(stored[name]))]
    if not changed:
        _tell_of_edits(run)
        return
    revised = [origin for origin in run.record.origins if registry().is_revised(origin)]
    names = {origin.name.rpartition("/")[2] for origin in revised}  # A body is called MODEL/MODULE.
    modules = [name for name in changed if name != _WHOLE]
    subject = f"The code of {', '.join(modules)}" if modules else f"The code of the model {run.spec.name!r}"
    each_revised = all(run.config.replace.get(name, name) in names for name in modules)
    if revised and each_revised or any(origin.kind == ModelSpec.kind for origin in revised):
        say(f"{subject} has been fixed since {run.path} was trained, so its results may differ from its report.")
        return
    raise NmnError(
        f"{subject} no longer computes what it did when {run.path} was trained, so its results would change. "
        "Put the earlier code back, or train again; `nmn train --init` starts from these weights. "
        "If the change is a fix that old runs should take, raise its declaration's `revision`."
    )


def _near(now: np.ndarray, stored: np.ndarray) -> bool:
    return bool(np.linalg.norm(now - stored) <= TOLERANCE * (np.linalg.norm(stored) + 0.05))


def _summary(values: Tensor) -> list[float]:
    """Random mixtures of them all. Outputs are squashed first, so that a few huge ones do not hide the rest."""
    squashed = values.float().nan_to_num().asinh().cpu().numpy()
    return (_noise("mixtures", MIXTURES, len(squashed)) @ squashed / len(squashed) ** 0.5).tolist()


def _noise(name: str, *shape: int) -> np.ndarray:
    """From -1 to 1."""
    return (2 * uniform(seed_for("behaviour", name), np.arange(prod(shape))) - 1).astype(np.float32).reshape(shape)


def _batch(run: FrozenRun) -> Batch:
    spec = run.input_spec
    programs: Sequence[Program | None] = _programs(spec.modules, run.vocabulary.words) or [None] * 4
    count, width = len(programs), run.record.region_size
    question = " ".join(run.vocabulary.tokens[:: len(run.vocabulary.tokens) // 6 + 1]) or "what"
    questions = Questions.of(Example(str(row), "", question, program) for row, program in enumerate(programs))
    wordless = replace(spec, reads=set(spec.reads) & {"program", "tokens"}, features=None)
    inputs = Inputs(questions, ImageSource(None, lambda _: None), wordless, cached=False)
    batch = run.model.collate(inputs)(np.arange(count))
    if "regions" in spec.reads:
        near = (_noise("corners", count, REGIONS, 2) + 1) / 4
        boxes = torch.from_numpy(np.concatenate([near, near + (_noise("sides", count, REGIONS, 2) + 1.2) / 5], axis=2))
        features = torch.cat([torch.from_numpy(_noise("features", count, REGIONS, width - 4)), boxes], dim=2)
        batch.regions = RegionBatch(features, boxes, torch.ones(count, REGIONS, dtype=torch.bool))
    if "text" in spec.reads:
        arguments = len(inputs.arguments(batch.rows))
        sizes = {"sentences": count, "in_context": arguments, "alone": arguments}
        batch.text = TextBatch(
            *(torch.from_numpy(_noise(name, rows, run.record.text_size)) for name, rows in sizes.items())
        )
    if "pixels" in spec.reads:
        batch.pixels = torch.from_numpy(
            (127 * (_noise("pixels", count, 3, *spec.picture_size[::-1]) + 1)).astype(np.uint8)
        )
    if batch.schedule:
        # Each body gets made-up inputs, so a change shows in the module that has it, and no saturated input hides it.
        order = batch.schedule.order
        values = torch.from_numpy((_noise("inputs", len(order), REGIONS)[order] + 1) / 2)
        batch.guidance = Guidance(torch.full((count,), -1), values, torch.ones(len(order), dtype=torch.bool))
    return batch


def _programs(modules: Mapping[str, ModuleSpec], words: list[str]) -> list[Program]:
    """Three for each module that can stand in a program."""
    specs = [modules[name] for name in sorted(modules)]
    makers: dict[str, ModuleSpec] = {}
    onward: dict[str, ModuleSpec | None] = dict.fromkeys(registry().final_types())
    for _ in specs:
        usable = [spec for spec in specs if makers.keys() >= set(spec.inputs)]
        makers = {spec.output: spec for spec in reversed(usable)} | makers
        onward = {name: spec for spec in reversed(usable) if spec.output in onward for name in spec.inputs} | onward
    drawn = (words[text_hash(str(turn)) % len(words)] if words else "thing" for turn in itertools.count())

    def add(builder: ProgramBuilder, spec: ModuleSpec, given: int | None = None) -> int:
        inputs = [
            given
            if given is not None and name == modules[builder.steps[given].module].output
            else add(builder, makers[name])
            for name in spec.inputs
        ]
        return builder.add(spec.name, [next(drawn) for _ in spec.slots], inputs)

    programs = []
    for spec in 3 * [spec for spec in specs if makers.keys() >= set(spec.inputs) and spec.output in onward]:
        builder = ProgramBuilder()
        last = add(builder, spec)
        while following := onward[modules[builder.steps[last].module].output]:
            last = add(builder, following, last)
        programs.append(builder.finish(last)[0])
    return programs


def write_weights(run: FrozenRun, path: Path) -> None:
    write_tensors(path, named_weights(run.model), json.dumps(behaviour(run)))


def load_checked_weights(run: FrozenRun, path: Path) -> None:
    require_behaviour(run, json.loads(load_weights(run.model, path) or "{}"))


def _tell_of_edits(run: FrozenRun) -> None:
    """Made-up inputs cannot show every change. A new version of a package is one that the user knows of."""
    versions = run.record.versions
    origins = [
        origin
        for origin in run.record.origins
        if origin.kind not in OF_TRAINING_ALONE - {DatasetSpec.kind}
        and registry().installed(origin)
        and (not origin.package or versions.get(origin.package) == version(origin.package))
    ]
    if names := [origin.name for origin in edited(origins)]:
        say(f"The code of {', '.join(names)} has been edited since {run.path} was trained, so its results may differ.")
