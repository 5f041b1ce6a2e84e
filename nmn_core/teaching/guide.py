"""Adds the teacher's side to a batch: answers, targets, coins and the detector's labels."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from nmn_core.base.arrays import Arrays, starts, write_arrays
from nmn_core.base.cache_keys import cached
from nmn_core.data.questions import Questions
from nmn_core.data.regions import RegionSource
from nmn_core.features.feature_store import IMAGES_PER_BLOCK, padded
from nmn_core.network.answers import indices, true_answers
from nmn_core.network.batch import Batch, Guidance
from nmn_core.teaching.targets import Targets
from nmn_schemas import Vocabulary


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
        self.answers = true_answers(questions, vocabulary)
        self._labels = indices(list(labels.arrays.notes["words"]) if labels else [], vocabulary.labels)

    def __call__(self, batch: Batch, forced: np.ndarray | None = None) -> Guidance:
        """`forced` marks the steps, question by question, to force if they have a target."""
        answers = self.answers[batch.rows]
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
