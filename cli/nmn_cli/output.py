"""How commands print."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

# Markup is off because users' text and our programs hold square brackets.
console = Console(markup=False, highlight=False, emoji=False)


def group(help: str | None = None, epilog: str | None = None, add_completion: bool = False) -> typer.Typer:
    return typer.Typer(
        help=help,
        epilog=epilog,
        add_completion=add_completion,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def examples(*lines: str) -> str:
    """An epilog for --help. The \\b keeps its lines from being re-wrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    (console if console.is_terminal else Console(markup=False, highlight=False, emoji=False, width=200)).print(table)


def percent(rate: float | None, digits: int = 1) -> str:
    return "n/a" if rate is None else f"{rate:.{digits}%}"
