"""Numbers that follow from an image's content, and so tell it again under another name or in another dataset."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from nmn_core.base.cache_keys import cached
from nmn_core.base.console import track
from nmn_core.base.process import ahead
from nmn_core.base.seeds import text_hash
from nmn_core.data.questions import Questions
from nmn_core.data.regions import RegionSource
from nmn_schemas import normal_question

IMAGES_AT_ONCE = 64
THUMBNAIL_SIDE = 8
THUMBNAIL_BYTES = 3 * THUMBNAIL_SIDE**2
# Saving a picture again, or at another size, moves a thumbnail's levels less than this: on average, and at most.
USUAL_SHIFT, LARGEST_SHIFT = 2.0, 8
_OF_REGIONS = np.dtype([("exact", "<i8"), ("size", "<f4", 2)])
_OF_PICTURE = np.dtype([("exact", "<i8"), ("thumbnail", "u1", THUMBNAIL_BYTES)])


class Fingerprints(NamedTuple):
    """Of some images, in each way that they can be told."""

    exact: np.ndarray  # (ways, images): of their regions, of their pictures, or both
    thumbnails: np.ndarray | None = None  # (images, THUMBNAIL_BYTES)

    def of(self, chosen: np.ndarray) -> "Fingerprints":
        return Fingerprints(self.exact[:, chosen], None if self.thumbnails is None else self.thumbnails[chosen])


def region_fingerprints(source: RegionSource, images: list[str]) -> np.ndarray:
    """A record for each image. Reading them also shows any damage."""

    def compute() -> Iterator[tuple[int, tuple[float, float]]]:
        for first in range(0, len(images), IMAGES_AT_ONCE):
            for each in source.read(images[first : first + IMAGES_AT_ONCE]):
                parts = (np.ascontiguousarray(part, np.float32) for part in (each.boxes, each.features))
                yield _fingerprint(*parts), (each.width, each.height)

    return _kept([source.key, images], compute(), len(images), _OF_REGIONS)


def region_digest(source: RegionSource, images: list[str]) -> str:
    """For the keys of expensive entries, which thus outlast a move of the data or another import of it."""
    return hashlib.sha256(region_fingerprints(source, images).tobytes()).hexdigest()


def picture_fingerprints(picture: Callable[[str], Image.Image | None], images: list[str], key: object) -> np.ndarray:
    """A record for each image, all zero where it has no picture."""

    def compute(image: str) -> tuple[int, Any]:
        return (_fingerprint(np.asarray(found)), thumbnail(found)) if (found := picture(image)) else (0, 0)

    return _kept([key, images], ahead(compute, images), len(images), _OF_PICTURE)


def thumbnail(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)).ravel()


def look_alike(thumbnails: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each thumbnail, whether it is one of the `known` pictures, saved again."""
    alike = np.zeros(len(thumbnails), bool)
    others = known.astype(np.float32)
    squares = (others**2).sum(axis=1)
    for first in range(0, len(thumbnails) if len(known) else 0, IMAGES_AT_ONCE):
        own = thumbnails[first : first + IMAGES_AT_ONCE].astype(np.float32)
        shifts = np.abs(own - others[(squares - 2 * own @ others.T).argmin(axis=1)])
        is_near = (shifts.mean(axis=1) <= USUAL_SHIFT) & (shifts.max(axis=1) <= LARGEST_SHIFT)
        alike[first : first + len(own)] = is_near & own.any(axis=1)
    return alike


def question_fingerprints(questions: Questions, rows: np.ndarray) -> Fingerprints:
    examples = map(questions.__getitem__, rows)
    texts = (f"{each.image}/{normal_question(each.question)}/{each.answer}" for each in examples)
    return Fingerprints(np.array([list(map(text_hash, texts))], np.int64))


def _fingerprint(*arrays: np.ndarray) -> int:
    content = hashlib.sha256()
    for each in arrays:
        content.update(each.data)
    return int.from_bytes(content.digest()[:8]) >> 1


def _kept(key: object, records: Iterator[Any], count: int, kind: np.dtype) -> np.ndarray:
    def write(path: Path) -> None:
        np.fromiter(track(records, "Reading the images", count), kind, count).tofile(path)

    return np.fromfile(cached("fingerprints.bin", key, write), kind)
