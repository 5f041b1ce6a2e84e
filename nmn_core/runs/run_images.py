"""What a run or parser has seen, so that a score on the same is marked."""

from base64 import b64decode, b64encode
from collections.abc import Collection

import numpy as np
from pydantic import BaseModel

from nmn_core.data.fingerprints import THUMBNAIL_BYTES, Fingerprints, look_alike


class RunImages(BaseModel):
    """The images that it has learned from, and those that chose its checkpoint."""

    trained: list[str]
    heldout: list[str]
    # Fingerprints of their content, and of those of the runs that it started from. Format 1 has the ids alone.
    trained_content: list[int] | None = None
    heldout_content: list[int] = []
    trained_thumbnails: list[str] = []
    heldout_thumbnails: list[str] = []

    def add(self, trained: Fingerprints, heldout: Fingerprints | None = None) -> None:
        self.trained_content = _with_exact(self.trained_content or [], trained)
        self.trained_thumbnails = _with_thumbnails(self.trained_thumbnails, trained)
        if heldout:
            self.heldout_content = _with_exact(self.heldout_content, heldout)
            self.heldout_thumbnails = _with_thumbnails(self.heldout_thumbnails, heldout)

    def was_trained_on(self, images: Fingerprints) -> np.ndarray:
        return _among(images, self.trained_content or [], self.trained_thumbnails)

    def seen(self, images: Fingerprints, noun: str, unit: str = "images") -> str | None:
        """Why a score may flatter it, if it may."""
        trained, heldout = self.was_trained_on(images), _among(images, self.heldout_content, self.heldout_thumbnails)
        return _reason(int(trained.sum()), int(heldout.sum()), f"{len(trained):,} {unit}", noun)

    def seen_by_id(self, images: Collection[str], noun: str) -> str | None:
        trained, heldout = (len(set(each).intersection(images)) for each in (self.trained, self.heldout))
        return _reason(trained, heldout, f"{len(images):,} images", noun)


def _among(images: Fingerprints, content: list[int], thumbnails: list[str]) -> np.ndarray:
    found = np.isin(images.exact, content).sum(axis=0) > 0
    if images.thumbnails is None:
        return found
    known = np.frombuffer(b"".join(map(b64decode, thumbnails)), np.uint8).reshape(-1, THUMBNAIL_BYTES)
    return found | look_alike(images.thumbnails, known)


def _with_exact(content: list[int], images: Fingerprints) -> list[int]:
    return sorted({*content, *images.exact.ravel().tolist()} - {0})


def _with_thumbnails(thumbnails: list[str], images: Fingerprints) -> list[str]:
    added = () if images.thumbnails is None else images.thumbnails
    return sorted({*thumbnails, *(b64encode(each.tobytes()).decode() for each in added if each.any())})


def _reason(trained: int, heldout: int, among: str, noun: str) -> str | None:
    if trained:
        return f"the {noun} was trained on {trained:,} of these {among}"
    if heldout:
        return f"{heldout:,} of these {among} chose the {noun}'s checkpoint"
    return None
