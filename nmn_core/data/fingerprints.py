"""Numbers that follow from an image's content, and so tell it again under another name or in another dataset."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from nmn_core.base.cache import cached
from nmn_core.base.console import track
from nmn_core.base.seeds import text_hash
from nmn_core.data.regions import RegionSource
from nmn_schemas import Example, normal_question

IMAGES_AT_ONCE = 64


def region_fingerprints(source: RegionSource, images: list[str]) -> np.ndarray:
    def compute() -> Iterator[int]:
        for first in range(0, len(images), IMAGES_AT_ONCE):
            for each in source.read(images[first : first + IMAGES_AT_ONCE]):
                yield _fingerprint(*(np.ascontiguousarray(part, np.float32) for part in (each.boxes, each.features)))

    return _kept([source.key, images], compute, len(images))


def picture_fingerprints(picture: Callable[[str], Image.Image | None], images: list[str], key: object) -> np.ndarray:
    """0 stands for an image without a picture."""

    def compute() -> Iterator[int]:
        return (_fingerprint(np.asarray(found)) if (found := picture(image)) else 0 for image in images)

    return _kept([key, images], compute, len(images))


def question_fingerprint(example: Example) -> int:
    return text_hash(f"{example.image}/{normal_question(example.question)}/{example.answer}")


def _fingerprint(*arrays: np.ndarray) -> int:
    content = hashlib.sha256()
    for each in arrays:
        content.update(each.data)
    return int.from_bytes(content.digest()[:8]) >> 1


def _kept(key: object, compute: Callable[[], Iterator[int]], count: int) -> np.ndarray:
    def write(path: Path) -> None:
        np.fromiter(track(compute(), "Reading the images", count), "<i8", count).tofile(path)

    return np.fromfile(cached("fingerprints.bin", key, write), "<i8")
