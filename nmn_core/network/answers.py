"""Between answers and their places among a run's. A reserved place stands for an option that the run lacks."""

import numpy as np

from nmn_core.base.registry import registry
from nmn_core.data.questions import Questions
from nmn_schemas import ModuleSpec, Program, Vocabulary


def indices(words: list[str], vocabulary: list[str]) -> np.ndarray:
    """Each word's place in the vocabulary, or -1. One more -1 at the end lets the index -1 stay -1."""
    places = {word: index for index, word in enumerate(vocabulary)}
    return np.array([*(places.get(word, -1) for word in words), -1], np.int64)


def answers_for(vocabulary: Vocabulary, program: Program | None) -> list[str]:
    """The run's answers, with this program's options in the reserved places."""
    if not vocabulary.reserved or not program:
        return vocabulary.answers
    answers = list(vocabulary.answers)
    spec = registry().get(ModuleSpec, program[-1].module)
    places = [place for place, slot in zip(vocabulary.reserved, spec.slots, strict=False) if slot.option]
    for place, option in zip(places, spec.option_answers(program[-1].arguments), strict=True):
        if option not in vocabulary.answers:
            answers[place] = option
    return answers


def true_answers(questions: Questions, vocabulary: Vocabulary) -> np.ndarray:
    """Per question, the place of its answer, or -1 if the run cannot give that."""
    places = indices(questions.answers, vocabulary.answers)[questions.answer]
    for row in np.flatnonzero((places < 0) & (questions.answer >= 0)) if vocabulary.reserved else ():
        example = questions[row]
        if example.answer in (answers := answers_for(vocabulary, example.program)):
            places[row] = answers.index(example.answer)
    return places


def spelt(questions: Questions, vocabulary: Vocabulary, rows: np.ndarray, places: np.ndarray) -> list[str]:
    return [
        answers_for(vocabulary, questions[row].program)[place]
        if place in vocabulary.reserved
        else vocabulary.answers[place]
        for row, place in zip(rows.tolist(), places.tolist(), strict=True)
    ]
