"""Builds a run's configuration from layers of dotted keys, such as {"epochs": 5, "nmn.width": 256}."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from nmn_core.registry import registry
from nmn_schemas import DatasetSpec, FeatureSpec, MatcherSpec, ModelSpec, NmnError, RunConfig, Settings
from nmn_schemas.declarations import Declaration
from nmn_schemas.errors import explain, suggest

Flat = dict[str, Any]
_TABLES = ("replace", "loss_weights")
_LISTS = ("train_splits", "modules")
_PLUGIN_FIELDS: dict[str, type[Declaration]] = {
    "model": ModelSpec,
    "features": FeatureSpec,
    "matching": MatcherSpec,
    "dataset": DatasetSpec,
}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in nested.items():
        name = (prefix + key.strip()).removeprefix("settings.")
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def parse_assignments(assignments: Iterable[str]) -> Flat:
    """Reads `--set KEY=VALUE`. Values stay text, which each field converts, unless they are JSON lists or null."""
    flat: Flat = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise NmnError(f"--set takes KEY=VALUE, such as epochs=5, not {assignment!r}.")
        try:
            flat[key] = from_json(value) if value.startswith("[") or value == "null" else value
        except ValueError as error:
            raise NmnError(f'--set {key}: write a list as ["a", "b"] ({explain(error)}).') from error
    return flat


def read_config_file(path: Path) -> Flat:
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = from_json(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
        if not isinstance(content, dict):
            raise NmnError("it must hold an object of settings")
        build_config(flatten(content))
    except (ValueError, NmnError) as error:
        raise NmnError(f"{path}: {explain(error)}") from error
    return flatten(content)


def build_config(*layers: Mapping[str, Any]) -> RunConfig:
    """Later layers win. Every key must be the core's, or a setting of an installed declaration."""
    fields: Flat = {"settings": {}}
    for layer in layers:
        for key, value in layer.items():
            _assign(fields, key, value)
    for field, kind in _PLUGIN_FIELDS.items():
        if fields.get(field) is not None:
            fields[field] = registry().get(kind, str(fields[field])).name
    try:
        config = RunConfig(**fields)
    except ValidationError as error:
        raise NmnError(f"Bad setting {explain(error)}.") from error
    sections = {name: settings_of(_section(name), config).model_dump(mode="json") for name in config.settings}
    return config.model_copy(update={"settings": sections})


def _assign(fields: Flat, key: str, value: Any) -> None:
    head, dot, tail = key.partition(".")
    field = _field_name(head)
    if dot and field in _TABLES:
        fields.setdefault(field, {})[tail if field == "replace" else tail.lower()] = value
    elif dot:
        spec = _section(head)
        known = spec.settings.model_fields if spec.settings else {}
        if _field_name(tail) not in known:
            raise NmnError(f"There is no setting {key!r}. {suggest(tail, known)}")
        fields["settings"].setdefault(spec.name, {})[_field_name(tail)] = value
    elif field not in RunConfig.model_fields or field == "settings":
        raise NmnError(f"There is no setting {key!r}. {suggest(key, RunConfig.model_fields)}")
    elif field in _LISTS and isinstance(value, str):
        fields[field] = [item.strip() for item in value.split(",") if item.strip()]
    elif field in ("optimizer", "schedule", "precision", "device", "preset") and isinstance(value, str):
        fields[field] = value.strip().lower()
    else:
        fields[field] = str(value) if isinstance(value, Path) else value


def _field_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def _section(name: str) -> Declaration:
    having = [spec for plugin in registry().plugins.values() for spec in plugin.declarations if spec.settings]
    found = [spec for spec in having if spec.name.lower() == name.strip().lower()]
    if not found:
        raise NmnError(f"Nothing called {name!r} has settings. {suggest(name, [spec.name for spec in having])}")
    if len(found) > 1:
        plugins = " and ".join(repr(registry().origin(spec).plugin) for spec in found)
        raise NmnError(f"Plugins {plugins} both have settings under {name!r}. Remove one, or rename its declaration.")
    return found[0]


def settings_of(spec: Declaration, config: RunConfig) -> Any:
    """A declaration's own settings in this run."""
    if spec.settings is None:
        return Settings()
    try:
        return spec.settings(**config.settings.get(spec.name, {}))
    except ValidationError as error:
        raise NmnError(f"Bad setting {spec.name}.{explain(error)}.") from error


def preset(name: str | None, model: ModelSpec, dataset: DatasetSpec) -> Flat:
    if name is None:
        return {}
    if name not in model.presets | dataset.presets:
        raise NmnError(
            f"The model {model.name!r} has no preset {name!r}. {suggest(name, model.presets | dataset.presets)}"
        )
    return model.presets.get(name, {}) | dataset.presets.get(name, {})
