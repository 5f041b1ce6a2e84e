"""One spelling for words, so that case and spacing never matter."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

_TOKEN = re.compile(r"\w+|[^\w\s]")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_BOOLEANS = {"true": "yes", "false": "no"}


@lru_cache(maxsize=1 << 16)
def normal_word(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.lower()).split())


def normal_question(text: str) -> str:
    """The form in which every encoder and parser reads a question."""
    return normal_word(text).rstrip("? ") + "?"


def normal_answer(answer: object) -> str:
    """Booleans become yes or no, also as a spreadsheet spells them, and numbers become their digits."""
    if not isinstance(answer, str | int | float) or isinstance(answer, float) and not math.isfinite(answer):
        raise ValueError(f"an answer must be text, a number or a boolean, not {answer!r}")
    text = normal_word(str(int(answer) if isinstance(answer, float) and answer.is_integer() else answer))
    return _BOOLEANS.get(text, text)


def bare_answer(answer: str) -> str:
    """An answer in normal form, less an article and the mark that ends it as a sentence. Underscores become spaces."""
    spaced = re.sub(r"(?<=[^\W_])_+(?=[^\W_])", " ", answer)
    return normal_answer(re.sub(r"^(an?|the) +(?=\w)", "", spaced.rstrip(".! "), flags=re.IGNORECASE) or answer)


@lru_cache(maxsize=1 << 16)
def answer_key(answer: str) -> str:
    """Answers with one key are the same: "two" and "2", `coffee_cup` and "coffee cup", a list in any order."""
    items = (" ".join(item.replace("_", " ").split()) for item in re.split(r"(?<!\d),|,(?!\d)", answer))
    return ", ".join(sorted(NUMBERS.get(item, item) for item in items))


def normal_id(identifier: object) -> str:
    if isinstance(identifier, float) and identifier.is_integer():
        identifier = int(identifier)  # pandas writes 7 as 7.0.
    if isinstance(identifier, bool) or not isinstance(identifier, str | int) or not str(identifier).strip():
        raise ValueError(f"an id must be text or a whole number, not {identifier!r}")
    return str(identifier).strip()


def tokens(text: str) -> list[re.Match[str]]:
    """Words and punctuation marks, with their places in the text."""
    return list(_TOKEN.finditer(text))


def question_tokens(question: str) -> list[str]:
    return [token[0] for token in tokens(normal_question(question))]


def has_words(question: str) -> bool:
    return any(map(str.isalnum, question))


Word = Annotated[str, AfterValidator(normal_word)]
Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)]
# It also reads 7.0 as 7, but is too slow for the many ids in a scene's relations.
RecordId = Annotated[str, BeforeValidator(normal_id)]
Answer = Annotated[str, BeforeValidator(normal_answer)]
