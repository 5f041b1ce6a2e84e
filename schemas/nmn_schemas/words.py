"""One spelling for words, so that case and spacing never matter."""

import re
import unicodedata
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

_TOKEN = re.compile(r"\w+|[^\w\s]")


@lru_cache(maxsize=1 << 16)
def normal_word(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.lower()).split())


def normal_question(text: str) -> str:
    """The form in which every encoder and parser reads a question."""
    return normal_word(text).rstrip("? ") + "?"


def normal_answer(answer: object) -> str:
    """Booleans become yes or no, and numbers their digits."""
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    if not isinstance(answer, str | int | float):
        raise ValueError(f"an answer must be text, a number or a boolean, not {answer!r}")
    return normal_word(str(int(answer) if isinstance(answer, float) and answer.is_integer() else answer))


def normal_id(identifier: object) -> str:
    if isinstance(identifier, float) and identifier.is_integer():
        identifier = int(identifier)  # pandas writes 7 as 7.0.
    if isinstance(identifier, bool) or not isinstance(identifier, str | int) or not str(identifier).strip():
        raise ValueError(f"an id must be text or a whole number, not {identifier!r}")
    return str(identifier).strip()


def tokens(text: str) -> list[re.Match[str]]:
    """Words and punctuation marks, with their places in the text."""
    return list(_TOKEN.finditer(text))


Word = Annotated[str, AfterValidator(normal_word)]
Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)]
# It also reads 7.0 as 7, but is too slow for the many ids in a scene's relations.
RecordId = Annotated[str, BeforeValidator(normal_id)]
Answer = Annotated[str, BeforeValidator(normal_answer)]
