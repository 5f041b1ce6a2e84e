"""The blind baseline: the training set's most frequent answer for the same program, without the image."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from nmn_core.seeds import text_hash
from nmn_schemas import Example, ModuleSpec
from nmn_schemas.program import canonical
from nmn_schemas.words import normal_question

BACK_OFFS = 6


def program_keys(example: Example, modules: Mapping[str, ModuleSpec]) -> list[int]:
    """Hashes of the whole program, its last three, two and one steps, its last module, and nothing at all.

    A question without a program has its text and its first words instead.
    """
    if example.program is None:
        words = normal_question(example.question).split()
        texts = [" ".join(words[:count]) for count in (len(words), 4, 3, 2, 1)]
    else:
        program = canonical(example.program, modules)
        steps = [f"{step.module}[{','.join(step.arguments)}]" for step in program]
        texts = [
            f"{steps}{[step.inputs for step in program]}",
            *("".join(steps[-count:]) for count in (3, 2, 1)),
            program[-1].module,
        ]
    return [*map(text_hash, texts), 0]


class BlindBaseline(NamedTuple):
    keys: np.ndarray  # sorted
    answers: np.ndarray  # for each key, an index into the run's answers

    @classmethod
    def fit(cls, keys: np.ndarray, answers: np.ndarray) -> Self:
        """`keys` is (questions, BACK_OFFS). A tie goes to the answer that is commoner overall."""
        overall = np.bincount(answers)
        best: list[tuple[np.ndarray, np.ndarray]] = []
        for column in keys.T:
            distinct, index = np.unique(column, return_inverse=True)
            pairs, counts = np.unique(index * len(overall) + answers, return_counts=True)
            key, answer = np.divmod(pairs, len(overall))
            order = np.lexsort((-overall[answer], -counts, key))
            best.append((distinct, answer[order][np.unique(key[order], return_index=True)[1]]))
        distinct, first = np.unique(np.concatenate([each[0] for each in best]), return_index=True)
        return cls(distinct, np.concatenate([each[1] for each in best])[first].astype(np.int32))

    def predict(self, keys: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        level = (self.keys[places] == keys).argmax(axis=1)
        return self.answers[places[np.arange(len(keys)), level]]
