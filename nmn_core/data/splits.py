"""A dataset's splits, and the split `heldout`, which is a part of the training questions."""

import numpy as np

from nmn_core.data.data import Data
from nmn_core.data.questions import Questions
from nmn_schemas import NmnError


def split_questions(data: Data, split: str | None, heldout: list[str]) -> tuple[Questions, list[str], np.ndarray]:
    """A split's table, the dataset's splits behind it, and its rows."""
    if split is None:
        raise NmnError(f"{data.location} has no split to report on. Choose one with --split: {', '.join(data.splits)}.")
    splits = data.splits_behind(split)
    questions = data.questions(*splits)
    if splits == [split]:
        return questions, splits, np.arange(len(questions))
    rows = np.flatnonzero(np.isin(questions.images, heldout)[questions.image])
    if not rows.size:
        raise NmnError(f"{data.location} has none of the images that this run held out.")
    return questions, splits, rows
