"""Finds plugins and keeps their declarations by name."""

import hashlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar, cast

import pluggy

from nmn_core import hooks
from nmn_core.console import say
from nmn_schemas import ModuleSpec, NmnError
from nmn_schemas.declarations import Code, Declaration
from nmn_schemas.errors import explain, suggest
from nmn_schemas.run_record import Origin

Spec = TypeVar("Spec", bound=Declaration)


@dataclass
class Plugin:
    name: str
    package: str | None = None  # None for a file or an object
    version: str | None = None
    declarations: list[Declaration] = field(default_factory=list)
    error: str | None = None

    def __str__(self) -> str:
        return f"{self.name!r} ({self.package or 'not from a package'})"


class Registry:
    def __init__(self) -> None:
        self.plugins: dict[str, Plugin] = {}
        self._declared: dict[tuple[str, str], tuple[Declaration, Plugin]] = {}

    def load_installed(self) -> None:
        for point in sorted(entry_points(group="nmn"), key=lambda point: point.name):
            plugin = Plugin(point.name, point.dist.name, point.dist.version) if point.dist else Plugin(point.name)
            try:
                plugin.declarations = _declarations(point.load())
            except Exception as error:  # noqa: BLE001  A stranger's import can raise anything.
                plugin.error = f"{type(error).__name__}: {explain(error)}"
                say(f"Plugin {plugin} did not load and is left out. {plugin.error}")
            self._add(plugin)

    def register(self, source: object, name: str) -> None:
        """Adds a module or object as a plugin. The same name again replaces it, as re-running a notebook cell does."""
        declarations = _declarations(source)
        if name in self.plugins and self.plugins[name].package is None:
            self.unregister(name)
        self._add(Plugin(name, declarations=declarations))

    def unregister(self, name: str) -> None:
        plugin = self.plugins.pop(name)
        self._declared = {key: entry for key, entry in self._declared.items() if entry[1] is not plugin}

    def _add(self, plugin: Plugin) -> None:
        if other := self.plugins.get(plugin.name):
            raise NmnError(f"Two plugins are called {plugin.name!r}: {other} and {plugin}. Remove or rename one.")
        added: dict[tuple[str, str], tuple[Declaration, Plugin]] = {}
        for declaration in plugin.declarations:
            key = (declaration.kind, declaration.name.lower())
            if rival := self._declared.get(key) or added.get(key):
                raise NmnError(
                    f"Plugins {rival[1]} and {plugin} both declare the {declaration.kind} {declaration.name!r}. "
                    "Remove one, or rename its declaration."
                )
            added[key] = (declaration, plugin)
        self._declared |= added
        self.plugins[plugin.name] = plugin

    def all(self, kind: type[Spec]) -> dict[str, Spec]:
        return {spec.name: spec for spec, _ in self._declared.values() if isinstance(spec, kind)}

    def find(self, kind: type[Spec], name: str) -> Spec | None:
        entry = self._declared.get((kind.kind, name.strip().lower()))
        return cast(Spec, entry[0]) if entry else None

    def get(self, kind: type[Spec], name: str) -> Spec:
        if spec := self.find(kind, name):
            return spec
        raise NmnError(
            f"There is no {kind.kind} {name!r}. {suggest(name, self.all(kind)) or 'See `nmn plugins list`.'}"
        )

    def origin(self, spec: Declaration) -> Origin:
        plugin = self._declared[spec.kind, spec.name.lower()][1]
        return Origin(kind=spec.kind, name=spec.name, plugin=plugin.name, package=plugin.package)

    def require(self, origins: Iterable[Origin]) -> None:
        """Refuses to go on without the plugins that a stored run or parser was made with."""
        for origin in origins:
            if (origin.kind, origin.name.lower()) in self._declared:
                continue
            if (plugin := self.plugins.get(origin.plugin)) and plugin.error:
                remedy = f"That plugin did not load: {plugin.error}"
            elif origin.package:
                remedy = f"Install the package {origin.package!r}."
            else:
                remedy = f"Load its file with `nmn --plugin {origin.plugin}.py ...`."
            raise NmnError(f"This needs the {origin.kind} {origin.name!r} of the plugin {origin.plugin!r}. {remedy}")

    def modules(self, names: Iterable[str]) -> dict[str, ModuleSpec]:
        """The named modules, in alphabetical order. A plugin's name stands for all of its modules."""
        specs: list[ModuleSpec] = []
        for name in names:
            declared = self.plugins[name].declarations if name in self.plugins else []
            specs += [spec for spec in declared if isinstance(spec, ModuleSpec)] or [self.get(ModuleSpec, name)]
        return {spec.name: spec for spec in sorted(specs, key=lambda spec: spec.name)}


def _declarations(source: object) -> list[Declaration]:
    written_for = getattr(source, "nmn_interface", None)
    if written_for != hooks.INTERFACE:
        found = "does not set `nmn_interface`" if written_for is None else f"was written for interface {written_for}"
        raise NmnError(f"The plugin {found}; this version of nmn needs `nmn_interface = {hooks.INTERFACE}`.")
    manager = pluggy.PluginManager("nmn")
    manager.add_hookspecs(hooks)
    manager.register(source)
    manager.check_pending()
    declared: list[Declaration] = []
    manager.hook.nmn_register(register=lambda *specs: declared.extend(specs))
    if not declared or not all(isinstance(spec, Declaration) for spec in declared):
        raise NmnError("The plugin must pass declarations to `register`, in a function `nmn_register` with @hookimpl.")
    return declared


@cache
def registry() -> Registry:
    """The installed plugins, and the files that NMN_PLUGINS lists."""
    found = Registry()
    found.load_installed()
    for path in filter(None, os.environ.get("NMN_PLUGINS", "").split(os.pathsep)):
        _register_file(found, Path(path))
    return found


def register_plugin(source: object, name: str | None = None) -> None:
    """Registers a `.py` file, or a module, class or object that has `nmn_interface` and `nmn_register`."""
    if isinstance(source, str | Path):
        _register_file(registry(), Path(source))
    else:
        instance = source() if isinstance(source, type) else source
        registry().register(instance, name or getattr(source, "__name__", None) or type(source).__name__)


def _register_file(into: Registry, path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"nmn_file_plugin_{path.stem}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise NmnError(f"{path} is not a Python file, so it cannot be loaded as a plugin.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise NmnError(f"The plugin {path} did not load. {type(error).__name__}: {explain(error)}") from error
    into.register(module, path.stem)


def load(code: Code) -> Any:
    """The object that a declaration names."""
    if not isinstance(code, str):
        return code
    try:
        return pkgutil.resolve_name(code)
    except (ImportError, AttributeError, ValueError) as error:
        raise NmnError(f"A plugin's code {code!r} could not be imported: {explain(error)}") from error


def code_stamp(code: Code | None) -> str:
    """Changes when the code is edited, so that nothing derived by an older version is reused."""
    if code is None:
        return ""
    loaded = load(code)
    file = getattr(sys.modules.get(loaded.__module__), "__file__", None)
    if file is None or loaded.__module__ == "__main__":
        return os.urandom(8).hex()  # A notebook's code has no file to watch.
    folder = Path(file).parent
    files = sorted(folder.glob("*.py")) if (folder / "__init__.py").exists() else [Path(file)]
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()
