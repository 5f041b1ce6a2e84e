"""Digests of code, so that nothing which an older version derived is reused."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from importlib.machinery import PathFinder
from inspect import getsource
from itertools import takewhile
from pathlib import Path
from textwrap import dedent
from typing import Any

from nmn_core.base.registry import load, registry
from nmn_schemas.declarations import Code

_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +import +(\([^)]*\)|.*)|import +(.*))", re.MULTILINE)
_FILE_NAME = re.compile(r"""["']([\w/-]+\.\w{2,5})["']""")
_LIBRARIES = {"site-packages", "dist-packages"}
# The core stamps what it derives itself, so a plugin's stamp outlasts an upgrade.
_CORE_PACKAGES = {"nmn_core", "nmn_schemas"}
_known: dict[Path, tuple[list[Path], list[tuple[int, ...]], str]] = {}


def code_stamp(code: Code | None) -> str:
    """Changes when the code's file is edited, or a file that it imports or names, libraries apart."""
    if code is None:
        return ""
    return file_stamp(load(code)) or registry().session  # A notebook's code has no file to watch.


def file_stamp(code: Any) -> str | None:
    while isinstance(code, partial):
        code = code.func
    name = getattr(code, "__module__", "__main__")
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is None or name == "__main__":
        return None
    start = Path(file)
    if start not in _known or _known[start][1] != _changes(_known[start][0]):
        files = _files_behind(start, name.partition(".")[0])
        content = hashlib.sha256(b"".join(map(Path.read_bytes, files)))
        _known[start] = (files, _changes(files), content.hexdigest())
    return _known[start][2]


def _changes(files: list[Path]) -> list[tuple[int, ...]]:
    return [(info.st_size, info.st_mtime_ns, info.st_ctime_ns) for info in map(Path.stat, filter(Path.exists, files))]


def _files_behind(start: Path, package: str) -> list[Path]:
    # A plugin may load the files of the packages around it by their names, which no import shows.
    around = (
        [] if package in _CORE_PACKAGES else takewhile(lambda folder: (folder / "__init__.py").exists(), start.parents)
    )
    files = list(dict.fromkeys([start, *(file for folder in around for file in sorted(folder.glob("*.py")))]))
    seen = set(files)
    for file in files:
        if file.suffix == ".py":
            fresh = [each for each in dict.fromkeys(_files_named(file, package)) if each not in seen]
            files += fresh
            seen.update(fresh)
    return files


def _files_named(file: Path, package: str) -> Iterator[Path]:
    text = file.read_text(encoding="utf-8", errors="replace")
    yield from filter(Path.is_file, (file.parent / name for name in _FILE_NAME.findall(text)))
    for source, members, modules in _IMPORT.findall(text):
        dots = len(list(takewhile(".".__eq__, source)))
        listed = re.findall(r"[\w.]+", members or modules)
        for name in [source[dots:], *(f"{source[dots:]}.{member}" for member in listed)] if source else listed:
            parts = name.strip(".").split(".")
            if folder := file.parents[dots - 1] if dots else _folder_of(parts[0], file, package):
                base = folder.joinpath(*parts)
                yield from filter(Path.is_file, (base.with_name(f"{base.name}.py"), base / "__init__.py"))


def _folder_of(module: str, importer: Path, package: str) -> Path | None:
    """The folder that holds a top-level module, unless that is a library."""
    if module in sys.stdlib_module_names or module in _CORE_PACKAGES and package not in _CORE_PACKAGES:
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
    """Changes with the code of the class and its bases outside the core, but not with comments or layout."""
    own = [each for each in kind.__mro__ if each.__module__.partition(".")[0] not in {*_CORE_PACKAGES, "torch", "abc"}]
    content = hashlib.sha256()
    for each in own:
        with suppress(OSError, TypeError):  # A notebook's class has no source.
            for node in ast.walk(tree := ast.parse(dedent(getsource(each)))):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                    node.body = node.body[1:]
            content.update(ast.unparse(tree).encode())
    return content.hexdigest()[:8]
