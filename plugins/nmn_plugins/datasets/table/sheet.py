"""A table of questions, known by its header."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from nmn_plugins.datasets.table.cells import USUAL_SPLITS, split_of
from nmn_plugins.datasets.table.rows import Row, Rows, sheet_names, sheet_rows, text_rows
from nmn_schemas import NmnError

HEADER_WITHIN = 50  # rows
DELIMITERS = ",;\t|"
# Each column's headings, in lower case and without spaces or marks. The first that a table has counts.
HEADINGS = {
    "image": ["image", "images", "imagename", "imagefile", "imagepath", "filename", "picture", "photo", "imageid"],
    "question": ["question", "questions"],
    "answer": ["answer", "answers"],
    "id": ["id", "questionid"],
    "program": ["program", "programs"],
    "split": ["split", "splits"],
}
_REQUIRED = {"image", "question"}


@dataclass
class Sheet:
    """A text file, or one sheet of a workbook."""

    path: Path
    title: str | None  # in a workbook
    read: Callable[..., Rows]
    header_row: int  # from 1
    header: Row

    def __post_init__(self) -> None:
        self.columns = _columns(self.header)
        headings = list(map(_heading, self.header))
        for place in self.columns.values():
            if headings.count(headings[place]) > 1:
                raise NmnError(f"{self} has two columns named {self.header[place].strip()!r}. Rename or remove one.")
        if "split" not in self.columns and (found := self._column_of_splits()) is not None:
            self.columns["split"] = found

    def _column_of_splits(self) -> int | None:
        """Under any heading, such as "Train/Test", a column that names only splits says where each row belongs."""
        with closing(self.read(lenient=True) if self.title is None else self.read()) as rows:
            first = list(islice(rows, self.header_row, self.header_row + HEADER_WITHIN))
        for place in sorted(set(range(len(self.header))) - set(self.columns.values())):
            cells = {cell for row in first if row != self.header for cell in row[place : place + 1] if _is_filled(cell)}
            with suppress(NmnError):
                if cells and set(map(split_of, cells)) <= set(USUAL_SPLITS):
                    return place
        return None

    def __str__(self) -> str:
        return str(self.path) if self.title is None else f"{self.path}, sheet {self.title!r}"

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Those that hold something, numbered as a spreadsheet does. Joined files repeat their header."""
        for number, row in islice(enumerate(self.read(), 1), self.header_row, None):
            if any(map(_is_filled, row)) and row != self.header:
                yield number, row

    def cell(self, row: Row, column: str) -> Any:
        place = self.columns.get(column, len(row))
        return row[place] if place < len(row) else ""

    def check_width(self, row: Row) -> None:
        """Some programs end each line with a delimiter, so an empty cell too many needs a second sign."""
        if self.title is not None or not (surplus := row[len(self.header) :]):
            return
        if any(map(_is_filled, surplus)) or self.cell(row, "answer").endswith("?"):
            raise NmnError(
                f"it has {len(row)} cells, and the header has {len(self.header)}. "
                "Put quotes around a cell that holds the delimiter"
            )


def sheets_in(path: Path) -> list[Sheet]:
    """The file's tables of questions, of which there is at least one."""
    readers: list[tuple[str | None, Callable[..., Rows]]]
    if path.suffix.lower() == ".xlsx":
        readers = [(title, partial(sheet_rows, path, title)) for title in sheet_names(path)]
    else:
        readers = [(None, partial(text_rows, path, delimiter)) for delimiter in DELIMITERS]
    sheets = []
    nearest: Row = []
    for title, read in readers:
        with closing(read(lenient=True) if title is None else read()) as rows:
            for number, row in enumerate(islice(rows, HEADER_WITHIN), 1):
                if _columns(row).keys() >= _REQUIRED:
                    sheets.append(Sheet(path, title, read, number, row))
                    break
                nearest = max(nearest, row, key=lambda each: (len(_columns(each)), any(each)))
    if not sheets:
        raise NmnError(_no_header(path, nearest))
    return sheets


def _no_header(path: Path, nearest: Row) -> str:
    missing = " or ".join(f"`{column}`" for column in sorted(_REQUIRED - _columns(nearest).keys()))
    found = f"the nearest to a header is {', '.join(map(str, nearest))[:120]!r}" if any(nearest) else "it is empty"
    return f"{path} has no column {missing}: {found}. Head its columns image, question and answer."


def _columns(row: Row) -> dict[str, int]:
    headings = list(map(_heading, row))
    found = {column: [name for name in names if name in headings] for column, names in HEADINGS.items()}
    return {column: headings.index(names[0]) for column, names in found.items() if names}


def _heading(cell: Any) -> str:
    return re.sub(r"[\W_]", "", str(cell).lower())


def _is_filled(cell: Any) -> bool:
    return bool(str(cell).strip())
