"""The answers that training gave, by the words that described the thing asked about."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Inputs
from nmn_core.kit import text_hash
from nmn_plugins.models.open_nmn.descriptions import ROLES, describe
from nmn_schemas import Vocabulary

FOLDS = 64
KEPT = 256  # answers per word and role
MOST_QUESTIONS = 200_000


def folds(images: list[str]) -> np.ndarray:
    return np.array([text_hash(image) % FOLDS for image in images], np.int64)


class AnswerMemory(nn.Module):
    """An answer counts once per image. In training an image's own fold is left out, or it would be told its answers."""

    answers: Tensor
    folds: Tensor
    overall: Tensor

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        # Row 0 stays empty, for words that training never saw.
        shape = (1 + len(vocabulary.words), len(ROLES), KEPT)
        self.register_buffer("answers", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("folds", torch.full(shape, -1, dtype=torch.int8))
        self.register_buffer("overall", torch.zeros(FOLDS, len(vocabulary.answers)))

    def learn(self, inputs: Inputs, rows: np.ndarray) -> None:
        questions = inputs.questions
        rows = rows[:: 1 + len(rows) // MOST_QUESTIONS]
        steps = questions.steps(rows)
        described = describe(steps, inputs)[np.cumsum(steps.counts) - 1]
        arguments = steps.arguments[steps.arguments >= 0]
        words = {word: row for row, word in enumerate(self.vocabulary.words, 1)}
        answers = {answer: index for index, answer in enumerate(self.vocabulary.answers) if answer not in ("yes", "no")}
        fold_of = folds(questions.images)
        given: set[tuple[int, int]] = set()
        by_word: dict[tuple[int, int], set[tuple[int, int]]] = defaultdict(set)
        for row, places in zip(rows, described, strict=True):
            if (answer := answers.get(questions.answers[questions.answer[row]])) is not None:
                pair = (int(questions.image[row]), answer)
                given.add(pair)
                for role in np.flatnonzero(places >= 0).tolist():
                    by_word[words[questions.words[arguments[places[role]]]], role].add(pair)
        self.overall.zero_()
        for image, answer in given:
            self.overall[fold_of[image], answer] += 1
        for place, pairs in by_word.items():
            images, kept = np.array(sorted(pairs)[:KEPT]).T
            self.folds[place] = -1
            self.folds[place][: len(kept)] = torch.from_numpy(fold_of[images])
            self.answers[place][: len(kept)] = torch.from_numpy(kept)

    def forward(self, words: Tensor, fold: Tensor) -> Tensor:
        """From (calls, ROLES) indices into the run's words, or -1, to (calls, ROLES + 1, answers) counts."""
        roles = torch.arange(len(ROLES), device=words.device)
        stored = self.folds[words + 1, roles]
        counted = stored >= 0
        overall = self.overall.sum(dim=0).expand(len(words), -1)
        if self.training:
            counted &= stored != fold[:, None, None]
            overall = overall - self.overall[fold]
        counts = overall.new_zeros(*words.shape, overall.shape[1])
        counts.scatter_add_(2, self.answers[words + 1, roles].long(), counted.float())
        return torch.cat([counts, overall[:, None]], dim=1)
