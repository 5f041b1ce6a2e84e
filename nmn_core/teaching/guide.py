"""Adds the teacher's side to a batch: answers, targets, coins and the detector's labels."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from nmn_core.arrays import Arrays, starts, write_arrays
from nmn_core.cache import cached
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.regions import RegionSource
from nmn_core.encoding.feature_store import IMAGES_PER_BLOCK, padded
from nmn_core.network.batch import Batch, Guidance
from nmn_core.teaching.targets import Targets
from nmn_schemas.run_record import Vocabulary


class DetectorLabels:
    """The detector's name and attribute for each region of some images."""

    def __init__(self, images: list[str], source: RegionSource) -> None:
        words: dict[str, int] = {"": 0}

        def chunks() -> Iterator[dict[str, np.ndarray]]:
            for first in range(0, len(images), IMAGES_PER_BLOCK):
                regions = source.read(images[first : first + IMAGES_PER_BLOCK], features=False)
                pairs = [pair for each in regions for pair in each.labels or [("", "")] * len(each.boxes)]
                yield {
                    "labels": np.array(
                        [[words.setdefault(word, len(words)) for word in pair] for pair in pairs], np.int32
                    )
                }

        def write(path: Path) -> None:
            write_arrays(path, chunks(), {"words": words})

        self.arrays = Arrays.open(cached("labels.h5", [source.key, images], write))
        self.counts = np.array([source.counts[image] for image in images])
        self.starts = starts(self.counts)

    def words(self, images: np.ndarray) -> list[str]:
        """The labels on the images where `images` is true, the commonest first."""
        labels = self.arrays["labels"][np.repeat(images, self.counts)]
        counts = Counter(dict(zip(self.arrays.notes["words"], np.bincount(labels.ravel()).tolist(), strict=False)))
        return [word for word, count in counts.most_common() if word and count]


class Guide:
    def __init__(
        self,
        questions: Questions,
        vocabulary: Vocabulary,
        targets: Targets | None,
        labels: DetectorLabels | None = None,
    ) -> None:
        self.questions, self.targets, self.labels = questions, targets, labels
        self.answers = indices(questions.answers, vocabulary.answers)
        self._labels = indices(list(labels.arrays.notes["words"]) if labels else [], vocabulary.labels)

    def __call__(self, batch: Batch, forced: np.ndarray | None = None) -> Guidance:
        """`forced` marks the steps, question by question, to force if they have a target."""
        answers = self.answers[self.questions.answer[batch.rows]]
        guidance = Guidance(torch.from_numpy(answers))
        if batch.schedule:
            steps = self.questions.steps(batch.rows)
            width = batch.regions.mask.shape[1] if batch.regions else 1
            unknown = np.full((len(steps.rows), width), np.nan, np.float32)
            targets = self.targets.read(batch.rows, steps, width) if self.targets else unknown
            targets[starts(steps.counts)[1:] - 1, 0] = np.where(answers >= 0, answers, np.nan)
            targets = targets[batch.schedule.order]
            guidance = guidance._replace(targets=torch.from_numpy(targets))
            if forced is not None and forced.any():
                known = ~np.isnan(targets).all(axis=1)
                guidance = guidance._replace(forced=torch.from_numpy(forced[batch.schedule.order] & known))
        if self.labels and batch.regions:
            first = self.labels.starts[self.questions.image[batch.rows]]
            labels = padded(self.labels.arrays["labels"], first, batch.regions.mask.numpy())
            guidance = guidance._replace(labels=torch.from_numpy(self._labels[labels]))
        return guidance


def indices(words: list[str], vocabulary: list[str]) -> np.ndarray:
    """Each word's place in the vocabulary, or -1. One more -1 at the end lets the index -1 stay -1."""
    places = {word: index for index, word in enumerate(vocabulary)}
    return np.array([*(places.get(word, -1) for word in words), -1], np.int64)
