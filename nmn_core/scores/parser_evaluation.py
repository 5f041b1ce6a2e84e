"""Scores a parser's programs against the dataset's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.base.console import track
from nmn_core.base.files import read_record
from nmn_core.base.hardware import Hardware
from nmn_core.base.seeds import text_hash
from nmn_core.base.weights import read_tensors
from nmn_core.data.data import Data, data_folder
from nmn_core.data.finding import with_data
from nmn_core.data.questions import Questions
from nmn_core.runs.parsed_questions import BLOCK
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import opened_parser
from nmn_core.runs.run_images import RunImages
from nmn_core.scores.seen import seen_by_parser
from nmn_schemas import Example, NmnError, Program, format_program, has_words, normal_question
from nmn_schemas.program import canonical, check_program

MISTAKES_SHOWN = 20


def question_hash(question: str) -> int:
    return text_hash(normal_question(question))


def evaluate_parser(
    parser: Parser | str | Path,
    data: Any = None,
    split: str | None = None,
    dataset: str | None = None,
    required: bool = True,
) -> dict[str, Any]:
    """The figures of `nmn parser eval --json`. Unless programs are `required`, a split may lack them."""
    parser = opened_parser(parser, Hardware())
    if not isinstance(data, Data):
        data = Data(with_data(parser.blueprint.config, data_folder(data), dataset))
    split, images = data.scored_split(split), read_record(parser.folder.images, RunImages)
    questions, splits, given = data.split_questions(split, images.heldout)
    matches: list[bool] = []
    hashes: list[int] = []
    mistakes: list[dict[str, str]] = []
    count = typed = 0
    for example, program in _parsed(parser, questions, given):
        count += 1
        typed += _is_well_typed(program, parser)
        if example.program:
            gold = canonical(example.program, data.installed)
            matches.append(program == gold)
            hashes.append(question_hash(example.question))
            if program != gold and len(mistakes) < MISTAKES_SHOWN:
                texts = {"parsed": format_program(program), "gold": format_program(gold)}
                mistakes.append({"id": example.id, "question": example.question} | texts)
    if required and not matches:
        raise NmnError(
            f"{data.location}, split {split}: no question has both a text and a program to score against. "
            "`nmn eval RUN --parser DIR` scores the answers instead."
        )
    unfinished = parser.folder.unfinished if required else None
    right = np.array(matches, bool)
    unseen = right[~np.isin(hashes, read_tensors(parser.folder.texts)[0]["hashes"].numpy())]
    return {
        "split": split,
        "questions": len(right),
        "left_out": len(given) - len(right),
        "exact_match": float(right.mean()) if right.size else None,
        "well_typed": typed / count if count else None,
        "unseen_questions": len(unseen),
        "unseen_exact_match": float(unseen.mean()) if unseen.size else None,
        "seen": seen_by_parser(parser, data, splits, questions, given),
        "unfinished": unfinished,
        "mistakes": mistakes,
    }


def _parsed(parser: Parser, questions: Questions, rows: np.ndarray) -> Iterator[tuple[Example, Program]]:
    firsts = range(0, len(rows), BLOCK)
    for first in track(firsts, "Parsing", len(firsts)):
        examples = [each for row in rows[first : first + BLOCK] if has_words((each := questions[row]).question)]
        yield from zip(examples, parser.parse([example.question for example in examples]), strict=True)


def _is_well_typed(program: Program, parser: Parser) -> bool:
    try:
        check_program(program, parser.grammar.modules, [parser.grammar.result], noisy=True)
    except NmnError:
        return False
    return True
