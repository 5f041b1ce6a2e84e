"""The checks of any declaration, that what it names exists, and of a command."""

from typing import Any

from nmn_core.base.commands import build_command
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
        for field, code in spec.code.items():
            expect(callable(load(code)), f"`{field}` is neither a class nor a function")
        settings_of(spec, self.config)
        for plugin in registry().plugins.values():
            for other in plugin.declarations:
                require_own_settings(spec, other)
        build_config(getattr(spec, "config", {}))


class CommandSuite(Suite):
    @check("options", "Annotate each parameter with a type that typer takes, and give the command a `summary`.")
    def has_options_and_help(self) -> None:
        expect(build_command(self.spec).help, "it has no help")
