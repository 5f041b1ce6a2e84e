"""Runs an extractor over pictures. Each picture's regions wait in the cache, so a stop loses one picture."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from nmn_core.base.cache import cached, digest, growing, lock
from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.console import say, track
from nmn_core.base.files import atomic
from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import settings_of
from nmn_core.data.pictures import check_pictures, required_picture
from nmn_core.data.recipe import Recipe
from nmn_core.data.region_files import RegionFiles, write_regions
from nmn_core.data.regions import Regions, RegionSource
from nmn_core.features.extractor import Extractor
from nmn_schemas import ExtractorSpec, NmnError, RunConfig

Picture = tuple[str, Image.Image, np.ndarray | None]  # an image's id, its picture, and any boxes that are given


class Extraction:
    def __init__(self, name: str, settings: Mapping[str, Any], hardware: Hardware, given_boxes: bool = False) -> None:
        self.spec = registry().get(ExtractorSpec, name)
        self.given_boxes = given_boxes
        self.settings = settings_of(self.spec, RunConfig(settings={self.spec.name: dict(settings)}))
        self.extractor: Extractor = load(self.spec.extractor)(self.settings, hardware)

    @classmethod
    def of(cls, recipe: Recipe, hardware: Hardware) -> Self:
        former = registry().get(ExtractorSpec, recipe.extractor).former_defaults
        return cls(recipe.extractor, former | recipe.settings, hardware, recipe.boxes)

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(
            extractor=self.spec.name,
            settings=self.settings.model_dump(mode="json"),
            boxes=self.given_boxes,
            fingerprint=self.extractor.fingerprint(self.given_boxes),
        )

    @cached_property
    def key(self) -> object:
        return [self.recipe, code_stamp(self.spec.extractor), self.extractor.hardware.precision]

    def regions(self, image: str, picture: Image.Image, boxes: np.ndarray | None = None) -> Regions:
        return next(extracted(self.key, [(image, picture, boxes)], self.extractor.regions))[1]

    def source(
        self, images: list[str], picture: Callable[[str], Image.Image | None], picture_key: object
    ) -> RegionSource:
        """The regions of these images of a dataset."""

        def write(path: Path) -> None:
            check_pictures(images, partial(required_picture, picture))
            if len(images) > 1:
                say(f"Extracting the regions of {len(images):,} pictures with {self.spec.name}")
            listed = (
                (image, required_picture(picture, image), None) for image in track(images, "Extracting", len(images))
            )
            write_regions(path, self.recipe.name, extracted(self.key, listed, self.extractor.regions))

        return RegionFiles([cached("extracted-regions.h5", [self.key, picture_key, images], write)])


def extracted(
    key: object, pictures: Iterable[Picture], extract: Callable[[Image.Image, Any], Regions]
) -> Iterator[tuple[str, Regions]]:
    """`extract` of each picture, for `write_regions`. `key` changes whenever `extract` would give other regions."""
    folder = growing("extracted", key, Path.mkdir)
    for image, picture, boxes in pictures:
        content = hashlib.sha256(picture.tobytes()).hexdigest()
        path = folder / f"{digest(content, picture.size, None if boxes is None else boxes.tolist())}.npz"
        if (regions := _read(path)) is None:
            regions = extract(picture, boxes)
            if problem := regions.problem():
                raise NmnError(f"The extractor failed on the picture {image!r}: {problem}.")
            _write(path, regions)
        yield image, regions


def _read(path: Path) -> Regions | None:
    """None also where the archive's checksums show damage."""
    try:
        with np.load(path) as stored:
            width, height = stored["size"].tolist()
            labels = [(name, attribute) for name, attribute in stored["labels"].tolist()]
            return Regions(width, height, stored["boxes"], stored["features"], labels or None)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None


def _write(path: Path, regions: Regions) -> None:
    with lock(path.parent), atomic(path) as scratch, scratch.open("wb") as file:
        labels = np.array(regions.labels or [], str)
        np.savez(
            file, size=[regions.width, regions.height], boxes=regions.boxes, features=regions.features, labels=labels
        )
