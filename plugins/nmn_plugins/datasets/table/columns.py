"""Which column of a table holds what, by its heading."""

import re
from collections.abc import Sequence
from itertools import takewhile
from string import ascii_lowercase
from typing import Any

_NAMES = "imagename imagefile imagefilename imagepath filename"
# Each column's headings, in lower case and without spaces or marks. The first that a table has counts.
HEADINGS = {
    "image": f"image images {_NAMES} filenames picture photo img imageid",
    "image name": f"imageid {_NAMES}",  # of a picture that the table itself holds
    "question": "question questions query",
    "answer": "answer answers answeridx answerindex correctchoiceidx correctanswer correctoption "
    "multiplechoiceanswer gtanswer groundtruth label",
    "options": "options choices multiplechoices answerchoices",
    "id": "id questionid",
    "index": "index",  # VLMEvalKit's rows refer to each other by it.
    "program": "program programs",
    "split": "split splits",
}
REQUIRED = {"image", "question"}
_NUMBERS = [str(number) for number in range(27)]
# The headings of options that have a column each: A, B, C; option_a, option_b; choice1, choice2; a0, a1.
_OPTION_SERIES = [
    [prefix + mark for mark in marks]
    for prefix in ("", "option", "choice", "opt", "op", "answer", "a")
    for marks in (ascii_lowercase, _NUMBERS, _NUMBERS[1:])
    if marks is ascii_lowercase or prefix not in ("", "answer")  # answer1, answer2 are several labellers.
]


def heading_of(cell: Any) -> str:
    return re.sub(r"[\W_]", "", str(cell).lower())


def find_columns(header: Sequence[Any]) -> dict[str, int]:
    headings = list(map(heading_of, header))
    found = {column: [name for name in names.split() if name in headings] for column, names in HEADINGS.items()}
    return {column: headings.index(names[0]) for column, names in found.items() if names}


def find_option_columns(header: Sequence[Any]) -> list[int]:
    headings = list(map(heading_of, header))
    present = (list(takewhile(headings.__contains__, series)) for series in _OPTION_SERIES)
    return [headings.index(name) for name in next((series for series in present if len(series) > 1), [])]


def no_header(where: object, nearest: Sequence[Any]) -> str:
    missing = " or ".join(f"`{column}`" for column in sorted(REQUIRED - find_columns(nearest).keys()))
    found = f"the nearest to a header is {', '.join(map(str, nearest))[:120]!r}" if any(nearest) else "it is empty"
    return f"{where} has no column {missing}: {found}. Head its columns image, question and answer."
