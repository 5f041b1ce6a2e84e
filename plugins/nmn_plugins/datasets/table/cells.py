"""What a cell means in each column, whatever a spreadsheet did to it."""

import re
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

from nmn_core.kit import image_id
from nmn_schemas import NmnError, normal_answer

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")  # 2.000 may be two thousand.
_FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
_LIST = re.compile(r"""\[\s*["'].*\]""")
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MADE_A_DATE = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d")  # what a spreadsheet saves for 1/2 or 3-4
USUAL_SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}


def text_of(cell: Any) -> str:
    if not isinstance(cell, str) or _MADE_A_DATE.fullmatch(cell.strip()):
        raise NmnError(
            f"the spreadsheet has turned a cell into the date or time {cell}. Format the column as text, and retype it"
        )
    text = " ".join(cell.split())
    if _FORMULA_ERROR.fullmatch(text):
        raise NmnError(f"a cell holds the spreadsheet's error {text}. Mend its formula")
    return text


def value_of(cell: Any) -> str:
    """Text in which 2.0 is 2. Leading zeros stay."""
    text = text_of(cell)
    if _ROUNDED.fullmatch(text):
        raise NmnError(f"the spreadsheet has rounded a long number to {text}. Format the column as text, and retype it")
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def question_of(cell: Any) -> str:
    if not (question := text_of(cell)):
        raise NmnError("it has no question. Add one, or remove the row")
    return question


@lru_cache(maxsize=1 << 12)
def answer_of(cell: Any) -> str | None:
    if _LIST.fullmatch(answer := value_of(cell)):
        raise NmnError(f"its answer is the list {answer[:60]}. Give one answer, or use the dataset jsonl for several")
    return normal_answer(answer) or None


@lru_cache(maxsize=1 << 12)
def image_of(cell: Any) -> str:
    if not (name := value_of(cell)):
        raise NmnError("it has no image. Name the picture on every row, and merge no cells")
    if PureWindowsPath(name).parent.name.lower() not in ("", "images"):
        # Dropping the folder could make one image of cats/1.jpg and dogs/1.jpg.
        raise NmnError(f"its image {name!r} is not directly in images/. Put it there, and give its file name")
    return image_id(name if name != text_of(cell) else cell)  # A file's name keeps its double spaces.


@lru_cache(maxsize=1 << 8)
def split_of(cell: Any) -> str:
    """Empty for an empty cell."""
    name = "-".join(text_of(cell).lower().rstrip(".").split())
    return _SPLIT_SPELLINGS.get(name, name)
