"""A dataset's splits, and the split `heldout`, which is a part of the training questions."""

import numpy as np

from nmn_core.datasets.data import Data
from nmn_core.datasets.questions import Questions
from nmn_schemas import NmnError

HELDOUT = "heldout"


def scored_split(data: Data, split: str | None = None) -> str:
    return split or data.report_split or HELDOUT


def is_heldout(data: Data, split: str) -> bool:
    return split == HELDOUT and split not in data.splits


def splits_behind(data: Data, split: str) -> list[str]:
    return data.train_splits if is_heldout(data, split) else [split]


def split_questions(data: Data, split: str | None, heldout: list[str]) -> tuple[Questions, list[str], np.ndarray]:
    """A split's table, the dataset's splits behind it, and its rows."""
    if split is None:
        raise NmnError(f"{data.location} has no split to report on. Choose one with --split: {', '.join(data.splits)}.")
    splits = splits_behind(data, split)
    questions = data.questions(*splits)
    if not is_heldout(data, split):
        return questions, splits, np.arange(len(questions))
    rows = np.flatnonzero(np.isin(questions.images, heldout)[questions.image])
    if not rows.size:
        raise NmnError(f"{data.location} has none of the images that this run held out.")
    return questions, splits, rows
