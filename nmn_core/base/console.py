"""Messages and progress. They go to standard error, so that standard output holds results alone."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console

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
