"""From what the user asked for to a complete configuration."""

import os
from collections.abc import Sequence
from pathlib import Path

from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import lineage, model_spec, own_keys, unless_redeclared
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import Flat, build_config, flatten, normal_key, preset, recorded_settings
from nmn_core.data.data import Data
from nmn_core.data.finding import find_dataset
from nmn_core.data.recipe import Recipe
from nmn_core.features.extraction import recorded_extractor_settings
from nmn_core.network.model import DataSize
from nmn_core.network.modular import ModularModel, body_declaration
from nmn_core.runs.built_in_runs import run_path
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.frozen_run import OF_TRAINING_ALONE, rewritten
from nmn_core.runs.parser_loading import built_in_parser, default_parser
from nmn_core.training.callback_runner import callback_specs
from nmn_schemas import (
    LOCAL,
    BodySpec,
    DatasetSpec,
    ExtractorSpec,
    FeatureSpec,
    ForcingSpec,
    LossSpec,
    MatcherSpec,
    ModuleSpec,
    NmnError,
    OperationSpec,
    RunConfig,
    ValueTypeSpec,
)
from nmn_schemas.declarations import Declaration


def absolute_paths(request: Flat) -> Flat:
    """So that a run can be resumed and evaluated from any folder."""
    request = {normal_key(key): value for key, value in request.items()}
    config = build_config(request)
    paths = {
        "regions": config.regions,
        "init": config.init if config.init and RunFolder(Path(config.init).expanduser()).started else None,
        "parser": config.parser if config.parser and not built_in_parser(config.parser) else None,
        "encoder": None if config.encoder == LOCAL else config.encoder,
    }
    paths["data"] = config.data if "data" in request and find_dataset(config).files else None
    expanded = {key: Path(path).expanduser() for key, path in paths.items() if path}
    return request | {key: os.path.abspath(path) for key, path in expanded.items() if path.exists()}  # noqa: PTH100


def resolve(request: Flat) -> RunConfig:
    """The configuration, but for the defaults that follow the data's size."""
    given = build_config(request)
    return build_config(*_layers(request, Hardware(given.device, given.precision)))


def _layers(request: Flat, hardware: Hardware) -> list[Flat]:
    """All that is known without reading the data. Weakest first: the dataset's, --init's run, the preset, the user."""
    inherited = _inherited(build_config(request), hardware)
    asked = build_config(inherited, request)
    model, dataset = model_spec(asked.model), find_dataset(asked)
    if not model.reads:
        raise NmnError(f"The model {model.name!r} must say what it `reads`, or name a model that it `extends`.")
    layers = [dataset.defaults, inherited, preset(asked.preset, model, dataset), request]
    config = build_config(*layers)
    if model.extractor and config.extractor not in (None, model.extractor):
        raise NmnError(f"The model {model.name!r} reads the regions of {model.extractor!r}. Leave out --extractor.")
    features = registry().get(FeatureSpec, config.features)
    encoder = config.encoder or dataset.encoders.get(features.name, features.published)
    found = {
        "modules": list(dict.fromkeys([*inherited.get("modules", ()), *config.modules])),
        "encoder": encoder if "text" in model.reads else None,
        "extractor": model.extractor or config.extractor,
    }
    return [*layers, found]


def with_defaults(request: Flat, data: Data, feature_size: int, hardware: Hardware) -> RunConfig:
    """The complete configuration: the model's defaults for this much data go below all else."""
    model = model_spec(data.config.model)
    network = load(model.network)
    questions = data.questions(*data.train_splits)
    scenes = data.scenes(*data.train_splits)
    cross_modal = "text" in model.reads and registry().get(FeatureSpec, data.config.features).cross_modal
    size = DataSize(
        len(questions), len(questions.images), len(questions.answers), len(scenes), feature_size, cross_modal
    )
    config = build_config(
        unless_redeclared(network.defaults(size, data.config), model.name), *_layers(request, hardware)
    )
    found = {
        "data": data.location,
        "dataset": data.spec.name,
        "train_splits": tuple(data.train_splits),
        "report_split": data.report_split,
        "replace": _replacements(config),
        "parser": config.parser or (default_parser() if _lacks_programs(data, config) else None),
    }
    config = config.model_copy(update=found)
    return config.model_copy(update={"settings": recorded_settings(declarations(config, list(data.modules)), config)})


def _lacks_programs(data: Data, config: RunConfig) -> bool:
    if "program" not in model_spec(config.model).reads:
        return False
    reported = [[data.report_split]] if data.report_split in data.splits and data.report_split else []
    tables = (data.questions(*splits) for splits in [data.train_splits, *reported])
    return any(not table.step_counts.all() and not rewritten(table, config).step_counts.all() for table in tables)


def declarations(config: RunConfig, modules: list[str]) -> list[Declaration]:
    """Everything from plugins that a run with these modules depends on."""
    model, dataset = model_spec(config.model), find_dataset(config)
    specs = [registry().get(ModuleSpec, name) for name in [*modules, *config.replace.values()]]
    types = sorted({name for spec in specs for name in (*spec.inputs, spec.output)})
    bodies = [body for spec in specs if isinstance(body := body_declaration(model.name, spec), BodySpec)]
    named = registry().modules(config.modules)
    operations = [
        spec for spec in registry().all(OperationSpec).values() if spec.dataset == dataset.name and spec.module in named
    ]
    is_modular = issubclass(load(model.network), ModularModel)
    chosen: list[tuple[type[Declaration], Sequence[str | None]]] = [
        (MatcherSpec, [config.matching]),
        (FeatureSpec, [config.features] if "text" in model.reads else []),
        (ExtractorSpec, [config.extractor]),
        (ForcingSpec, [config.forcing] if is_modular and config.teacher_forcing else []),
        (LossSpec, [*model.losses, *config.losses] if is_modular else []),
        (ValueTypeSpec, types),
    ]
    others = [registry().get(kind, name) for kind, names in chosen for name in names if name]
    ancestors = [spec.model_copy(update={"settings": None}) for spec in lineage(model.name)[1:]]
    return [model, *ancestors, dataset, *bodies, *operations, *specs, *others, *callback_specs(config)]


def base_folder(config: RunConfig, hardware: Hardware) -> RunFolder:
    """Of the run that `init` names."""
    return RunFolder(run_path(config.init or "", hardware))


def _inherited(asked: RunConfig, hardware: Hardware) -> Flat:
    """What fine-tuning keeps of the run it starts from: the shape of the model, and its data unless told otherwise."""
    if not asked.init:
        return {}
    base = base_folder(asked, hardware).read_record()
    other_data = "data" in asked.model_fields_set
    registry().require(origin for origin in base.origins if origin.kind == DatasetSpec.kind and not other_data)
    registry().require(origin for origin in base.origins if origin.kind not in OF_TRAINING_ALONE)
    for name in ("model", "features", "encoder"):
        fitting = [spec.name for spec in lineage(asked.model)] if name == "model" else [getattr(asked, name)]
        if name in asked.model_fields_set and getattr(base.config, name) not in fitting:
            raise NmnError(
                f"{asked.init} was trained with --{name} {getattr(base.config, name)}; fine-tuning cannot change that."
            )
    kept = {"model", "features", "encoder", "matching", "modules", "replace", "settings", "extractor", "parser"}
    if not other_data:
        kept |= {"data", "dataset", "regions", "train_splits", "report_split"}
    config = base.config.model_dump(include=kept)
    declared = {spec.name for plugin in registry().plugins.values() for spec in plugin.declarations}
    config["settings"] = {name: own for name, own in config["settings"].items() if name in declared}
    if recipe := Recipe.parse(base.extractor or ""):
        config["settings"][recipe.extractor] = recorded_extractor_settings(recipe)
    if (copied := base_folder(asked, hardware).parser).exists():
        config["parser"] = str(copied)
    return own_keys(flatten(config), asked.model if "model" in asked.model_fields_set else base.config.model)


def _replacements(config: RunConfig) -> dict[str, str]:
    pairs = [[registry().get(ModuleSpec, name) for name in pair] for pair in config.replace.items()]
    for old, new in pairs:
        if old.signature.removeprefix(old.name) != new.signature.removeprefix(new.name):
            raise NmnError(
                f"{new.signature} cannot replace {old.signature}: the slots, inputs and output must be the same."
            )
    return {old.name: new.name for old, new in pairs}
