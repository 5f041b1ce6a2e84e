"""The interface of a region extractor, and running one over pictures. A stop loses one batch."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from nmn_core.base.cache import Entry, digest, growing, sizes_and_times
from nmn_core.base.cache_keys import cached
from nmn_core.base.code_stamps import class_stamp, code_stamp
from nmn_core.base.console import listed, progress, say
from nmn_core.base.files import write_text
from nmn_core.base.hardware import Hardware
from nmn_core.base.process import ahead
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import settings_of
from nmn_core.data.pictures import StoredPicture, decode_picture, read_each, required_picture
from nmn_core.data.recipe import Recipe
from nmn_core.data.regions import Regions, RegionSource
from nmn_core.features.extracted_regions import ExtractedRegions, extracted_name, read_extracted, write_extracted
from nmn_schemas import ExtractorSpec, NmnError, RunConfig

REVISION = 1  # Raise it if a change to the core gives an extractor other pixels, or changes what is stored.
CHECKED_SIDE = 64  # A JPEG shows its damage also when it is decoded this small.
FindPicture = Callable[[str], StoredPicture | None]
FindBoxes = Callable[[str, tuple[int, int]], np.ndarray]  # from an image's id and its upright size


class Extractor(ABC):
    batch_size = 1
    picture_side: int | None = None  # More pixels on the shorter side add nothing, so a JPEG may come reduced.
    feature_size: int | None = None  # if it is known without extracting

    def __init__(self, settings: Any, hardware: Hardware) -> None:
        """It should be quick. Load networks when `regions` first needs them."""
        self.settings, self.hardware = settings, hardware

    def fingerprint(self, given_boxes: bool) -> str:
        """Changes when the features would mean something else, as with other weights. A run refuses another."""
        return digest(self.settings, class_stamp(type(self)))[:8]

    @abstractmethod
    def regions(self, picture: Image.Image, boxes: np.ndarray | None = None) -> Regions:
        """The regions of an RGB picture. Where the user supplies `boxes`, in pixels, it describes just those."""

    def batch(self, pictures: list[Image.Image], boxes: list[np.ndarray | None]) -> list[Regions]:
        """The regions of up to `batch_size` pictures."""
        return [self.regions(picture, own) for picture, own in zip(pictures, boxes, strict=True)]


class _Decoded(NamedTuple):
    image: str
    picture: Image.Image  # It may be reduced.
    size: tuple[int, int]
    boxes: np.ndarray | None


class Extraction:
    def __init__(self, name: str, settings: Mapping[str, Any], hardware: Hardware, given_boxes: bool = False) -> None:
        self.spec = registry().get(ExtractorSpec, name)
        self.given_boxes = given_boxes
        self.settings = settings_of(self.spec, RunConfig(settings={self.spec.name: dict(settings)}))
        self.extractor: Extractor = load(self.spec.extractor)(self.settings, hardware)

    @classmethod
    def of(cls, recipe: Recipe, hardware: Hardware) -> Self:
        return cls(recipe.extractor, recorded_extractor_settings(recipe), hardware, recipe.boxes)

    def with_detail_of(self, recipe: Recipe) -> Self:
        """It keeps those of its own `details` that are not the defaults, since someone has asked for them."""
        theirs, chosen = recorded_extractor_settings(recipe), self.settings.model_dump(exclude_defaults=True)
        details = {key: theirs[key] for key in self.spec.details if key in theirs}
        return type(self)(self.spec.name, details | chosen, self.extractor.hardware, self.given_boxes)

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
        return [REVISION, self.recipe, code_stamp(self.spec.extractor), self.extractor.hardware.precision]

    @property
    def folder(self) -> Path:
        return growing("extracted", self.key, Path.mkdir)

    def regions(self, image: str, picture: StoredPicture, boxes: np.ndarray | None = None) -> Regions:
        path = self.folder / extracted_name(picture, boxes)
        if (regions := read_extracted(path)) is None:
            (regions,) = self._extract([self._decode(image, picture, None if boxes is None else lambda *_: boxes)])
            write_extracted(path, image, regions)
        return regions

    def names(
        self, images: list[str], find: FindPicture, picture_key: object = None, boxes: FindBoxes | None = None
    ) -> dict[str, str]:
        """Each image's file in `folder`. All pictures are tried first, so that no bad one stops a long job late."""

        def name(image: str) -> str:
            picture = required_picture(find, image)
            size = picture.size if isinstance(picture, Image.Image) else decode_picture(picture, CHECKED_SIDE, image)[1]
            return extracted_name(picture, boxes(image, size) if boxes else None)

        def named() -> dict[str, str]:
            names, problems = read_each(images, name)
            if problems:
                heading = f"Nothing was extracted. Mend or remove {len(problems):,} of {len(images):,} pictures:"
                raise NmnError(listed(heading, problems))
            return dict(zip(images, names, strict=True))

        if picture_key is None:
            return named()
        path = cached("fingerprints.json", [picture_key, images], lambda path: write_text(path, json.dumps(named())))
        return json.loads(path.read_bytes())

    def index(self, names: dict[str, str]) -> Entry:
        """It exists once all these pictures are extracted."""
        files = list(names.values())
        return Entry("extracted.json", [self.key, files, sizes_and_times(self.folder, files)])

    def source(self, names: dict[str, str], find: FindPicture, boxes: FindBoxes | None = None) -> RegionSource:
        """The regions of these images. Only those that the cache lacks are extracted."""
        folder = self.folder
        paths = {image: folder / name for image, name in names.items()}

        def write(index: Path) -> None:
            stored = (read_extracted(path, features=False) for path in paths.values())
            write_text(index, json.dumps([len(each.boxes) if each else 0 for each in stored]))

        if not self.index(names).exists:
            self._fill(paths, find, boxes)
        return ExtractedRegions(self.recipe.name, paths, self.index(names).get(write))

    def _fill(self, paths: dict[str, Path], find: FindPicture, boxes: FindBoxes | None) -> None:
        """Each process starts on its own batches, and then takes those that no other has finished."""
        images = list({path: image for image, path in paths.items()}.values())
        for image in images:
            if paths[image].exists() and read_extracted(paths[image]) is None:
                paths[image].unlink(missing_ok=True)

        def lacking(chosen: list[str]) -> list[str]:
            return [image for image in chosen if not paths[image].exists()]

        def decode(batch: list[str]) -> list[_Decoded]:
            return [self._decode(image, required_picture(find, image), boxes) for image in lacking(batch)]

        if (count := len(lacking(images))) > 1:
            say(f"Extracting the regions of {count:,} pictures with {self.spec.name}")
        size = self.extractor.batch_size
        batches = [images[first : first + size] for first in range(0, len(images), size)]
        with progress("Extracting", count) as advance:
            for decoded in ahead(decode, self.extractor.hardware.in_turn(batches)):
                if lacking([each.image for each in decoded]):
                    for each, regions in zip(decoded, self._extract(decoded), strict=True):
                        write_extracted(paths[each.image], each.image, regions)
                    advance(len(decoded))

    def _decode(self, image: str, stored: StoredPicture, boxes: FindBoxes | None) -> _Decoded:
        side = None if boxes else self.extractor.picture_side  # A given box may be small, and need every pixel.
        picture, size = (
            (stored, stored.size) if isinstance(stored, Image.Image) else decode_picture(stored, side, image)
        )
        return _Decoded(image, picture, size, boxes(image, size) if boxes else None)

    def _extract(self, batch: list[_Decoded]) -> list[Regions]:
        found = self.extractor.batch([each.picture for each in batch], [each.boxes for each in batch])
        if len(found) != len(batch):
            raise NmnError(f"The extractor {self.spec.name!r} gave regions for {len(found)} of {len(batch)} pictures.")
        for each, regions in zip(batch, found, strict=True):
            if each.picture.size != each.size:
                regions.boxes = regions.boxes * np.tile(np.divide(each.size, each.picture.size), 2).astype(np.float32)
                regions.width, regions.height = each.size
        return found


def recorded_extractor_settings(recipe: Recipe) -> dict[str, Any]:
    """With the values that a setting had before it existed."""
    return registry().get(ExtractorSpec, recipe.extractor).former_defaults | recipe.settings
