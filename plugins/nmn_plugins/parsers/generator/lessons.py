"""Questions and their programs as the arrays that the network reads and is trained on.

The network's outputs are the grammar's symbols, then the lexicon's unspoken words, then the question's candidates.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nmn_core.grammar import Choice, Grammar
from nmn_plugins.parsers.generator.lexicon import Finder
from nmn_schemas import ModuleSpec, Program, Step
from nmn_schemas.words import tokens


class Reading(NamedTuple):
    text: str
    words: list[str]
    ends: list[int]  # of the words, in the text
    arguments: list[str]  # what each candidate spells
    candidates: np.ndarray  # (candidates, 6): the numbers of each `Candidate`


class Lesson(NamedTuple):
    reading: Reading
    places: np.ndarray  # (choices,) where in the grammar each is made
    allowed: np.ndarray  # (choices, symbols); a row without any takes a word
    right: np.ndarray  # (pairs, 2): a choice, and an output that makes it
    copied: np.ndarray  # the last word of each argument that is spelt out in the question


def read(question: str, finder: Finder) -> Reading:
    words, found = tokens(question), list(finder.candidates(question))
    table = np.array([each[1:] for each in found], np.int16).reshape(-1, 6)
    return Reading(
        question, [each[0] for each in words], [each.end() for each in words], [each.argument for each in found], table
    )


def outputs_for(choice: Choice, reading: Reading, symbols: int, unspoken: Mapping[str, int]) -> list[int]:
    """Every output that makes this choice. Their probabilities add up, so that training need not pick one."""
    if isinstance(choice, int):
        return [choice]
    copies = [at for at, argument in enumerate(reading.arguments, symbols + len(unspoken)) if argument == choice]
    return [symbols + unspoken[choice], *copies] if choice in unspoken else copies


def make_lesson(reading: Reading, program: Program, grammar: Grammar, unspoken: Mapping[str, int]) -> Lesson:
    choices = grammar.spell(in_question_order(program, reading, grammar.modules))
    draft, symbols = grammar.start(), len(grammar.symbols)
    places, allowed, right = [], np.zeros((len(choices), symbols), bool), []
    for at, choice in enumerate(choices):
        places.append(draft.place)
        allowed[at, draft.allowed()] = True
        right += [(at, output) for output in outputs_for(choice, reading, symbols, unspoken)]
        draft.add(choice)
    copies = [output - symbols - len(unspoken) for _, output in right if output >= symbols + len(unspoken)]
    return Lesson(reading, np.array(places), allowed, np.array(right), reading.candidates[copies, 1])


def in_question_order(program: Program, reading: Reading, modules: Mapping[str, ModuleSpec]) -> Program:
    """Reorders a canonical program's options and symmetric inputs as the question names them.

    That is far easier to learn than the alphabet, and still says nothing of the order in the dataset's file.
    """
    mentions = dict(zip(reading.arguments[::-1], reading.candidates[::-1, 0].tolist(), strict=True))

    def place(word: str) -> int:
        return mentions.get(word, len(reading.words))

    steps: list[Step] = []
    below: list[set[str]] = []  # per step, the arguments in it and in all that leads to it
    for module, arguments, inputs in program:
        spec, order = modules[module], list(range(len(inputs)))
        below.append(set(arguments).union(*(below[source] for source in inputs)))
        if spec.symmetric and inputs:
            shared = set.intersection(*(below[source] for source in inputs))
            firsts = [min(map(place, below[source] - shared), default=len(reading.words)) for source in inputs]
            order.sort(key=firsts.__getitem__)
        named = {slot.names_input: word for slot, word in zip(spec.slots, arguments, strict=True)}
        free = [slot.option and slot.names_input is None for slot in spec.slots]
        options = iter(sorted((word for word, is_free in zip(arguments, free, strict=True) if is_free), key=place))
        words = [
            next(options) if is_free else word if slot.names_input is None else named[order[slot.names_input]]
            for slot, word, is_free in zip(spec.slots, arguments, free, strict=True)
        ]
        steps.append(Step(module, tuple(words), tuple(inputs[at] for at in order)))
    return tuple(steps)


def stacked(arrays: Sequence[np.ndarray], filler: int = 0) -> np.ndarray:
    """Arrays of several lengths as one, which is at least one long."""
    longest = max(1, *map(len, arrays))
    whole = np.full((len(arrays), longest, *arrays[0].shape[1:]), filler, arrays[0].dtype)
    for row, array in zip(whole, arrays, strict=True):
        row[: len(array)] = array
    return whole
