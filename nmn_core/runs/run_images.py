"""What a run or parser has seen, so that a score on the same is marked."""

from collections.abc import Collection, Iterable

import numpy as np
from pydantic import BaseModel


class RunImages(BaseModel):
    """The images that it has learned from, and those that chose its checkpoint."""

    trained: list[str]
    heldout: list[str]
    # Fingerprints of their content, and of those of the runs that it started from. Format 1 has the ids alone.
    trained_content: list[int] | None = None
    heldout_content: list[int] = []

    def seen(self, fingerprints: np.ndarray, noun: str, unit: str = "images") -> str | None:
        """Why a score may flatter it, if it may. `fingerprints` has a row for each way to tell an image."""
        trained, heldout = (
            np.isin(fingerprints, each or []).any(axis=0) for each in (self.trained_content, self.heldout_content)
        )
        return _reason(int(trained.sum()), int(heldout.sum()), f"{fingerprints.shape[1]:,} {unit}", noun)

    def seen_by_id(self, images: Collection[str], noun: str) -> str | None:
        trained, heldout = (len(set(each).intersection(images)) for each in (self.trained, self.heldout))
        return _reason(trained, heldout, f"{len(images):,} images", noun)


def _reason(trained: int, heldout: int, among: str, noun: str) -> str | None:
    if trained:
        return f"the {noun} was trained on {trained:,} of these {among}"
    if heldout:
        return f"{heldout:,} of these {among} chose the {noun}'s checkpoint"
    return None


def content_of(fingerprints: np.ndarray, earlier: Iterable[int] | None = None) -> list[int]:
    return sorted({*fingerprints.ravel().tolist(), *(earlier or ())} - {0})
