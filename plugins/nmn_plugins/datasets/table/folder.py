"""Which of a folder's tables hold its questions, and of which split."""

import re
from collections import defaultdict
from pathlib import Path

from nmn_plugins.datasets.table import TABLES
from nmn_plugins.datasets.table.cells import USUAL_SPLITS, split_of
from nmn_plugins.datasets.table.sheet import Sheet, sheets_in
from nmn_schemas import NmnError

WHOLE = "questions"  # stands for the split of a table that holds them all


def find_sheets(folder: Path) -> dict[str, Sheet]:
    """By split. Tables of other things, such as results, are passed over."""
    by_split: defaultdict[str, list[Sheet]] = defaultdict(list)
    for name, sheet in _named_sheets(folder):
        by_split[_split_in(name)].append(sheet)
    usual = [by_split[split][0] for split in USUAL_SPLITS if split in by_split]
    if not usual:
        return {WHOLE: _only(by_split.get(WHOLE) or [sheet for sheets in by_split.values() for sheet in sheets])}
    if WHOLE in by_split:
        raise _rivals(by_split[WHOLE][0], usual[0])
    return {split: _only(sheets) for split, sheets in by_split.items()}


def _named_sheets(folder: Path) -> list[tuple[str, Sheet]]:
    """A sheet goes by its file's name, unless its workbook has one per split."""
    named = []
    problems = []
    for path in sorted(path for pattern in TABLES for path in folder.glob(pattern) if path.is_file()):
        try:
            sheets = sheets_in(path)
        except NmnError as error:
            if _split_in(path.stem) in (WHOLE, *USUAL_SPLITS):
                raise
            problems.append(str(error))
        else:
            per_split = len(sheets) > 1 and any(_split_in(sheet.title or "") in USUAL_SPLITS for sheet in sheets)
            named += [(str(sheet.title) if per_split else path.stem, sheet) for sheet in sheets]
    if not named:
        raise NmnError("\n  ".join([f"{folder} has no table of questions, such as questions.csv.", *problems]))
    return named


def _split_in(name: str) -> str:
    """The split of train.csv, train_questions.csv or questions-train.csv."""
    return split_of(re.sub(f"^{WHOLE}[._-]|[ ._-]{WHOLE}$", "", name.lower()))


def _only(sheets: list[Sheet]) -> Sheet:
    if len(sheets) > 1:
        raise _rivals(sheets[0], sheets[1])
    return sheets[0]


def _rivals(first: Sheet, second: Sheet) -> NmnError:
    return NmnError(
        f"{first} and {second} both hold questions. Keep one table named {WHOLE}, "
        "or one file or sheet per split, named train, val and test."
    )
