"""CSV and TSV."""

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from nmn_core.kit import refuse_other_kind
from nmn_plugins.datasets.table.cells import is_filled
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_plugins.datasets.table.spreadsheet import Rows, Spreadsheet, find_headers
from nmn_schemas import NmnError, cause_of, has_words

DELIMITERS = ",;\t|"
LONGEST_CELL = 1 << 27  # A cell may hold a whole picture.
_QUOTE_IT = "Put quotes around a cell that holds the delimiter"


class Line(Row):
    """A row that remembers how it was typed."""

    typed: str


class Delimited(Spreadsheet):
    def __init__(self, path: Path, delimiter: str, header: tuple[int, Row]) -> None:
        super().__init__(path, partial(_lines, path, delimiter), header)
        self.delimiter = delimiter

    def check(self, row: Row) -> None:
        """An unquoted comma cuts a cell in two. That makes the row too long, unless the table has columns to spare."""
        assert isinstance(row, Line)
        if any(map(is_filled, row[len(self.header) :])):
            raise NmnError(f"it has {len(row)} cells, and the header has {len(self.header)}. {_QUOTE_IT}")
        for column, is_cut in (("question", self._question_is_cut), ("answer", self._answer_is_cut)):
            place = self.columns.get(column, len(row))
            if place + 1 < len(row) and has_words(row[place + 1]) and is_cut(row, place):
                raise NmnError(
                    f"its {column} {row[place]!r} seems to go on in the next cell, {row[place + 1]!r}. {_QUOTE_IT}"
                )

    def _question_is_cut(self, row: Line, place: int) -> bool:
        question, following, *later = (cell.rstrip() for cell in row[place:])
        if question.endswith("?"):
            return False
        if following.endswith("?") and f"{row[place]}{self.delimiter}{row[place + 1]}" in row.typed:
            return True
        if not self._reads_as_prose(row, place):
            return False
        return any(cell.endswith("?") for cell in [following, *later]) or any(later) and not self._is_spaced(row)

    def _answer_is_cut(self, row: Line, place: int) -> bool:
        is_read = place + 1 in [*self.columns.values(), *self.option_columns]
        has_room = len(row) > len(self.header) or not is_read
        return has_room and self._reads_as_prose(row, place) and not self._is_spaced(row)

    def _reads_as_prose(self, row: Line, place: int) -> bool:
        """Whether a space follows the delimiter after this cell, and no quote stands between them."""
        return f"{row[place]}{self.delimiter} {row[place + 1]}" in row.typed

    def _is_spaced(self, row: Line) -> bool:
        """Some people type a space after every delimiter."""
        return not any(f"{self.delimiter}{cell}" in row.typed for cell in row[1:] if cell)


def delimited_sheets(path: Path) -> list[Sheet]:
    headers = find_headers(path, {delimiter: _lines(path, delimiter, lenient=True) for delimiter in DELIMITERS})
    return [Delimited(path, delimiter, header) for delimiter, header in headers.items()]


def _lines(path: Path, delimiter: str, lenient: bool = False) -> Rows:
    """`lenient` reads past a wrong encoding or quote, so that a table which has one is still known by its header."""
    refuse_other_kind(path, "a table in UTF-8 text", ["a JSON list"], "Save it as CSV UTF-8 or xlsx, with that suffix.")
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    typed: list[str] = []

    def noted(lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            typed.append(line)
            yield line

    with path.open(encoding="utf-8-sig", errors="replace" if lenient else "strict", newline="") as file:
        rows = csv.reader(noted(file), delimiter=delimiter, skipinitialspace=True, strict=not lenient)
        try:
            for row in map(Line, rows):
                row.typed = "".join(typed)
                typed.clear()
                yield row
        except UnicodeDecodeError as error:
            raise NmnError(f"{path} is not UTF-8 text ({cause_of(error)}). Save it as CSV UTF-8.") from error
        except csv.Error as error:
            raise NmnError(
                f"{path}, line {rows.line_num - len(typed) + 1}: a quote is left open or stands inside a cell "
                f'({error}). Put such a cell in quotes and double those inside it, as in "a ""stop"" sign".'
            ) from error
