"""The blind baseline: the training set's most frequent answer for the same program, without the image."""

from typing import NamedTuple, Self

import numpy as np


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
