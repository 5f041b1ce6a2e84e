"""The check of any declaration: what it names exists."""

from typing import Any

from nmn_core.base.registry import load, registry
from nmn_core.base.settings import build_config, require_own_settings, settings_of
from nmn_core.checks.suite import Suite, check, expect
from nmn_schemas import (
    BodySpec,
    DatasetSpec,
    ExtractorSpec,
    LossSpec,
    ModelSpec,
    ModuleSpec,
    OperationSpec,
    ValueTypeSpec,
)
from nmn_schemas.declarations import Code

_REFERENCES: dict[type, dict[str, Any]] = {
    ModuleSpec: {"inputs": ValueTypeSpec, "output": ValueTypeSpec, "model": ModelSpec},
    BodySpec: {"model": ModelSpec, "module": ModuleSpec},
    ModelSpec: {"extends": ModelSpec, "losses": LossSpec, "extractor": ExtractorSpec},
    OperationSpec: {"dataset": DatasetSpec, "module": ModuleSpec},
}


class DeclarationSuite(Suite):
    @check(
        "declaration",
        'Name code as "package.module:Name", spell other declarations as `nmn plugins list --json` does, and give '
        "every setting a default.",
    )
    def names_what_exists(self) -> None:
        spec = self.spec
        for field, kind in _REFERENCES.get(type(spec), {}).items():
            named = getattr(spec, field)
            for name in [named] if isinstance(named, str) else named or ():
                expect(registry().get(kind, name).name == name, f"the {kind.kind} {name!r} is in the wrong case")
        registry().modules(getattr(spec, "modules", ()))
        for field, info in type(spec).model_fields.items():
            if info.annotation in (Code, Code | None) and (code := getattr(spec, field)):
                expect(callable(load(code)), f"`{field}` is neither a class nor a function")
        settings_of(spec, self.config)
        for plugin in registry().plugins.values():
            for other in plugin.declarations:
                require_own_settings(spec, other)
        build_config(getattr(spec, "config", {}))
