"""The difference between two sets of runs on the same questions, with its interval and p-value.

Two things are chance: which images were asked about, and which seeds were trained.

Questions about one image fail together, so each sample is a random half of the images. The share of samples whose
difference has the other sign is the exact test of swapping the two sides on any images, which holds its level also for
a handful of them. To each sample, each side then adds its seeds' standard error times a draw of Student's t. That is
the Behrens-Fisher test, which holds its level for two seeds too, whatever their spread.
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
    first: np.ndarray, second: np.ndarray, images: np.ndarray, subsets: np.ndarray, seeded: bool = True
) -> list[Difference]:
    """One for each row of `subsets`, which marks some of the questions.

    `first` and `second` are (runs, questions) credits, and `images` has each question's image as a number.
    A side with one run is taken to vary as the other's seeds do, unless it is not `seeded`.
    """
    _, images = np.unique(images, return_inverse=True)
    gain = second.mean(axis=0) - first.mean(axis=0)
    sums, counts = (
        np.stack([np.bincount(images, each * subset) for subset in subsets], axis=1) for each in (gain, 1.0)
    )
    generator = np.random.default_rng(0)
    samples = np.concatenate([_half_samples(sums, counts, generator) for _ in range(0, SAMPLES, SAMPLES_AT_ONCE)])
    results = []
    for place, subset in enumerate(subsets):
        accuracies = [side[:, subset].mean(axis=1) for side in (first, second)]
        luck = _seed_luck(accuracies, seeded, generator)
        observed = float(sums[:, place].sum() / counts[:, place].sum())
        results.append(_difference(observed, samples[:SAMPLES, place] + luck))
    return results


def _half_samples(sums: np.ndarray, counts: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """(samples, subsets) differences, and NaN where a sample has none of a subset's images."""
    halves = generator.integers(0, 2, (SAMPLES_AT_ONCE, len(sums)), np.uint8).astype(np.float64)
    # A made-up question for each side. Without them, a few differences of one sign would rule out the other sign.
    made_up = generator.integers(0, 2, (SAMPLES_AT_ONCE, 2)) @ np.array([[1], [-1]])
    questions = halves @ counts
    return (halves @ sums + made_up) / np.where(questions > 0, questions, np.nan)


def _seed_luck(accuracies: list[np.ndarray], seeded: bool, generator: np.random.Generator) -> np.ndarray:
    """Draws of how far the seeds' means may have moved the difference."""
    several = [each for each in accuracies if len(each) > 1]
    lone_runs = seeded and len(several) == 1
    luck = np.zeros(SAMPLES)
    for each in several:
        error = each.std(ddof=1) * np.sqrt(1 / len(each) + lone_runs)
        luck += error * generator.standard_t(len(each) - 1, SAMPLES)
    return luck


def _difference(observed: float, samples: np.ndarray) -> Difference:
    """A sample with none of the subset's images is NaN, and speaks for neither side."""
    empty, rounded = np.isnan(samples), samples.round(12)
    against = min(int((empty | (rounded <= 0)).sum()), int((empty | (rounded >= 0)).sum()))
    p_value = min(1.0, 2 * (against + 1) / (SAMPLES + 1))
    tail = int((1 - LEVEL) / 2 * (SAMPLES + 1)) - 1 - int(empty.sum())
    ordered = np.sort(samples[~empty]).clip(-1, 1)  # Few seeds can give Student's t any size.
    if tail < 0:
        return Difference(observed, None, None, p_value)
    return Difference(observed, float(ordered[tail]), float(ordered[-1 - tail]), p_value)
