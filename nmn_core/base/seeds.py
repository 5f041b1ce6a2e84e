"""Randomness that follows from a seed and a place, never from what was drawn before."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b

import numpy as np


def text_hash(text: str) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1


def seed_for(*place: object) -> int:
    return text_hash("/".join(map(str, place)))


@contextmanager
def seeded(*place: object) -> Iterator[None]:
    """Seeds torch's CPU generator inside the block alone."""
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_for(*place))
        yield


def uniform(seed: int, places: np.ndarray) -> np.ndarray:
    """One number in [0, 1) per place, whatever batch or process the place falls in. This is SplitMix64."""
    mixed = (places.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) / float(1 << 53)
