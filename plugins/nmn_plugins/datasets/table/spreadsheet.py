"""Tables that people type and spreadsheets save, which may have titles above the header and cells that were altered."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from nmn_plugins.datasets.table.cells import is_filled
from nmn_plugins.datasets.table.columns import REQUIRED, find_columns, no_header
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_schemas import NmnError

Rows = Generator[Row, None, None]
HEADER_WITHIN = 50  # rows
RETYPE = "Format the column as text, and retype it"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_ALTERED = re.compile(
    rf"(?P<date>\d\d?-{_MONTH}|{_MONTH}-\d\d)"  # what a spreadsheet saves for 1/2 or 3-4
    r"|(?P<rounded>\d(?:[.,]\d+)?E\+\d\d)"
    r"|(?P<error>#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!))"
)
ALTERATIONS = {
    "date": "the spreadsheet has turned a cell into the date or time {}. " + RETYPE,
    "rounded": "the spreadsheet has rounded a long number to {}. " + RETYPE,
    "error": "a cell holds the spreadsheet's error {}. Mend its formula",
}


class Spreadsheet(Sheet):
    def __init__(self, path: Path, read: Callable[[], Rows], header: tuple[int, Row], title: str | None = None) -> None:
        """`read` streams every row, and `header` is what `find_header` gave."""
        self.read = read
        self.title = title
        self.header_number, cells = header
        super().__init__(path, cells)

    def rows(self) -> Iterator[tuple[int, Row]]:
        for number, row in islice(enumerate(self.read(), 1), self.header_number, None):
            if any(map(is_filled, row)) and row != self.header:  # Joined files repeat their header.
                yield number, row

    def cell_at(self, row: Row, place: int | None) -> Any:
        cell = super().cell_at(row, place)
        if cell and (altered := _ALTERED.fullmatch(cell.strip())):
            raise NmnError(ALTERATIONS[str(altered.lastgroup)].format(altered[0]))
        return cell


def find_headers(path: Path, readings: dict[str, Rows]) -> dict[str, tuple[int, Row]]:
    """The header and its number, for each way to read the file that has one. There is at least one."""
    headers = {}
    nearest: Row = []
    for name, reading in readings.items():
        with closing(reading) as rows:
            for number, row in enumerate(islice(rows, HEADER_WITHIN), 1):
                if find_columns(row).keys() >= REQUIRED:
                    headers[name] = (number, row)
                    break
                nearest = max(nearest, row, key=lambda each: (len(find_columns(each)), any(each)))
    if not headers:
        raise NmnError(no_header(path, nearest))
    return headers
