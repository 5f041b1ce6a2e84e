"""What a cell means, whichever program wrote it."""

import ast
import math
import re
from dataclasses import dataclass
from typing import Any

from nmn_schemas import NmnError, normal_answer

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")  # 2.000 may be two thousand.
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_LIST_OF_TEXTS = re.compile(rf"\[\s*(?:{_QUOTED}[\s,]*)*\]")
_NESTED = re.compile(r"""\[\s*["'{].*\]|\{\s*["'].*\}""", re.DOTALL)
_TEXT_KEYS = ("answer", "text")  # in a record such as VQA's {"answer": "red", "answer_confidence": "yes"}


@dataclass(frozen=True)
class Unreadable:
    """Stands for a cell whose value is lost. It does no harm in a column that is not read."""

    reason: str


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def text_of(cell: Any) -> str:
    if cell is None or isinstance(cell, float) and math.isnan(cell):
        return ""
    if not isinstance(cell, str | int | float):
        raise NmnError(f"a cell holds {str(cell)[:60]}, where text or a number belongs")
    return " ".join(str(cell).split())


def value_of(cell: Any) -> str:
    """Text in which 2.0 is 2. Leading zeros stay."""
    text = text_of(cell)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def question_of(cell: Any) -> str:
    if isinstance(unquoted(cell), list):
        raise NmnError("it has a list of questions. Give each question a row of its own")
    if not (question := text_of(cell)):
        raise NmnError("it has no question. Add one, or remove the row")
    return question


def unquoted(cell: Any) -> Any:
    """The list or record that a cell spells out, as Python, numpy or JSON write it. Other cells stay as they are."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{")):
        return cell
    try:
        if _LIST_OF_TEXTS.fullmatch(text):  # numpy writes no commas, and Python would join ['a' 'b'] into one word.
            return [ast.literal_eval(" ".join(item.split())) for item in re.findall(_QUOTED, text)]
        return ast.literal_eval(re.sub(r"\}\s+\{", "}, {", text)) if _NESTED.fullmatch(text) else cell
    except (ValueError, SyntaxError) as error:
        raise NmnError(f'{text[:60]} cannot be read as a list. Write it as ["red", "blue"]') from error


def values_in(cell: Any) -> list[str]:
    """The values of a list, or the cell's one value, each in the form of an answer."""
    cell = unquoted(cell)
    if isinstance(cell, list):
        return [value for item in cell for value in values_in(item)]
    if isinstance(cell, dict) and (key := next(filter(cell.__contains__, _TEXT_KEYS), None)):
        return values_in(cell[key])
    return [normal_answer(value_of(cell))]
