"""`nmn score`: a file of predictions against a split's answers."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.base.files import json_records
from nmn_core.data.data import Data, load_data
from nmn_core.data.dataset import RECORD_ERRORS
from nmn_core.data.questions import Questions
from nmn_schemas import Example, NmnError, cause_of, normal_answer, normal_id
from nmn_schemas.words import answer_key, bare_answer

DECLINED = "(declined)"  # the answer to a question that the parser declines
SCORES = ("accuracy", "binary", "open", "consistency", "validity", "plausibility", "distribution")
_ID_KEYS = ("questionId", "question_id", "question_index")
_LIKE_A_PREDICTION = re.compile("pred|output|response|generat|guess", re.IGNORECASE)
_FORM = '{"questionId": "1", "prediction": "yes"}, or question_id with text or answer'


def read_predictions(path: Path) -> dict[str, str]:
    predictions: dict[str, str] = {}
    for number, record in enumerate(json_records(path), 1):
        try:
            question, answer = _prediction(record)
            if question in predictions:
                raise NmnError(f"the question {question!r} is predicted twice")
        except RECORD_ERRORS as error:
            raise NmnError(f"{path}, record {number}: {cause_of(error)}.") from error
        predictions[question] = answer
    if not predictions:
        raise NmnError(f"{path} holds no predictions. It must be a list, or lines, of {_FORM}.")
    return predictions


def _prediction(record: Any) -> tuple[str, str]:
    ids = [key for key in _ID_KEYS if isinstance(record, dict) and key in record]
    answers = [key for key in ("prediction", "text", "answer") if ids and key in record]
    if not answers:
        raise NmnError(f"it must be like {_FORM}")
    # Beside another tool's prediction, `answer` is the true one and `text` the question.
    candidates = [*answers, *filter(_LIKE_A_PREDICTION.search, record)]
    if answers[0] != "prediction" and len(candidates) > 1:
        raise NmnError(
            f"it has both `{candidates[0]}` and `{candidates[1]}`. Rename the model's answer to `prediction`"
        )
    return normal_id(record[ids[0]]), normal_answer(record[answers[0]])


def credits_of(data: Data, questions: Questions, rows: np.ndarray, predictions: Sequence[str]) -> np.ndarray:
    """Per row, from 0 for a wrong prediction to 1 for a right one."""
    if questions.several_answers or questions.has_options:
        pairs = zip(map(questions.__getitem__, rows), predictions, strict=True)
        return np.array([_credit(data, example, given) for example, given in pairs], float)
    true = list(map(answer_key, questions.answers))
    places = questions.answer[rows].tolist()
    return np.array([true[place] == answer_key(given) for place, given in zip(places, predictions, strict=True)], float)


def _credit(data: Data, example: Example, given: str) -> float:
    if example.answers:
        return data.dataset.credit(example, given)
    if given in example.options:  # Two options may differ by their order alone.
        return given == example.answer
    return answer_key(given) == answer_key(example.answer or "")


def require_answers(questions: Questions, rows: np.ndarray, where: str) -> None:
    if (unanswered := rows[questions.answer[rows] < 0]).size:
        raise NmnError(
            f"{where}: {unanswered.size:,} question(s), such as {questions[unanswered[0]].id!r}, "
            "have no answer to score against. Use `nmn predict` for them."
        )


def score(path: str | Path, data: Any, split: str) -> dict[str, Any]:
    """The figures of `nmn score --json`: the dataset's official scores if it has any, and else accuracy."""
    data = data if isinstance(data, Data) else load_data(data)
    data.key([split])
    predictions, questions = read_predictions(Path(path)), data.questions(split)
    rows, ids = np.arange(len(questions)), [each.id for each in questions]
    require_answers(questions, rows, f"{data.location}, split {split}")
    if missing := [each for each in ids if each not in predictions]:
        fitting = [other for other in data.splits if other != split and _fits(data, other, predictions)]
        remedy = f"It fits --split {' or '.join(fitting)}." if fitting else "Predict the whole split."
        raise NmnError(
            f"{path} has no prediction for {len(missing):,} of the {len(ids):,} questions of the split {split}, "
            f"such as {missing[0]!r}. {remedy}"
        )
    given = [predictions[each] for each in ids]
    exact, bare = (credits_of(data, questions, rows, each) for each in (given, list(map(_unpunctuated, given))))
    official = data.dataset.scores(split, predictions)
    scores = {"questions": len(ids), "accuracy": float((bare if official is None else exact).mean())} | (official or {})
    note = None
    if official is not None and (gained := int((bare > exact).sum())):
        note = (
            f"{gained:,} prediction(s) match only without their punctuation. Without it, "
            f"{bare.mean():.2%} of the {len(ids):,} are right."
        )
    elif not bare.any() and set(questions.answers).isdisjoint(map(bare_answer, given)):
        note = (
            f"No prediction, such as {given[0][:60]!r}, is among the split's answers, such as {questions.answers[0]!r}."
        )
    if declined := given.count(DECLINED):
        note = f"{note or ''} {declined:,} question(s) were declined, and count as wrong.".strip()
    if strays := len(predictions) - len(ids):
        left_out = (
            f"{strays:,} of the {len(predictions):,} predictions are not for the split {split}, and do not count."
        )
        note = f"{note} {left_out}" if note else left_out
    return {"split": split} | dict.fromkeys(SCORES) | scores | {"note": note}


def _unpunctuated(prediction: str) -> str:
    return bare_answer(prediction.strip("\"'`*,;:?") or prediction)


def _fits(data: Data, split: str, predictions: Mapping[str, str]) -> bool:
    """Reading stops at the first question without a prediction, which in another split is soon."""
    try:
        answered = (each.id in predictions for each in data.examples(split))
        return next(answered, False) and all(answered)
    except NmnError:
        return False
