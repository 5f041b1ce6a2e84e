"""The standardisation of a detector's features."""

from typing import NamedTuple, Self

import numpy as np

from nmn_core.data.regions import RegionSource

SCALING_IMAGES = 512


class Scaling(NamedTuple):
    """Standardises a detector's features."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, source: RegionSource, images: list[str]) -> Self:
        sample = images[:: max(1, len(images) // SCALING_IMAGES)]
        features = np.concatenate([each.features for each in source.read(sample)], dtype=np.float32)
        spread = features.std(axis=0)
        # The mean spread keeps a feature that barely varies from being blown up.
        return cls(features.mean(axis=0), 1 / np.sqrt((spread**2 + np.mean(spread**2)) / 2 + 1e-12))
