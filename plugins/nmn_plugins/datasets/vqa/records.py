"""Joins VQA's questions to their annotations, which come in another file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from nmn_schemas import Example, NmnError, normal_answer, normal_id, normal_word

IMAGE_DIGITS = 12
_ONE_RELEASE = "Use whole files of one release"


class Annotation(NamedTuple):
    question: str
    image: str
    answers: tuple[str, ...]
    answer_type: str
    question_type: str


class Annotated(NamedTuple):
    example: Example
    answer_type: str | None = None  # yes/no, number or other
    question_type: str | None = None  # its first words, such as "what color is the"


class Annotations:
    """Streams beside the questions. Only those that come before their turn wait in memory."""

    def __init__(self, unread: Iterator[Annotation]) -> None:
        self._unread = unread
        self._waiting: dict[str, Annotation] = {}

    def take(self, question: str) -> Annotation | None:
        while question not in self._waiting and (annotation := next(self._unread, None)):
            self._waiting[annotation.question] = annotation
        return self._waiting.pop(question, None)


def annotation_of(record: dict[str, Any]) -> Annotation:
    # Not `normal_answer`: a labeller's "true" is no vote for "yes".
    answers = tuple([normal_word(each["answer"]) for each in record["answers"]])
    if not any(answers):
        raise NmnError("it has no answers")
    types = normal_word(record["answer_type"]), normal_word(record["question_type"])
    return Annotation(_number(record, "question_id"), _number(record, "image_id"), answers, *types)


def question_of(image_prefix: str, record: dict[str, Any]) -> Example:
    image = image_prefix + _number(record, "image_id").zfill(IMAGE_DIGITS)
    return Example(_number(record, "question_id"), image, record["question"].strip())


def annotated(pair: tuple[Example, Annotation | None]) -> Annotated:
    example, annotation = pair
    if annotation is None:
        raise NmnError(f"it has no annotation. {_ONE_RELEASE}")
    if not example.image.endswith(annotation.image.zfill(IMAGE_DIGITS)):
        raise NmnError(f"it is annotated for another image. {_ONE_RELEASE}")
    commonest = max(filter(None, annotation.answers), key=annotation.answers.count)
    answered = replace(example, answer=normal_answer(commonest), answers=annotation.answers)
    return Annotated(answered, annotation.answer_type, annotation.question_type)


def _number(record: dict[str, Any], key: str) -> str:
    if not (digits := normal_id(record[key])).isdecimal():
        raise NmnError(f"`{key}` must be a whole number, not {digits!r}")
    return str(int(digits))
