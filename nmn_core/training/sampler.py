"""The order of training: a function of the seed and the epoch, so that a resumed run sees the same batches."""

import numpy as np

from nmn_core.base.seeds import seed_for
from nmn_core.data.questions import Questions
from nmn_schemas import MAX_STEPS, RunConfig

MOST_LEVELS = 4


def program_difficulty(questions: Questions) -> np.ndarray:
    """The number of objects that a program starts from, then its length."""
    first_steps = np.concatenate([[0], np.cumsum(questions.arrays["inputs"][:, 0] < 0)])
    return np.diff(first_steps[questions.step_starts]) * (MAX_STEPS + 1) + questions.step_counts


class Sampler:
    def __init__(self, rows: np.ndarray, config: RunConfig, difficulty: np.ndarray | None, images: np.ndarray) -> None:
        """With a `difficulty` per question, the first half of the epochs each draw from one level, easiest first."""
        self.rows, self.config, self.images = rows, config, images
        self.batches_per_epoch = -(-len(rows) // config.batch_size)
        self.levels: list[np.ndarray] = []
        if difficulty is not None and (count := min(MOST_LEVELS, config.epochs // 2)):
            bounds = np.quantile(difficulty[rows], np.arange(1, max(count, 2)) / max(count, 2), method="lower")
            level = np.searchsorted(bounds, difficulty[rows])
            self.levels = [rows[level == each] for each in np.unique(level)]

    def batches(self, epoch: int) -> list[np.ndarray]:
        """They differ in size by one question at most, so no update rests on a small remainder."""
        random = np.random.default_rng(seed_for(self.config.seed, "order", epoch))
        rows, level = self.rows, epoch * len(self.levels) // max(1, self.config.epochs // 2)
        if level < len(self.levels):
            replayed = round(len(rows) * self.config.replay) if level else 0
            parts = [np.resize(random.permutation(self.levels[level]), len(rows) - replayed)]
            parts += [np.resize(random.permutation(np.concatenate(self.levels[:level])), replayed)] if level else []
            rows = np.concatenate(parts)
        rows = random.permutation(rows)
        if self.config.questions_per_image > 1:
            rows = self._in_groups(rows, random)
        return np.array_split(rows, self.batches_per_epoch)

    def _in_groups(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Each image's questions are cut into groups, and the groups shuffled."""
        rows = rows[np.argsort(self.images[rows], kind="stable")]
        images = self.images[rows]
        turns = np.arange(len(rows)) - np.searchsorted(images, images)
        groups = np.cumsum(turns % self.config.questions_per_image == 0) - 1
        return rows[np.argsort(random.permutation(groups[-1] + 1)[groups], kind="stable")]
