"""Between answers and their places among a run's. A reserved place stands for an option that the run lacks."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.registry import registry
from nmn_core.data.questions import Questions
from nmn_schemas import Example, ModuleSpec, Program, Vocabulary
from nmn_schemas.words import answer_key

_NEGATION = re.compile(r"\b(no|not|none|nobody|nothing)\b|n't\b")


def indices(words: list[str], vocabulary: list[str]) -> np.ndarray:
    """Each word's place in the vocabulary, or -1. One more -1 at the end lets the index -1 stay -1."""
    places = {word: index for index, word in enumerate(vocabulary)}
    return np.array([*(places.get(word, -1) for word in words), -1], np.int64)


def answers_for(vocabulary: Vocabulary, example: Example) -> list[str]:
    """The run's answers, with the options of this program and this question in the places that stand for them."""
    answers = _with_program_options(vocabulary, example.program)
    if not example.options:
        return answers
    options = _option_places(answers, example)
    return [options.get(place, answer) for place, answer in enumerate(answers)]


def _with_program_options(vocabulary: Vocabulary, program: Program | None) -> list[str]:
    if not vocabulary.reserved or not program:
        return vocabulary.answers
    answers = list(vocabulary.answers)
    spec = registry().get(ModuleSpec, program[-1].module)
    places = [place for place, slot in zip(vocabulary.reserved, spec.slots, strict=False) if slot.option]
    for place, option in zip(places, spec.option_answers(program[-1].arguments), strict=True):
        if option not in vocabulary.answers:
            answers[place] = option
    lacking = (option for option in earlier_options(program) if option not in vocabulary.answers)
    for place, option in zip(vocabulary.reserved, lacking, strict=False):
        answers[place] = option
    return answers


def earlier_options(program: Program) -> list[str]:
    """Those that steps before the last one offer, as in a choice among many."""
    specs = [registry().get(ModuleSpec, step.module) for step in program[:-1]]
    return [word for step, spec in zip(program, specs, strict=False) for word in spec.option_answers(step.arguments)]


def _option_places(answers: list[str], example: Example) -> dict[int, str]:
    """An option that is no answer of the run's takes the longest one that it alone holds, as "it is red" does.

    Where the program can give only some answers, only those count. "There is no dog" then holds both no and 0.
    """
    options = example.options
    places = {answer_key(answer): place for place, answer in enumerate(answers)}
    held = [set(_phrases(option)) & places.keys() for option in options]
    if example.program and (pattern := registry().get(ModuleSpec, example.program[-1].module).answers):
        implied = [{"no", "0"} if _NEGATION.search(option) else {"yes"} for option in options]
        held = [
            {key for key in (own | more) & places.keys() if re.fullmatch(pattern, key)} or own
            for own, more in zip(held, implied, strict=True)
        ]
    found = {}
    for at, option in enumerate(options):
        own = held[at].difference(*held[:at], *held[at + 1 :])
        if key := answer_key(option) if answer_key(option) in places else max(sorted(own), key=len, default=None):
            found[places[key]] = option
    return found


def _phrases(option: str) -> Iterator[str]:
    words = re.findall(r"[^\W_]+", option)
    return (answer_key(" ".join(words[start:stop])) for start, stop in combinations(range(len(words) + 1), 2))


def among_options(logits: Tensor, questions: Questions, vocabulary: Vocabulary, rows: np.ndarray) -> Tensor:
    """For a multiple-choice question, this rules out the answers that are none of its options."""
    ruled_out = torch.zeros(logits.shape, dtype=torch.bool)
    for at, example in enumerate(map(questions.__getitem__, rows)):
        if places := list(_option_places(_with_program_options(vocabulary, example.program), example)):
            ruled_out[at] = True
            ruled_out[at, places] = False
    return logits.masked_fill(ruled_out.to(logits.device), -torch.inf)


def lacking_options(questions: Questions, vocabulary: Vocabulary, rows: np.ndarray) -> int:
    """How many of these questions have an option that the run can never choose."""
    examples = map(questions.__getitem__, rows if questions.has_options else ())
    return sum(not set(each.options) <= set(answers_for(vocabulary, each)) for each in examples)


def true_answers(questions: Questions, vocabulary: Vocabulary) -> np.ndarray:
    """Per question, the place of its answer, or -1 if the run cannot give that."""
    places = indices(questions.answers, vocabulary.answers)[questions.answer]
    for row in (
        np.flatnonzero((places < 0) & (questions.answer >= 0)) if vocabulary.reserved or questions.has_options else ()
    ):
        example = questions[row]
        if example.answer in (answers := answers_for(vocabulary, example)):
            places[row] = answers.index(example.answer)
    return places


def spelt(questions: Questions, vocabulary: Vocabulary, rows: np.ndarray, places: np.ndarray) -> list[str]:
    return [
        answers_for(vocabulary, questions[row])[place]
        if place in vocabulary.reserved or questions.has_options
        else vocabulary.answers[place]
        for row, place in zip(rows.tolist(), places.tolist(), strict=True)
    ]
