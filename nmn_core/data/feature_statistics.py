"""Tells one detector's features from another's by their numbers, whatever their files are called.

A few measures are taken of each image. A run keeps the range that they have on its training images, and other images
must come near that range. The margins are wide, since other kinds of picture move the measures too.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from nmn_core.data.recipe import Recipe
from nmn_core.data.regions import RegionSource

FITTED_IMAGES = 256
COMPARED_IMAGES = 64
FEWEST_IMAGES = 4  # Fewer give no range.
MOST_DIRECTIONS = 32
MOST_ROWS = 1500
SCALE_MARGIN = 2.5
MEDIAN_SCALE_MARGIN = 1.7
SHARE_MARGIN = 0.25


class FeatureStatistics(NamedTuple):
    mean: np.ndarray  # (size,)
    directions: np.ndarray  # (few, size): those in which the features vary most
    measures: np.ndarray  # (images, 5), of training images that the two above were not fitted to

    @classmethod
    def fit(cls, source: RegionSource, images: list[str]) -> Self | None:
        if len(images) < FEWEST_IMAGES:
            return None
        sample = _sample(source, images, FITTED_IMAGES)
        rows = np.concatenate(sample[::2])
        mean = rows.mean(axis=0)
        centred = rows[:: -(-len(rows) // MOST_ROWS)] - mean
        count = min(MOST_DIRECTIONS, rows.shape[1] // 8, len(centred) - 1)
        # The rows are fewer than the features, so their own products are the smaller matrix.
        mixtures = np.linalg.eigh(centred @ centred.T)[1][:, ::-1][:, :count]
        directions = np.linalg.qr(centred.T @ mixtures)[0].T
        unmeasured = cls(mean, np.ascontiguousarray(directions), np.empty(0))
        return unmeasured._replace(measures=np.array([unmeasured._measure(each) for each in sample[1::2]]))

    def _measure(self, features: np.ndarray) -> list[float]:
        own_mean, centred = features.mean(axis=0), features - self.mean
        profiles = [each - each.mean() for each in (own_mean, self.mean)]
        return [
            float(np.sqrt(np.mean(features**2))),
            float(np.mean(features == 0)),
            float(np.mean(features < 0)),
            float(profiles[0] @ profiles[1] / (np.linalg.norm(profiles[0]) * np.linalg.norm(profiles[1]) + 1e-30)),
            float(np.sum((centred @ self.directions.T) ** 2) / (np.sum(centred**2) + 1e-30)),
        ]

    def difference(self, source: RegionSource, images: list[str]) -> str | None:
        """How these images' features differ from the training images', if they clearly do."""
        measured = np.array([self._measure(each) for each in _sample(source, images, COMPARED_IMAGES)])
        strays = [self._stray(*each) for each in measured.tolist()]
        # One odd picture among many is no sign. A fifth of them is, as where a file was extracted in two ways.
        if sum(map(bool, strays)) > len(strays) // 5:
            return next(filter(None, strays))
        # The middle of several images varies far less than one image does.
        scale, scales = np.median(measured[:, 0]), self.measures[:, 0]
        is_far = max(scale / np.median(scales), np.median(scales) / max(scale, 1e-30)) > MEDIAN_SCALE_MARGIN
        if min(len(measured), len(scales)) >= FEWEST_IMAGES and is_far and not scales.min() <= scale <= scales.max():
            return f"their size is about {scale:.3g}, and was {np.median(scales):.3g} in training"
        return None

    def _stray(self, scale: float, zeros: float, negatives: float, likeness: float, explained: float) -> str | None:
        lows, highs, usual = self.measures.min(axis=0), self.measures.max(axis=0), np.median(self.measures, axis=0)
        if not lows[0] / SCALE_MARGIN <= scale <= highs[0] * SCALE_MARGIN:
            return f"their size is about {scale:.3g}, and was {usual[0]:.3g} in training"
        for place, (share, name) in enumerate([(zeros, "zero"), (negatives, "negative")], 1):
            if not lows[place] - SHARE_MARGIN <= share <= highs[place] + SHARE_MARGIN:
                return f"{share:.0%} of them are {name}, and {usual[place]:.0%} were in training"
        # Unrelated features correlate by about 1 / √size, and fall into given directions by those directions' share.
        size = len(self.mean)
        if lows[3] > 2 / np.sqrt(size) and likeness < min(lows[3] / 3, 3 / np.sqrt(size)):
            return f"their means correlate with the training mean by {likeness:.2f}, where {usual[3]:.2f} is usual"
        chance = len(self.directions) / size
        if lows[4] > 2.5 * chance and explained < min(lows[4] / 2, 2 * chance):
            return f"{explained:.0%} of their variation lies where {usual[4]:.0%} of the training features' did"
        return None


def odd_split(splits: Mapping[str, tuple[RegionSource, list[str]]]) -> str | None:
    """The problem, if one split's features are unlike the largest's. A recipe proves that they are not."""
    if len(splits) < 2:
        return None
    largest, *others = sorted(splits, key=lambda split: -len(splits[split][1]))
    first = splits[largest][0]
    if Recipe.parse(first.extractor) or (statistics := FeatureStatistics.fit(*splits[largest])) is None:
        return None
    for split in others:
        source, images = splits[split]
        if (
            images
            and source.feature_size == first.feature_size
            and (difference := statistics.difference(source, images))
        ):
            return (
                f"the features of {split} are not from the extractor of {largest}, as their statistics show: "
                f"{difference}. One extractor must have made both"
            )
    return None


def _sample(source: RegionSource, images: list[str], most: int) -> list[np.ndarray]:
    return [each.features.astype(np.float32) for each in source.read(images[:: -(-len(images) // most)])]
