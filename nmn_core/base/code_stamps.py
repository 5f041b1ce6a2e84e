"""Digests of what code computes. Comments, docstrings, layout and messages leave them as they are."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from importlib.machinery import PathFinder
from inspect import getsource
from itertools import takewhile
from pathlib import Path
from textwrap import dedent
from typing import Any

from nmn_core.base.cache import Entry, digest, sizes_and_times
from nmn_core.base.registry import load, registry
from nmn_schemas.declarations import Code

_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +import +(\([^)]*\)|.*)|import +(.*))", re.MULTILINE)
_NAME = re.compile(r"""["']([\w/-]{1,200}(?:\.\w{1,20}){0,2})["']""")
_LIBRARIES = {"site-packages", "dist-packages"}
_CORE_PACKAGES = ("nmn_core", "nmn_schemas")
_KIT = Path(__file__).parents[1] / "kit"
_TAKING_PROSE = ("Spec", "Field", "Option", "Argument")
_PROSE_ARGUMENTS = ("summary", "description", "help")
_known: dict[Path, tuple[list[Path], str, str]] = {}  # by file: those behind it, their times, and their stamp


def code_stamp(code: Code | None) -> str:
    """Follows the code's file, the files that it imports or names, and the kit's. Other libraries are left out."""
    if code is None:
        return ""
    return file_stamp(load(code)) or registry().session  # A notebook's code has no file to watch.


def file_stamp(code: Any) -> str | None:
    name, start = _home(code)
    if start is None or name == "__main__":
        return None
    package = name.partition(".")[0]
    if package in _CORE_PACKAGES and start.parent != _KIT:
        return core_stamp()
    if start not in _known or _known[start][1] != _times(_known[start][0]):
        files = _files_behind([start, *([] if start.parent == _KIT else _package_files(start))], package)
        _known[start] = (files, _times(files), _stamp_of(files))
    return _known[start][2]


@cache
def core_stamp() -> str:
    """For what the core derives quickly. Its expensive entries have revision numbers, and so outlast an upgrade."""
    folders = [Path(import_module(name).__path__[0]) for name in _CORE_PACKAGES]
    return _stamp_of([file for folder in folders for file in sorted(folder.rglob("*.py"))])


def definition_stamp(code: Code) -> str:
    """Follows one class or function, what it uses of its own file, and the files that it imports that from."""
    loaded = load(code)
    name, file = _home(loaded)
    if file is None or not hasattr(loaded, "__qualname__"):
        return class_stamp(loaded if isinstance(loaded, type) else type(loaded))
    statements = _statements(file.read_bytes())
    own = loaded.__qualname__.partition(".")[0]
    wanted = {own} if any(own in defined for defined, _, _ in statements) else {"nmn_register"}  # A lambda has no name.
    for _ in statements:
        wanted = wanted.union(*(used for defined, used, _ in statements if defined & wanted))
    text = "\n".join(text for defined, _, text in statements if defined & wanted)
    imported = _files_behind(list(_files_named(text, file, name.partition(".")[0])), name.partition(".")[0])
    return digest(text, [_computation(each.read_bytes(), each.suffix) for each in imported if each != file])[:8]


def _home(code: Any) -> tuple[str, Path | None]:
    while isinstance(code, partial):
        code = code.func
    name = getattr(code, "__module__", "__main__")
    file = getattr(sys.modules.get(name), "__file__", None)
    return name, Path(file) if file and Path(file).is_file() else None


def _times(files: list[Path]) -> str:
    return sizes_and_times(Path(), map(str, files))


def _stamp_of(files: list[Path]) -> str:
    """Parsing them all takes a moment, so the cache keeps the result under a digest of their bytes."""
    contents = [(file.read_bytes(), file.suffix) for file in files]

    def write(path: Path) -> None:
        path.write_text(digest(sorted(_computation(*each) for each in contents)), encoding="utf-8")

    key = [hashlib.sha256(content).hexdigest() for content, _ in contents]
    return Entry("stamps.txt", key).get(write).read_text(encoding="utf-8")


@lru_cache(maxsize=1024)
def _computation(content: bytes, suffix: str) -> str:
    with suppress(SyntaxError):  # An unfinished file may lie beside a plugin.
        content = ast.unparse(_parsed(content)).encode() if suffix == ".py" else content
    return hashlib.sha256(content).hexdigest()


def _parsed(source: bytes) -> ast.Module:
    """The source less its prose."""
    for node in ast.walk(tree := ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = []
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "id", "")
            if called.endswith(_TAKING_PROSE):
                node.keywords = [each for each in node.keywords if each.arg not in _PROSE_ARGUMENTS]
            node.args = [] if called == "say" else node.args
    return tree


@lru_cache(maxsize=256)
def _statements(source: bytes) -> list[tuple[set[str], set[str], str]]:
    """For each statement at the top of a file: the names that it defines, those that it uses, and its text."""
    found = []
    for statement in _parsed(source).body:
        used = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in list(statement.names):
                statement.names = [alias]
                found.append(({alias.asname or alias.name.partition(".")[0]}, used, ast.unparse(statement)))
        else:
            targets = [name for name in getattr(statement, "targets", ()) if isinstance(name, ast.Name)]
            defined = {statement.name} if hasattr(statement, "name") else {each.id for each in targets} or used
            found.append((defined, used, ast.unparse(statement)))
    return found


def _package_files(start: Path) -> list[Path]:
    """A plugin may load the files of the packages around it by their names, which no import shows."""
    packages = takewhile(lambda folder: (folder / "__init__.py").exists(), start.parents)
    return [file for folder in packages for file in sorted(folder.glob("*.py"))]


def _files_behind(first: list[Path], package: str) -> list[Path]:
    files = list(dict.fromkeys(first))
    for file in files:
        if file.suffix == ".py":
            named = _files_named(file.read_text(encoding="utf-8", errors="replace"), file, package)
            files += [each for each in dict.fromkeys(named) if each not in files]
    return files


def _files_named(text: str, file: Path, package: str) -> Iterator[Path]:
    yield from _files_quoted(_NAME.findall(text), file.parent)
    for source, members, modules in _IMPORT.findall(text):
        dots = len(list(takewhile(".".__eq__, source)))
        listed = re.findall(r"[\w.]+", members or modules)
        if source.startswith("nmn_core.kit"):
            yield from (_kit_files()[name] for name in listed if name in _kit_files())
        for name in [source[dots:], *(f"{source[dots:]}.{member}" for member in listed)] if source else listed:
            parts = name.strip(".").split(".")
            if folder := file.parents[dots - 1] if dots else _folder_of(parts[0], file, package):
                base = folder.joinpath(*parts)
                yield from filter(Path.is_file, (base.with_name(f"{base.name}.py"), base / "__init__.py"))


def _files_quoted(names: list[str], folder: Path) -> Iterator[Path]:
    """Quoted names may be the parts of a path, or a module that is imported by its name."""
    for name in dict.fromkeys(names):
        if (path := folder / name).is_dir() and folder in path.parents:
            yield from _files_quoted(names, path)
        yield from filter(Path.is_file, (path, folder / f"{name}.py"))


@cache
def _kit_files() -> dict[str, Path]:
    """The kit's own files, by their names and by those that they define."""
    return {
        name: file
        for file in sorted(_KIT.glob("[!_]*.py"))
        for name in [file.stem, *re.findall(r"^(?:class |def )?(\w+)(?:\(|:| =)", file.read_text("utf-8"), re.M)]
    }


def _folder_of(module: str, importer: Path, package: str) -> Path | None:
    """The folder that holds a top-level module, unless that is the core or a library."""
    if module in sys.stdlib_module_names or module in _CORE_PACKAGES:
        return None
    place = _place_of(module, importer.parent, tuple(sys.path))
    if place is None:
        return None
    is_library = not _LIBRARIES.isdisjoint(place.parts) and module != package and not module.startswith("nmn_")
    return None if is_library else place


@lru_cache(maxsize=1024)
def _place_of(module: str, beside: Path, path: tuple[str, ...]) -> Path | None:
    found = getattr(sys.modules.get(module), "__spec__", None) or PathFinder.find_spec(module, [*path, str(beside)])
    if found is None:
        return None
    place = next(iter(found.submodule_search_locations or ()), found.origin)
    return Path(place).parent if place else None


def class_stamp(kind: type) -> str:
    """Follows a class and its bases outside the core. Stored runs hold these, so the recipe must never change."""
    own = [each for each in kind.__mro__ if each.__module__.partition(".")[0] not in {*_CORE_PACKAGES, "torch", "abc"}]
    content = hashlib.sha256()
    for each in own:
        with suppress(OSError, TypeError):  # A notebook's class has no source.
            for node in ast.walk(tree := ast.parse(dedent(getsource(each)))):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                    node.body = node.body[1:]
            content.update(ast.unparse(tree).encode())
    return content.hexdigest()[:8]
