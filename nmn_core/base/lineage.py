"""A model that extends another inherits its bodies, settings, defaults and presets."""

from collections.abc import Mapping
from functools import cache
from inspect import get_annotations, getmro
from typing import Any

from pydantic import create_model

from nmn_core.base.registry import load, registry
from nmn_schemas import BodySpec, ModelSpec, ModuleSpec, NmnError, Settings


def lineage(name: str) -> list[ModelSpec]:
    """The model as it was declared, then the one that it extends, and so on."""
    line = [registry().get(ModelSpec, name)]
    while parent := _parent(line[-1]):
        if parent in line:
            raise NmnError(f"The model {parent.name!r} extends itself.")
        line.append(parent)
    return line


def _parent(spec: ModelSpec) -> ModelSpec | None:
    if spec.extends:
        return registry().get(ModelSpec, spec.extends)
    if not spec.network:
        raise NmnError(f"The model {spec.name!r} needs a `network`, or another model in `extends`.")
    models = list(registry().all(ModelSpec).values())
    classes = getmro(load(spec.network))
    # Of two models with one class, the one that has bodies of its own is the original.
    owners = {each.model for kind in (ModuleSpec, BodySpec) for each in registry().all(kind).values()}  # type: ignore[attr-defined]
    for base in classes:
        for other in models:
            same = other.network in (base, f"{base.__module__}:{base.__qualname__}")
            if (
                same
                and other is not spec
                and (base is not classes[0] or other.name in owners and spec.name not in owners)
            ):
                return other
    return None


def model_spec(name: str) -> ModelSpec:
    """The model's declaration, with all that it inherits filled in."""
    line = lineage(name)
    if len(line) == 1:
        return line[0]
    fields: dict[str, Any] = {}
    presets: dict[str, dict[str, Any]] = {}
    for spec in reversed(line):
        fields |= {field: getattr(spec, field) for field in spec.model_fields_set}
        for preset, settings in spec.presets.items():
            presets[preset] = presets.get(preset, {}) | own_keys(settings, name)
    settings_classes = tuple(dict.fromkeys(spec.settings for spec in line if spec.settings))
    return line[0].model_copy(update=fields | {"presets": presets, "settings": _merged(settings_classes)})


@cache
def _merged(classes: tuple[type[Settings], ...]) -> type[Settings] | None:
    if not classes or all(issubclass(classes[0], each) for each in classes):
        return classes[0] if classes else None
    return create_model(classes[0].__name__, __base__=classes)


def own_keys(settings: Mapping[str, Any], model: str) -> dict[str, Any]:
    """`nmn.width` is `mine.width` to a model `mine` that extends `nmn`."""
    if not any("." in key for key in settings):
        return dict(settings)
    own, *ancestors = lineage(model)
    inherited = {spec.name.lower() for spec in ancestors}
    parts = [(key.partition("."), value) for key, value in settings.items()]
    return {
        (own.name if dot and head.lower() in inherited else head) + dot + tail: value
        for (head, dot, tail), value in parts
    }


def unless_redeclared(defaults: Mapping[str, Any], model: str) -> dict[str, Any]:
    """A network's defaults, less those for which a model that extends it has its own in its settings."""
    line = lineage(model)
    networks = [load(model_spec(spec.name).network) for spec in line]
    heirs = [
        spec
        for spec, parent, own, parents in zip(line, line[1:], networks, networks[1:], strict=False)
        if spec.settings not in (None, parent.settings) and own.defaults.__func__ is parents.defaults.__func__
    ]
    redeclared = {f"{line[0].name}.{field}" for spec in heirs for field in get_annotations(spec.settings or Settings)}
    return {key: value for key, value in own_keys(defaults, model).items() if key not in redeclared}
