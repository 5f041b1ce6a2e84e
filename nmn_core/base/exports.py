"""A package's public names, each imported when first used."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from inspect import getsource
from typing import Any


def lazy_exports(package: str) -> tuple[list[str], Callable[[str], Any]]:
    """Gives `__all__` and `__getattr__` for the names that the package imports under `if TYPE_CHECKING`."""
    (block,) = (each for each in ast.parse(getsource(sys.modules[package])).body if isinstance(each, ast.If))
    imports = [each for each in block.body if isinstance(each, ast.ImportFrom)]
    home_of = {alias.name: str(each.module) for each in imports for alias in each.names}

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(home_of[name]), name)

    return sorted(home_of), find
