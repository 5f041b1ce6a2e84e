"""Streams the sheets of an xlsx file, with each cell as the text that a spreadsheet shows."""

import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile, ZipFile

from openpyxl import Workbook, load_workbook
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange

from nmn_plugins.datasets.table.cells import Unreadable, is_filled
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_plugins.datasets.table.spreadsheet import ALTERATIONS, Rows, Spreadsheet, find_headers
from nmn_schemas import NmnError, cause_of

_DIGITS_SHOWN = 15  # by Excel, so that 0.1 + 0.2 reads 0.3
_NEVER_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


@dataclass
class Markup:
    """What openpyxl's streaming reader does not tell. Rows and columns count from 1."""

    merges: dict[int, list[CellRange]] = field(default_factory=lambda: defaultdict(list))  # by each row that they span
    without_result: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))  # formulas' columns, by row


class Worksheet:
    def __init__(self, path: Path, title: str) -> None:
        self.path = path
        self.title = title
        self._markup: Markup | None = None

    def rows(self) -> Rows:
        with _opened(self.path) as workbook:
            sheet: Any = workbook[self.title]
            sheet.reset_dimensions()  # Some programs record too small a size, which would cut the table short.
            markup = self._markup = self._markup or _read_markup(self.path, sheet._worksheet_path)
            merged_values: dict[str, Any] = {}
            for number, cells in enumerate(sheet.iter_rows(), 1):
                row = list(map(_shown, cells))
                for column in markup.without_result.get(number, ()):
                    row[column - 1] = Unreadable(
                        f"the formula in {cells[column - 1].coordinate} has no stored result. "
                        "Open the file in a spreadsheet, recalculate it and save it"
                    )
                if any(map(is_filled, row)):
                    for merge in markup.merges.get(number, ()):
                        _fill_merged(row, merge, merged_values)
                yield row


def _fill_merged(row: Row, merge: CellRange, values: dict[str, Any]) -> None:
    """Only the first cell of a merge holds its value. That value counts for each row, but not for other columns."""
    row += [""] * (merge.max_col - len(row))
    row[merge.min_col - 1] = value = values.setdefault(merge.coord, row[merge.min_col - 1])
    for place in range(merge.min_col, merge.max_col) if is_filled(value) else ():
        row[place] = Unreadable(f"the cells {merge.coord} are merged across columns. Unmerge them, and fill in each")


def _read_markup(path: Path, part: str) -> Markup:
    markup = Markup()
    with ZipFile(path) as archive, archive.open(part) as xml:
        # A library that cannot calculate stores nothing or 0 as a formula's result, and asks for a recalculation.
        placeholders = (None, "", "0") if _NEVER_CALCULATED.search(archive.read("xl/workbook.xml")) else (None, "")
        for _, element in iterparse(xml):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                merge = CellRange(element.attrib["ref"])
                for number in range(merge.min_row, merge.max_row + 1):
                    markup.merges[number].append(merge)
            elif tag == "row":
                for cell in element.iterfind("*/{*}f/.."):
                    is_text = cell.get("t") == "str"  # Its result may well be empty.
                    if not is_text and cell.findtext("{*}v") in placeholders:
                        number, column = coordinate_to_tuple(cell.attrib["r"])
                        markup.without_result[number].append(column)
                element.clear()
    return markup


def workbook_sheets(path: Path) -> list[Sheet]:
    """Those that a user sees, and that hold questions."""
    with _opened(path) as workbook:
        titles = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    readers = {title: Worksheet(path, title).rows for title in titles}
    headers = find_headers(path, {title: read() for title, read in readers.items()})
    return [Spreadsheet(path, readers[title], header, title) for title, header in headers.items()]


@contextmanager
def _opened(path: Path) -> Iterator[Workbook]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and charts.
            workbook = load_workbook(path, read_only=True, data_only=True)
        with closing(workbook):
            yield workbook
    except (BadZipFile, zlib.error, ParseError, KeyError, ValueError, TypeError) as error:
        raise NmnError(
            f"{path} cannot be read as a workbook ({cause_of(error)}). Save it again as xlsx, without a password."
        ) from error


def _shown(cell: Any) -> str | Unreadable:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str | bool):
        return unescape(str(value))
    if not isinstance(value, int | float):
        return Unreadable(ALTERATIONS["date"].format(value))
    if cell.number_format.endswith("%"):
        return f"{value * 100:.{_DIGITS_SHOWN}g}%"
    digits = str(int(value)) if value == int(value) else f"{value:.{_DIGITS_SHOWN}g}"
    return digits.zfill(len(cell.number_format)) if re.fullmatch("0+", cell.number_format) else digits
