"""From what the user asked for to a complete configuration."""

import os
from pathlib import Path

from nmn_core.datasets.data import Data, find_dataset
from nmn_core.encoding.features import LOCAL
from nmn_core.network.model import DataSize
from nmn_core.registry import load, registry
from nmn_core.run_folder import RunFolder
from nmn_core.settings import Flat, build_config, flatten, preset, settings_of
from nmn_schemas import (
    BodySpec,
    DatasetSpec,
    FeatureSpec,
    MatcherSpec,
    ModelSpec,
    ModuleSpec,
    NmnError,
    OperationSpec,
    RunConfig,
    ValueTypeSpec,
)
from nmn_schemas.declarations import Declaration
from nmn_schemas.errors import suggest


def absolute_paths(request: Flat) -> Flat:
    """So that a run can be resumed and evaluated from any folder."""
    config = build_config(request)
    paths = {
        "regions": config.regions,
        "init": config.init,
        "encoder": None if config.encoder == LOCAL else config.encoder,
    }
    paths["data"] = config.data if "data" in request and find_dataset(config).files else None
    expanded = {key: Path(path).expanduser() for key, path in paths.items() if path}
    return request | {key: os.path.abspath(path) for key, path in expanded.items() if path.exists()}  # noqa: PTH100


def resolve(request: Flat) -> RunConfig:
    """Weakest first: the model's defaults for this much data, the dataset's, --init's run, the preset, the user."""
    inherited = _inherited(build_config(request))
    asked = build_config(inherited, request)
    model, dataset = registry().get(ModelSpec, asked.model), find_dataset(asked)
    layers = [dataset.defaults, inherited, preset(asked.preset, model, dataset), request]
    layers.append({"modules": list(dict.fromkeys([*inherited.get("modules", ()), *build_config(*layers).modules]))})
    data = Data(build_config(*layers))
    questions = data.questions(*data.train_splits)
    size = DataSize(len(questions), len(questions.images), len(questions.answers), len(data.scenes(*data.train_splits)))
    config = build_config(load(model.network).defaults(size, data.config), *layers)
    features = registry().get(FeatureSpec, config.features)
    encoder = config.encoder or dataset.encoders.get(features.name, features.published)
    found = {
        "data": data.location,
        "dataset": dataset.name,
        "train_splits": tuple(data.train_splits),
        "report_split": data.report_split,
        "encoder": encoder if "text" in model.reads else None,
        "replace": _replacements(config),
    }
    for name in config.loss_weights:
        families = [*registry().all(ValueTypeSpec), *load(model.network).extra_terms]
        if name not in families:
            raise NmnError(f"loss_weights.{name} names no part of the loss. {suggest(name, families)}")
    config = config.model_copy(update=found)
    specs = declarations(config, list(data.modules))
    settings = {spec.name: settings_of(spec, config).model_dump(mode="json") for spec in specs if spec.settings}
    return config.model_copy(update={"settings": settings})


def declarations(config: RunConfig, modules: list[str]) -> list[Declaration]:
    """Everything from plugins that a run with these modules depends on."""
    model = registry().get(ModelSpec, config.model)
    specs = [registry().get(ModuleSpec, name) for name in [*modules, *config.replace.values()]]
    types = sorted({name for spec in specs for name in (*spec.inputs, spec.output)})
    dataset, named = find_dataset(config), registry().modules(config.modules)
    bodies = [registry().find(BodySpec, f"{model.name}/{spec.name}") for spec in specs]
    operations = registry().all(OperationSpec).values()
    return [
        model,
        dataset,
        *filter(None, bodies),
        *(spec for spec in operations if spec.dataset == dataset.name and spec.module in named),
        registry().get(MatcherSpec, config.matching),
        *([registry().get(FeatureSpec, config.features)] if "text" in model.reads else []),
        *specs,
        *(registry().get(ValueTypeSpec, name) for name in types),
    ]


def _inherited(asked: RunConfig) -> Flat:
    """What fine-tuning keeps of the run it starts from: the shape of the model, and its data unless told otherwise."""
    if not asked.init:
        return {}
    base = RunFolder(Path(asked.init)).read_record()
    other_data = "data" in asked.model_fields_set
    registry().require(origin for origin in base.origins if origin.kind != "dataset" or not other_data)
    for name in ("model", "features", "encoder"):
        if name in asked.model_fields_set and getattr(asked, name) != getattr(base.config, name):
            raise NmnError(
                f"{asked.init} was trained with --{name} {getattr(base.config, name)}; fine-tuning cannot change that."
            )
    kept = {"model", "features", "encoder", "matching", "modules", "replace", "settings"}
    if not other_data:
        kept |= {"data", "dataset", "regions", "train_splits", "report_split"}
    config = base.config.model_dump(include=kept)
    if not registry().find(DatasetSpec, base.config.dataset or ""):
        config["settings"].pop(base.config.dataset, None)
    return flatten(config)


def _replacements(config: RunConfig) -> dict[str, str]:
    pairs = [[registry().get(ModuleSpec, name) for name in pair] for pair in config.replace.items()]
    for old, new in pairs:
        if old.signature.removeprefix(old.name) != new.signature.removeprefix(new.name):
            raise NmnError(
                f"{new.signature} cannot replace {old.signature}: the slots, inputs and output must be the same."
            )
    return {old.name: new.name for old, new in pairs}
