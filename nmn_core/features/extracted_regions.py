"""Extracted regions, as the cache holds them: one file for each picture, named by the picture's content."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from nmn_core.base.cache import digest, growing, lock
from nmn_core.base.files import atomic, content_hash
from nmn_core.data.pictures import StoredPicture
from nmn_core.data.regions import Regions, RegionSource
from nmn_schemas import NmnError


class ExtractedRegions(RegionSource):
    def __init__(self, extractor: str, paths: dict[str, Path], index: Path) -> None:
        """`index` lists each picture's number of regions, and its name changes when any of their files does."""
        self.extractor, self.paths, self.files = extractor, paths, [index]
        self.counts = dict(zip(paths, json.loads(index.read_bytes()), strict=True))

    def load(self, images: list[str], features: bool) -> list[Regions]:
        loaded = {}
        for image in dict.fromkeys(images):
            if (regions := read_extracted(self.paths[image], features)) is None:
                self.paths[image].unlink(missing_ok=True)
                raise NmnError(
                    f"The cached regions of {image!r} are damaged. Repeat the command to extract them again."
                )
            loaded[image] = regions
        return [loaded[image] for image in images]

    def __str__(self) -> str:
        return "the cache of extracted regions"


def extracted_name(picture: StoredPicture, boxes: np.ndarray | None) -> str:
    if isinstance(picture, Image.Image):
        content: object = [hashlib.sha256(picture.tobytes()).hexdigest(), picture.size]
    else:
        content = content_hash(picture) if isinstance(picture, Path) else hashlib.sha256(picture).hexdigest()
    return f"{digest(content, None if boxes is None else boxes.tolist())}.npz"


def read_extracted(path: Path, features: bool = True) -> Regions | None:
    """None also where the archive's checksums show damage."""
    try:
        with np.load(path) as stored:
            (width, height), boxes = stored["size"].tolist(), stored["boxes"]
            labels = [(name, attribute) for name, attribute in stored["labels"].tolist()]
            vectors = stored["features"] if features else np.empty((len(boxes), 0), np.float32)
            return Regions(width, height, boxes, vectors, labels or None)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None


def write_extracted(path: Path, image: str, regions: Regions) -> None:
    if problem := regions.problem():
        raise NmnError(f"The extractor failed on the picture {image!r}: {problem}.")
    with lock(path.parent), atomic(path) as scratch, scratch.open("wb") as file:
        boxes, features = (np.asarray(each, np.float32) for each in (regions.boxes, regions.features))
        labels = np.array(regions.labels or [], str)
        np.savez(file, size=[regions.width, regions.height], boxes=boxes, features=features, labels=labels)


def extracted(
    key: object,
    pictures: Iterable[tuple[str, Image.Image, np.ndarray | None]],
    extract: Callable[[Image.Image, Any], Regions],
) -> Iterator[tuple[str, Regions]]:
    """`extract` of each (id, picture, boxes), for `write_regions`. `key` changes when `extract` would."""
    folder = growing("extracted", key, Path.mkdir)
    for image, picture, boxes in pictures:
        path = folder / extracted_name(picture, boxes)
        if (regions := read_extracted(path)) is None:
            write_extracted(path, image, regions := extract(picture, boxes))
        yield image, regions
