"""What commands print. Messages and progress go to standard error, so that standard output holds results alone."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table

Item = TypeVar("Item")

# Markup is off because questions, paths and programs hold square brackets.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=os.environ.get("RANK", "0") != "0")


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextmanager
def progress(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Shows a bar, and yields the function that advances it."""
    from rich import progress as bars

    columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()]
    clock = bars.TimeElapsedColumn() if total is None else bars.TimeRemainingColumn()
    with bars.Progress(
        *columns, clock, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    # Markup is off because users' text and our programs hold square brackets.
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(table)


def percent(rate: float | None, digits: int = 1) -> str:
    return "n/a" if rate is None else f"{rate:.{digits}%}"


def size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size / 1e3:.0f} kB"


def listed(heading: str, lines: Sequence[str], most: int = 10) -> str:
    more = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n  ".join([heading, *lines[:most], *more])
