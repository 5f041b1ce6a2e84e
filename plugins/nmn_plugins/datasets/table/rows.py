"""Streams the rows of delimited text and of workbooks, with each cell as the text that a spreadsheet shows."""

import csv
import re
import warnings
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from openpyxl import Workbook, load_workbook
from openpyxl.utils.escape import unescape

from nmn_core.kit import refuse_other_kind
from nmn_schemas import NmnError, cause_of

Row = list[Any]  # text, but for dates and times, which have many spellings
Rows = Generator[Row, None, None]
_DIGITS_SHOWN = 15  # by Excel, so that 0.1 + 0.2 reads 0.3


def text_rows(path: Path, delimiter: str, lenient: bool = False) -> Rows:
    """`lenient` reads past a wrong encoding or quote, so that a table which has one is still known by its header."""
    refuse_other_kind(path, "a table in UTF-8 text", ["a JSON list"], "Save it as CSV UTF-8 or xlsx, with that suffix.")
    with path.open(encoding="utf-8-sig", errors="replace" if lenient else "strict", newline="") as file:
        rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=not lenient)
        lines_read = 0
        try:
            for row in rows:
                yield row
                lines_read = rows.line_num
        except UnicodeDecodeError as error:
            raise NmnError(f"{path} is not UTF-8 text ({cause_of(error)}). Save it as CSV UTF-8.") from error
        except csv.Error as error:
            raise NmnError(
                f"{path}, line {lines_read + 1}: a quote is left open or stands inside a cell ({error}). "
                'Put such a cell in quotes and double those inside it, as in "a ""stop"" sign".'
            ) from error


def sheet_names(path: Path) -> list[str]:
    """Those that a user sees."""
    with _opened(path) as workbook:
        return [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def sheet_rows(path: Path, name: str) -> Rows:
    with _opened(path) as workbook:
        sheet: Any = workbook[name]
        sheet.reset_dimensions()  # Some programs record too small a size, which would cut the table short.
        for row in sheet.iter_rows():
            yield list(map(_shown, row))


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


def _shown(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str | bool):
        return unescape(str(value))
    if not isinstance(value, int | float):
        return value
    if cell.number_format.endswith("%"):
        return f"{value * 100:.{_DIGITS_SHOWN}g}%"
    digits = str(int(value)) if value == int(value) else f"{value:.{_DIGITS_SHOWN}g}"
    return digits.zfill(len(cell.number_format)) if re.fullmatch("0+", cell.number_format) else digits
