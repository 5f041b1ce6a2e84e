"""Finds plugins and keeps their declarations by name."""

import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from traceback import extract_tb, walk_tb
from types import ModuleType
from typing import Any, TypeVar, cast

import pluggy

from nmn_core.base import hooks
from nmn_core.base.console import say
from nmn_schemas import BodySpec, ModuleSpec, NmnError, ValueTypeSpec, cause_of, suggest
from nmn_schemas.declarations import Code, Declaration
from nmn_schemas.errors import PluginError
from nmn_schemas.run_record import Origin

Spec = TypeVar("Spec", bound=Declaration)
TOOLKIT = "nmn-toolkit"
_CORE = Path(__file__).parents[1]


@dataclass
class Plugin:
    name: str
    package: str | None = None  # None for a file or an object
    version: str | None = None
    declarations: list[Declaration] = field(default_factory=list)
    error: str | None = None

    def __str__(self) -> str:
        return f"{self.name!r} ({self.package or 'not from a package'})"


_Declared = dict[tuple[str, str], tuple[Declaration, Plugin]]  # by kind and name


class Registry:
    def __init__(self) -> None:
        self.plugins: dict[str, Plugin] = {}
        self._declared: _Declared = {}
        self._set_aside: _Declared = {}  # those that have given way
        self.session = os.urandom(8).hex()  # stands in for the content of code that has no file

    def load_installed(self) -> None:
        """A plugin that fails to import is left out. A clash is an error, since neither side may win unnoticed."""
        for point in sorted(entry_points(group="nmn"), key=lambda point: point.name):
            plugin = Plugin(point.name, point.dist.name, point.dist.version) if point.dist else Plugin(point.name)
            try:
                with redirect_stdout(sys.stderr):  # A stray print would spoil --json.
                    plugin.declarations = _declarations(point.load())
            except (Exception, SystemExit) as error:  # noqa: BLE001  A stranger's import can raise anything.
                plugin.error = _cause(error)
                say(f"Plugin {plugin} did not load and is left out. {plugin.error}")
            self._add(plugin)

    def register(self, source: object, name: str) -> None:
        """Adds a module or object as a plugin. The same name again replaces it, as re-running a notebook cell does."""
        earlier = self.plugins.get(name)
        replaced = earlier if earlier and earlier.package is None else None
        self._add(Plugin(name, declarations=_declarations(source)), replaced)
        self.session = os.urandom(8).hex()

    def _add(self, plugin: Plugin, replaced: Plugin | None = None) -> None:
        """Adds all of a plugin or none of it."""
        if (other := self.plugins.get(plugin.name)) and other is not replaced:
            raise NmnError(f"Two plugins are called {plugin.name!r}: {other} and {plugin}. {_remedy(other, plugin)}")
        declared, set_aside = _by_name([*(each for each in self.plugins.values() if each is not replaced), plugin])
        for body, bringer in [(spec, by) for spec, by in declared.values() if isinstance(spec, BodySpec)]:
            module, owner = declared.get((ModuleSpec.kind, body.module.lower()), (None, None))
            # Otherwise installing a package would change what every existing run computes.
            if isinstance(module, ModuleSpec) and module.neural and module.model == body.model:
                raise NmnError(
                    f"{module.name} has a body for {body.model!r} from {owner}, and {bringer} brings another. "
                    f"Declare it as a module of its own, and choose it with --set replace.{module.name}=NAME."
                )
        self._declared, self._set_aside, self.plugins[plugin.name] = declared, set_aside, plugin

    def plugin(self, name: str) -> Plugin:
        if found := self._plugin(name):
            return found
        raise NmnError(f"There is no plugin {name!r}. {suggest(name, self.plugins) or 'See `nmn plugins list`.'}")

    def _plugin(self, name: str) -> Plugin | None:
        alike = (each for key, each in self.plugins.items() if key.lower() == name.strip().lower())
        return self.plugins.get(name) or next(alike, None)

    def all(self, kind: type[Spec]) -> dict[str, Spec]:
        return {spec.name: spec for spec, _ in self._declared.values() if isinstance(spec, kind)}

    def find(self, kind: type[Spec], name: str) -> Spec | None:
        entry = self._declared.get((kind.kind, name.strip().lower()))
        return cast(Spec, entry[0]) if entry else None

    def get(self, kind: type[Spec], name: str) -> Spec:
        if spec := self.find(kind, name):
            return spec
        if (plugin := self._plugin(name)) and plugin.error:
            raise NmnError(f"There is no {kind.kind} {name!r}, and the plugin {plugin} did not load. {plugin.error}")
        raise NmnError(
            f"There is no {kind.kind} {name!r}. {suggest(name, self.all(kind)) or 'See `nmn plugins list`.'}"
        )

    def final_types(self) -> list[str]:
        """The value types that a program may end in."""
        return [name for name, spec in self.all(ValueTypeSpec).items() if spec.final]

    def origin(self, spec: Declaration) -> Origin:
        plugin = self._declared[spec.kind, spec.name.lower()][1]
        return Origin(
            kind=spec.kind, name=spec.name, plugin=plugin.name, package=plugin.package, revision=spec.revision
        )

    def installed(self, origin: Origin) -> Declaration | None:
        entry = self._declared.get((origin.kind, origin.name.lower()))
        return entry[0] if entry else None

    def is_revised(self, origin: Origin) -> bool:
        """Whether its author has declared a fix since a run recorded it."""
        spec = self.installed(origin)
        return spec is not None and spec.revision > origin.revision

    def require(self, origins: Iterable[Origin]) -> None:
        """Refuses to go on without the plugins that a stored run or parser was made with."""
        for origin in origins:
            entry = self._declared.get((origin.kind, origin.name.lower()))
            # A file may become a package, or be tried in its place. Another package's namesake is something else.
            if entry and (entry[1].package == origin.package or None in (entry[1].package, origin.package)):
                continue
            if (plugin := self.plugins.get(origin.plugin)) and plugin.error:
                remedy = f"That plugin did not load: {plugin.error}"
            elif origin.package:
                remedy = f"Install the package {origin.package!r}."
            else:
                remedy = f"Load its file with `nmn --plugin {origin.plugin}.py ...`, or call `register_plugin`."
            raise NmnError(f"This needs the {origin.kind} {origin.name!r} of the plugin {origin.plugin!r}. {remedy}")

    def set_aside(self, origin: Origin) -> Declaration | None:
        """The declaration, if it has given way to another plugin's."""
        entry = self._set_aside.get((origin.kind, origin.name.lower()))
        return entry[0] if entry and entry[1].name == origin.plugin else None

    def recorded_modules(
        self, signatures: dict[str, str], record: Path, origins: Iterable[Origin] = ()
    ) -> dict[str, ModuleSpec]:
        """The modules that a run or parser was trained with, which must not have changed since.

        Those among `origins` count also where they have given way.
        """
        aside = {spec.name: spec for spec in map(self.set_aside, origins) if isinstance(spec, ModuleSpec)}
        modules = {name: aside.get(name) or self.get(ModuleSpec, name) for name in signatures}
        for name, spec in modules.items():
            if spec.signature != signatures[name]:
                raise NmnError(
                    f"{record} has {signatures[name]}, but the installed module is {spec.signature}. "
                    "Install the version of its plugin that it was trained with, or train again."
                )
        return modules

    def modules(self, names: Iterable[str]) -> dict[str, ModuleSpec]:
        """The named modules, in alphabetical order. A plugin's name stands for all of its modules."""
        specs: list[ModuleSpec] = []
        for name in names:
            module, plugin = self.find(ModuleSpec, name), self._plugin(name)
            # Runs store module names, which a plugin that is installed later must not capture.
            own = plugin and (module is None or self._declared[module.kind, module.name.lower()][1] is plugin)
            declared = plugin.declarations if plugin and own and not (module and module.name == name) else []
            specs += [spec for spec in declared if spec is self.find(ModuleSpec, spec.name)] or [
                self.get(ModuleSpec, name)
            ]
        return {spec.name: spec for spec in sorted(specs, key=lambda spec: spec.name)}


def _by_name(plugins: list[Plugin]) -> tuple[_Declared, _Declared]:
    """The declarations that hold, and those that give way."""
    declared: _Declared = {}
    set_aside: _Declared = {}
    entries = [(spec, plugin) for plugin in plugins for spec in plugin.declarations]
    for spec, plugin in entries:
        key = (spec.kind, spec.name.lower())
        if key in declared and spec.gives_way == declared[key][0].gives_way:
            raise NmnError(
                f"Plugins {declared[key][1]} and {plugin} both declare the {spec.kind} {spec.name!r}. "
                + _remedy(declared[key][1], plugin)
            )
        if key in declared:
            holding, yielding = sorted([declared[key], (spec, plugin)], key=lambda entry: entry[0].gives_way)
            declared[key], set_aside[key] = holding, yielding
        else:
            declared[key] = (spec, plugin)
    for kind in (ModuleSpec, BodySpec):
        for key, (spec, _) in list(declared.items()):
            if spec.gives_way and isinstance(spec, kind) and not set_aside.keys().isdisjoint(_needs(spec)):
                set_aside[key] = declared.pop(key)
    return declared, set_aside


def _needs(spec: ModuleSpec | BodySpec) -> list[tuple[str, str]]:
    if isinstance(spec, BodySpec):
        return [(ModuleSpec.kind, spec.module.lower())]
    return [(ValueTypeSpec.kind, name.lower()) for name in (*spec.inputs, spec.output)]


def _remedy(*rivals: Plugin) -> str:
    packages = dict.fromkeys(each.package for each in rivals if each.package not in (None, TOOLKIT))
    commands = " or ".join(f"`pip uninstall {package}`" for package in packages)
    return f"Rename one, or remove it with {commands}." if commands else "Rename one."


def plugin_fault(spec: Declaration, error: Exception) -> PluginError:
    """Names the plugin whose code raised this, and the line."""
    frames = extract_tb(error.__traceback__)
    own = next((frame for frame in frames if not Path(frame.filename).is_relative_to(_CORE)), None)
    place = f" at {own.filename}, line {own.lineno}" if own else ""
    plugin = registry().origin(spec).plugin
    return PluginError(f"The {spec.kind} {spec.name!r} of the plugin {plugin!r} failed{place}. {_cause(error)}")


def _cause(error: BaseException) -> str:
    if isinstance(error, NmnError):
        return str(error)
    return f"{type(error).__name__}: {cause_of(error) if isinstance(error, Exception) else error}"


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
        _register_file(registry(), Path(source), name)
    else:
        instance = source() if isinstance(source, type) else source
        registry().register(instance, name or getattr(source, "__name__", None) or type(source).__name__)


def _register_file(into: Registry, path: Path, name: str | None = None) -> None:
    path = path.expanduser()
    if path.suffix.lower() != ".py" or not path.is_file():
        raise NmnError(f"{path} is not a Python file, so it cannot be loaded as a plugin.")
    module = ModuleType("nmn_file_plugin_" + re.sub(r"\W", "_", name or path.stem))
    module.__file__, sys.modules[module.__name__] = str(path.resolve()), module
    try:
        with redirect_stdout(sys.stderr):
            # Not imported, since bytecode cached in the same second would hide an edit.
            exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
            into.register(module, name or path.stem)
    except (Exception, SystemExit) as error:
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_globals is vars(module)]
        place = f", line {lines[-1]}," if lines else ""
        raise NmnError(f"The plugin {path}{place} did not load. {_cause(error)}") from error


def load(code: Code) -> Any:
    """The object that a declaration names."""
    if not isinstance(code, str):
        return code
    try:
        return pkgutil.resolve_name(code)
    except Exception as error:
        raise NmnError(f"A plugin's code {code!r} could not be imported. {_cause(error)}") from error


def symbolic_body(spec: ModuleSpec) -> Callable[..., Any]:
    """It takes a step's arguments as they are written, and hands on numbers as numbers."""
    assert spec.symbolic
    body, given = load(spec.symbolic), 1 + len(spec.inputs)
    if not any(slot.number for slot in spec.slots):
        return body
    return lambda *values: body(*values[:given], *spec.read(values[given:]))
