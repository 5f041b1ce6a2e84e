"""Multiple choice: a row's options, and which of them its answer names."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from nmn_plugins.datasets.table import Notation
from nmn_plugins.datasets.table.cells import is_filled, unquoted, value_of, values_in
from nmn_plugins.datasets.table.columns import heading_of
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_schemas import Example, NmnError, bare_answer, normal_answer

WITHHELD = ("?", "-1", "hidden")  # what test splits have in place of an answer
NO_OPTIONS = (
    "every answer is a letter from A to E, and no options were found. Head their columns A, B, C and so on, "
    "or give --set table.answers_as=text if the letters themselves are the answers"
)
_LETTER = re.compile(r"(?:(?:option|choice)[ _]?)?[(\[]?([a-z])(?:[)\].:]+ ?(.*))?")
_NUMBER = re.compile(r"(?:(?:option|choice)[ _]?)?\(?(\d+)[).]?")
_FIRST_IN_QUESTION = re.compile(r"(?<=[?.:\n])\s*(?i:(?:options|choices):\s*)?(?:\([Aa]\)|A[.):]\s)")
_INSTRUCTION = re.compile(r"\n| (?:Please|Answer|Select|Choose|Respond|Reply) ")
_HEADING_IN_QUESTION = re.compile(r"\s*\b(options|choices):\s*$", re.IGNORECASE)
_WORDING: dict[Notation, str] = {
    "text": "the option's text",
    "letter": "its letter",
    "from-0": "its number from 0",
    "from-1": "its number from 1",
}


class Choice(NamedTuple):
    question: Any  # the cell, less any options that were typed into it
    options: list[str]  # An empty one keeps the place of its letter.


def choice_of(sheet: Sheet, row: Row) -> Choice:
    """An open question has no options."""
    question = sheet.cell(row, "question")
    if sheet.option_columns:
        options = _texts(sheet.cell_at(row, place) for place in sheet.option_columns)
    else:
        options = _listed(sheet.cell(row, "options"))
    if isinstance(question, str) and (typed := _options_in(question)):
        question, options = typed.question, options if any(options) else typed.options
    return Choice(question, _unlettered(options) if any(options) else [])


def _texts(options: Iterable[Any]) -> list[str]:
    """pandas leaves "nan" where a row has fewer options than others."""
    texts = (value_of(option.get("text", option) if isinstance(option, dict) else option) for option in options)
    return ["" if text == "nan" else normal_answer(text) for text in texts]


def _listed(cell: Any) -> list[str]:
    cell = unquoted(cell)
    if isinstance(cell, dict) and all(len(key) == 1 for key in cell):
        return _texts(cell[letter] for letter in sorted(cell))
    if isinstance(cell, list):
        return _texts(cell)
    if not isinstance(cell, str) or not is_filled(cell):
        return values_in(cell)
    if typed := _options_in(f"\n{cell}"):
        return typed.options
    separator = next((mark for mark in "\n|;" if mark in cell.strip()), ",")
    return _texts(cell.strip().removeprefix("[").removesuffix("]").split(separator))


def _options_in(question: str) -> Choice | None:
    """As in "What color is it? (A) red (B) blue". An instruction to a chat model may follow the last option."""
    if not (first := _FIRST_IN_QUESTION.search(question)):
        return None
    options, rest = [], question[first.end() :]
    for letter in ascii_uppercase[1:]:
        if not (mark := re.search(rf"[,;]?\s+(?:\((?i:{letter})\)|{letter}[.):]\s)", rest)):
            break
        options.append(rest[: mark.start()])
        rest = rest[mark.end() :]
    if not options:
        return None
    options.append(_INSTRUCTION.split(rest.strip())[0])
    return Choice(_HEADING_IN_QUESTION.sub("", question[: first.start()]), _texts(options))


def _unlettered(options: list[str]) -> list[str]:
    """Options that each begin with their own letter, as in "A. red", lose it."""
    marks = [_LETTER.fullmatch(option) for option in options if option]
    texts = [mark[2] for mark, letter in zip(marks, ascii_lowercase, strict=False) if mark and mark[1] == letter]
    return _texts(texts) if len(texts) == len(marks) and all(texts) else options


def readings(sheet: Sheet, answer: str, options: list[str]) -> dict[Notation, str]:
    """The option that the answer names, in each notation in which it names one."""
    places: dict[Notation, int] = {}
    texts = list(map(bare_answer, options))
    if bare_answer(answer) in texts and not heading_of(sheet.header[sheet.columns["answer"]]).endswith(
        ("idx", "index")
    ):
        places["text"] = texts.index(bare_answer(answer))
    if letter := _LETTER.fullmatch(answer):
        place = ascii_lowercase.index(letter[1])
        if not letter[2] or [bare_answer(letter[2])] == texts[place : place + 1]:
            places["letter"] = place
    headings = [heading_of(sheet.header[column]) for column in sheet.option_columns]
    if heading_of(answer) in headings and not answer.isdecimal():
        places["letter"] = headings.index(heading_of(answer))
    elif number := _NUMBER.fullmatch(answer):
        places |= {"from-0": int(number[1]), "from-1": int(number[1]) - 1}
    return {way: options[place] for way, place in places.items() if 0 <= place < len(options) and options[place]}


def is_letter_without_options(example: Example) -> bool:
    return not example.options and bool(re.fullmatch(r"\(?[a-e]\)?", example.answer or ""))


def likely_notations(sheets: Iterable[Sheet]) -> list[Notation]:
    """Those that fit the most answers. One answer of 0, or one past the end, tells where the numbers start."""
    fitting: Counter[Notation] = Counter()
    for sheet in sheets:
        for _, row in sheet.rows():
            with suppress(NmnError):  # Bad rows are reported when the questions are read.
                if options := choice_of(sheet, row).options:
                    for answer in filter(None, values_in(sheet.cell(row, "answer"))):
                        fitting.update(readings(sheet, answer, options).keys())
    return [way for way, count in fitting.items() if count == max(fitting.values())]


def chosen_option(sheet: Sheet, answer: str, options: list[str], notations: list[Notation]) -> str:
    """Empty for an answer that is withheld."""
    named = readings(sheet, answer, options)
    meant = {way: named[way] for way in notations if way in named}
    meant = meant or {way: named[way] for way in named if way in ("text", "letter")}  # A table may mix these two.
    if len(set(meant.values())) > 1:
        ways = " or ".join(f"{_WORDING[way]} ({option!r})" for way, option in meant.items())
        settings = " or ".join(f"--set table.answers_as={way}" for way in meant)
        raise NmnError(f"its answer {answer!r} may be {ways}, and no other row tells which. Say so with {settings}")
    if not meant and answer not in WITHHELD:
        raise NmnError(
            f"its answer {answer!r} is none of its options ({', '.join(filter(None, options))[:120]}). "
            "Give one option's text or letter"
        )
    return next(iter(meant.values()), "")
