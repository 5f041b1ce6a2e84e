"""The difference between two sets of runs on the same questions, with its interval and p-value.

Questions about one image fail together, so images are resampled and not questions. Each sample is a random half of the
images. The share of samples whose difference has the other sign is the exact test of swapping the two sides on any
images, which holds its level also for a handful of them, and the samples' quantiles are the matching interval.
"""

from typing import NamedTuple

import numpy as np

SAMPLES = 9999
SAMPLES_AT_ONCE = 500
LEVEL = 0.95


class Difference(NamedTuple):
    difference: float
    low: float | None  # None where the images are too few for any interval
    high: float | None
    p_value: float


def paired_differences(
    first: np.ndarray, second: np.ndarray, images: np.ndarray, subsets: np.ndarray
) -> list[Difference]:
    """One for each row of `subsets`, which marks some of the questions.

    `first` and `second` are (runs, questions) credits, and `images` has each question's image as a number.
    """
    _, images = np.unique(images, return_inverse=True)
    gain = second.mean(axis=0) - first.mean(axis=0)
    sums, counts = (
        np.stack([np.bincount(images, each * subset) for subset in subsets], axis=1) for each in (gain, 1.0)
    )
    generator = np.random.default_rng(0)
    sampled = []
    for done in range(0, SAMPLES, SAMPLES_AT_ONCE):
        halves = generator.integers(0, 2, (min(SAMPLES_AT_ONCE, SAMPLES - done), len(sums)), np.uint8).astype(
            np.float64
        )
        with np.errstate(invalid="ignore"):
            sampled.append(halves @ sums / (halves @ counts))
    results = []
    for place, (samples, subset) in enumerate(zip(np.concatenate(sampled).T, subsets, strict=True)):
        seeds = max(0.0, sum(_seed_variance(side[:, subset], images[subset]) for side in (first, second)))
        samples = samples + np.sqrt(seeds) * generator.standard_normal(SAMPLES)
        results.append(_difference(float(sums[:, place].sum() / counts[:, place].sum()), samples))
    return results


def _seed_variance(credits: np.ndarray, images: np.ndarray) -> float:
    """Of the runs' mean, from their differing more than the choice of images explains."""
    runs, questions = credits.shape
    if runs < 2:
        return 0.0
    deviations = credits - credits.mean(axis=0)
    by_image = np.stack([np.bincount(images, each - each.mean()) for each in deviations])
    explained = (by_image**2).sum() / questions**2 / (runs - 1)
    return float(credits.mean(axis=1).var(ddof=1) - explained) / runs


def _difference(observed: float, samples: np.ndarray) -> Difference:
    """A sample with none of the subset's images is NaN, and speaks for neither side."""
    empty, rounded = np.isnan(samples), samples.round(12)
    against = min(int((empty | (rounded <= 0)).sum()), int((empty | (rounded >= 0)).sum()))
    p_value = min(1.0, 2 * (against + 1) / (SAMPLES + 1))
    tail = int((1 - LEVEL) / 2 * (SAMPLES + 1)) - 1 - int(empty.sum())
    ordered = np.sort(samples[~empty])
    if tail < 0 or ordered[0] == ordered[-1]:  # Images that all agree show no spread, which is not certainty.
        return Difference(observed, None, None, p_value)
    return Difference(observed, float(ordered[tail]), float(ordered[-1 - tail]), p_value)
