"""Builds a run's configuration from layers of dotted keys, such as {"epochs": 5, "nmn.width": 256}."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_jsonable_python

from nmn_core.base.lineage import model_spec, own_keys
from nmn_core.base.registry import registry
from nmn_schemas import (
    CallbackSpec,
    DatasetSpec,
    ExtractorSpec,
    FeatureSpec,
    ForcingSpec,
    LossSpec,
    MatcherSpec,
    ModelSpec,
    NmnError,
    RunConfig,
    Settings,
    cause_of,
    suggest,
)
from nmn_schemas.declarations import Declaration

Flat = dict[str, Any]
_TABLES = ("replace", "loss_weights")
_LISTS = ("train_splits", "modules", "losses", "callbacks")
_PLUGIN_FIELDS: dict[str, type[Declaration]] = {
    "model": ModelSpec,
    "features": FeatureSpec,
    "matching": MatcherSpec,
    "dataset": DatasetSpec,
    "extractor": ExtractorSpec,
    "forcing": ForcingSpec,
    "losses": LossSpec,
    "callbacks": CallbackSpec,
}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Flat:
    """A plugin's own setting stays whole, also where it is a table."""
    flat: Flat = {}
    for key, value in nested.items():
        name = (prefix + key.strip()).removeprefix("settings.")
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) and "." not in name else {name: value}
    return flat


def normal_key(key: str) -> str:
    """Case, and the choice between - and _, mean nothing in the name of a field."""
    head, dot, tail = key.strip().partition(".")
    if not dot:
        return _field_name(head)
    if _field_name(head) in _TABLES:
        return f"{_field_name(head)}.{tail if _field_name(head) == 'replace' else tail.lower()}"
    name, dot, entry = tail.partition(".")
    return f"{head.lower()}.{_field_name(name)}{dot}{entry}"


def parse_assignments(assignments: Iterable[str]) -> Flat:
    """Reads `--set KEY=VALUE`.

    Values stay text, which each field converts, unless they are JSON lists, objects or null.
    """
    flat: Flat = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise NmnError(f"--set takes KEY=VALUE, such as epochs=5, not {assignment!r}.")
        try:
            flat[key] = from_json(value) if value.startswith(("[", "{")) or value == "null" else value
        except ValueError as error:
            raise NmnError(
                f'--set {key}: write a list as ["a", "b"], and a table as {{"a": 1}} ({cause_of(error)}).'
            ) from error
    return flat


def read_config_file(path: Path) -> Flat:
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = from_json(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
        if not isinstance(content, dict):
            raise NmnError("it must hold an object of settings")
        build_config(flatten(content))
    except (ValueError, NmnError) as error:
        raise NmnError(f"{path}: {cause_of(error)}") from error
    return flatten(content)


def build_config(*layers: Mapping[str, Any]) -> RunConfig:
    """Later layers win. Every key must be the core's, or a setting of an installed declaration."""
    fields: Flat = {"settings": {}}
    given = [{normal_key(key): value for key, value in layer.items()} for layer in layers]
    model = next((layer["model"] for layer in reversed(given) if layer.get("model")), None)
    for layer in given:
        for key, value in (own_keys(layer, str(model)) if model else layer).items():
            _assign(fields, key, value)
    for field, kind in _PLUGIN_FIELDS.items():
        if field in _LISTS and isinstance(fields.get(field), list | tuple):
            fields[field] = list(dict.fromkeys(registry().get(kind, str(name)).name for name in fields[field]))
        elif fields.get(field) is not None:
            fields[field] = registry().get(kind, str(fields[field])).name
    try:
        config = RunConfig(**fields)
    except ValidationError as error:
        raise NmnError(f"Bad setting {cause_of(error)}.") from error
    sections = {name: settings_of(settings_section(name), config).model_dump(mode="json") for name in config.settings}
    return config.model_copy(update={"settings": sections})


def _assign(fields: Flat, key: str, value: Any) -> None:
    head, dot, tail = key.partition(".")
    if dot and head in _TABLES:
        fields.setdefault(head, {})[tail] = value
    elif dot:
        spec = settings_section(head)
        _assign_own(fields["settings"].setdefault(spec.name, {}), spec, tail, value)
    elif key not in RunConfig.model_fields or key == "settings":
        raise NmnError(f"There is no setting {key!r}. {suggest(key, RunConfig.model_fields)}")
    elif key in _TABLES and isinstance(value, Mapping):
        for name, entry in value.items():
            _assign(fields, normal_key(f"{key}.{name}"), entry)
    elif key in _LISTS and isinstance(value, str):
        fields[key] = [item.strip() for item in value.split(",") if item.strip()]
    elif key in ("optimizer", "schedule", "precision", "device", "preset") and isinstance(value, str):
        fields[key] = value.strip().lower()
    else:
        fields[key] = str(value) if isinstance(value, Path) else value


def _assign_own(section: Flat, spec: Declaration, key: str, value: Any) -> None:
    """`table.a` sets one entry of the setting `table`, and keeps the others."""
    known = {_field_name(name): name for name in spec.settings.model_fields} if spec.settings else {}
    field, dot, entry = key.partition(".")
    if field not in known or spec.settings is None:
        raise NmnError(f"There is no setting '{spec.name}.{key}'. {suggest(field, known)}")
    name = known[field]
    if dot:
        table = section.get(
            name, to_jsonable_python(spec.settings.model_fields[name].get_default(call_default_factory=True))
        )
        if not isinstance(table, Mapping | None):
            raise NmnError(f"There is no setting '{spec.name}.{key}': {spec.name}.{name} is not a table.")
        value = {**(table or {}), entry: value}
    section[name] = str(value) if isinstance(value, Path) else value


def _field_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def settings_section(name: str) -> Declaration:
    declared = [spec for plugin in registry().plugins.values() for spec in plugin.declarations]
    having = [spec for spec in declared if spec.settings]
    named = [spec for spec in declared if spec.name.lower() == name.strip().lower()]
    complete = [model_spec(spec.name) if isinstance(spec, ModelSpec) else spec for spec in named]
    found = [spec for spec in complete if spec.settings]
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
        raise NmnError(f"Bad setting {spec.name}.{cause_of(error)}.") from error


def preset(name: str | None, model: ModelSpec, dataset: DatasetSpec) -> Flat:
    if name is None:
        return {}
    if name not in model.presets | dataset.presets:
        raise NmnError(
            f"The model {model.name!r} has no preset {name!r}. {suggest(name, model.presets | dataset.presets)}"
        )
    return model.presets.get(name, {}) | dataset.presets.get(name, {})


def recorded_settings(specs: Iterable[Declaration], config: RunConfig) -> dict[str, dict[str, Any]]:
    """These declarations' settings with their defaults filled in, so that a later default changes no stored run."""
    specs = [spec for spec in specs if spec.settings]
    for first, second in combinations(specs, 2):
        require_own_settings(first, second)
    return {spec.name: settings_of(spec, config).model_dump(mode="json") for spec in specs}


def require_own_settings(first: Declaration, second: Declaration) -> None:
    both_have_some = first.settings and second.settings and first.settings is not second.settings
    if both_have_some and first.name.lower() == second.name.lower():
        raise NmnError(
            f"The {first.kind} and the {second.kind} {second.name!r} both have settings, so "
            f"`--set {second.name}.KEY` could mean either. Rename one of them."
        )


def refuse_unused(unused: dict[str, str], may_be_unused: Collection[str] = ()) -> None:
    for key, reason in unused.items():
        if key not in may_be_unused:
            raise NmnError(f"The setting {key} would have no effect, because {reason}. Leave it out.")


def with_settings(config: RunConfig, request: Flat) -> RunConfig:
    """A stored configuration, with some of its plugins' settings changed."""
    own = {key: value for key, value in request.items() if "." in key}
    names = build_config(own).settings
    changed = build_config(flatten({name: config.settings.get(name, {}) for name in names}), own).settings
    return config.model_copy(update={"settings": config.settings | changed})
