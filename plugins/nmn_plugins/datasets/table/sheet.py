"""A table of questions, in any format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nmn_plugins.datasets.table.cells import Unreadable
from nmn_plugins.datasets.table.columns import REQUIRED, find_columns, find_option_columns, heading_of, no_header
from nmn_schemas import NmnError

Row = list[Any]


class Sheet(ABC):
    """A file, or one sheet of a workbook."""

    row_word = "row"
    title: str | None = None  # in a workbook

    def __init__(self, path: Path, header: Row) -> None:
        self.path = path
        self.header = header
        self.columns = find_columns(header)
        self.option_columns = find_option_columns(header)
        if not self.columns.keys() >= REQUIRED:
            raise NmnError(no_header(self, header))
        headings = list(map(heading_of, header))
        for place in [*self.columns.values(), *self.option_columns]:
            if headings.count(headings[place]) > 1:
                raise NmnError(f"{self} has two columns named {header[place].strip()!r}. Rename or remove one.")

    def __str__(self) -> str:
        return str(self.path) if self.title is None else f"{self.path}, sheet {self.title!r}"

    @property
    def has_options(self) -> bool:
        return bool(self.option_columns) or "options" in self.columns

    @abstractmethod
    def rows(self) -> Iterator[tuple[int, Row]]:
        """Those that hold something, numbered from 1 as an editor of this format shows them."""

    def rows_with_pictures(self) -> Iterator[tuple[int, Row]]:
        """A format that can skip the pictures inside it does so in `rows`."""
        return self.rows()

    def count(self) -> int:
        return sum(1 for _ in self.rows())

    def check(self, row: Row) -> None:  # noqa: B027
        """Refuses a row whose cells are not under their headings."""

    def cell(self, row: Row, column: str) -> Any:
        return self.cell_at(row, self.columns.get(column))

    def cell_at(self, row: Row, place: int | None) -> Any:
        cell = row[place] if place is not None and place < len(row) else None
        if isinstance(cell, Unreadable):
            raise NmnError(cell.reason)
        return cell
