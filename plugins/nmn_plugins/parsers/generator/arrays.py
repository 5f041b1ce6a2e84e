"""Questions and their programs as the arrays that the network reads and is trained on.

The network's outputs are the grammar's symbols, then the unspoken arguments, then the question's candidates.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from nmn_core import Grammar
from nmn_core.kit import Choice
from nmn_plugins.parsers.generator.alignment import align
from nmn_plugins.parsers.generator.candidates import EXACT, CandidateFinder
from nmn_schemas import Program, tokens


class QuestionArrays(NamedTuple):
    text: str
    words: list[str]
    ends: list[int]  # of the words, in the text
    arguments: list[str]  # what each candidate spells
    candidates: np.ndarray  # (candidates, 6): the numbers of each `Candidate`


class Targets(NamedTuple):
    question: QuestionArrays
    places: np.ndarray  # (choices,) where in the grammar each is made
    allowed: np.ndarray  # (choices, symbols); a row without any takes a word
    right: np.ndarray  # (pairs, 2): a choice, and an output that makes it
    copied: np.ndarray  # the last word of each argument that is spelt out in the question


def question_arrays(question: str, finder: CandidateFinder) -> QuestionArrays:
    words = tokens(question)
    found = list(finder.candidates(question))
    table = np.array([each[1:] for each in found], np.int16).reshape(-1, 6)
    return QuestionArrays(
        question, [each[0] for each in words], [each.end() for each in words], [each.argument for each in found], table
    )


def outputs_for(
    choice: Choice, question: QuestionArrays, symbols: int, unspoken: Mapping[str, int], within: range
) -> list[int]:
    """Every output that makes this choice. Their probabilities add up, so that training need not pick one.

    Of a word that the question repeats, only the mentions `within` those words count, if there are any.
    """
    if isinstance(choice, int):
        return [choice]
    copies = [at for at, argument in enumerate(question.arguments) if argument == choice]
    literal = [at for at in copies if question.candidates[at, 2] == EXACT]
    elsewhere = [at for at in literal if int(question.candidates[at, 0]) not in within]
    outputs = [symbols + len(unspoken) + at for at in copies if elsewhere == literal or at not in elsewhere]
    return [symbols + unspoken[choice], *outputs] if choice in unspoken else outputs


def spell_targets(question: QuestionArrays, program: Program, grammar: Grammar, unspoken: Mapping[str, int]) -> Targets:
    mentions = list(zip(question.arguments, question.candidates[:, 0].tolist(), strict=True))
    program, stretches = align(program, mentions, len(question.words), grammar.modules)
    choices = grammar.spell(program)
    draft = grammar.start()
    symbols = len(grammar.symbols)
    places = []
    allowed = np.zeros((len(choices), symbols), bool)
    right = []
    remaining = iter(stretches)
    within = range(0)
    for at, choice in enumerate(choices):
        if isinstance(choice, int) and choice < len(grammar.specs):
            within = next(remaining)
        places.append(draft.place)
        allowed[at, draft.allowed()] = True
        right += [(at, output) for output in outputs_for(choice, question, symbols, unspoken, within)]
        draft.add(choice)
    copies = [output - symbols - len(unspoken) for _, output in right if output >= symbols + len(unspoken)]
    return Targets(question, np.array(places), allowed, np.array(right), question.candidates[copies, 1])


def flags(columns: list[list[int]], width: int) -> np.ndarray:
    """(rows, width), true at each row's columns."""
    whole = np.zeros((len(columns), width), bool)
    whole[np.repeat(np.arange(len(columns)), list(map(len, columns))), list(chain.from_iterable(columns))] = True
    return whole


def stacked(arrays: Sequence[np.ndarray], filler: int = 0) -> np.ndarray:
    """Arrays of several lengths as one, which is at least one long."""
    longest = max(1, *map(len, arrays))
    whole = np.full((len(arrays), longest, *arrays[0].shape[1:]), filler, arrays[0].dtype)
    for row, array in zip(whole, arrays, strict=True):
        row[: len(array)] = array
    return whole
