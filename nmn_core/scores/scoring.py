"""`nmn score`: a file of predictions against a split's answers."""

from pathlib import Path
from typing import Any

from nmn_core.datasets.data import Data
from nmn_core.datasets.dataset import RECORD_ERRORS
from nmn_core.files import json_items
from nmn_schemas import NmnError
from nmn_schemas.errors import explain
from nmn_schemas.words import normal_answer, normal_id

SCORES = ("accuracy", "binary", "open", "consistency", "validity", "plausibility", "distribution")


def read_predictions(path: Path) -> dict[str, str]:
    predictions: dict[str, str] = {}
    for number, record in enumerate(json_items(path), 1):
        try:
            question, answer = normal_id(record["questionId"]), normal_answer(record["prediction"])
            if question in predictions:
                raise NmnError(f"the question {question!r} is predicted twice")
        except RECORD_ERRORS as error:
            raise NmnError(f"{path}, record {number}: {explain(error)}.") from error
        predictions[question] = answer
    if not predictions:
        raise NmnError(
            f'{path} holds no predictions. It must be a list like [{{"questionId": "1", "prediction": "yes"}}].'
        )
    return predictions


def score_file(path: Path, data: Data, split: str) -> dict[str, Any]:
    """The dataset's official scores if it has any, and else accuracy."""
    data.key([split])
    predictions = read_predictions(path)
    try:
        scores = data.dataset.scores(split, predictions)
        if scores is None:
            right = [predictions[each.id] == _answer(each.id, each.answer) for each in data.examples(split)]
            scores = {"accuracy": sum(right) / max(len(right), 1), "questions": len(right)}
    except KeyError as error:
        raise NmnError(f"{path} has no prediction for the question {error} of the split {split}.") from error
    return {"split": split} | dict.fromkeys(SCORES) | scores


def _answer(question: str, answer: str | None) -> str:
    if answer is None:
        raise NmnError(f"The question {question!r} has no answer to score against.")
    return answer
