"""A module's public names, each imported when first used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(module: str, homes: dict[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """`__all__` and `__getattr__`. `homes` gives, for parts of the core, the names that each defines."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(f"nmn_core.{home_of[name]}"), name)

    return sorted(home_of), find
