"""The image that a question of the user's own is about: one of the data, or a picture."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from nmn_core.data.box_files import BoxFile
from nmn_core.data.data import Data
from nmn_core.data.pictures import StoredPicture, given_picture, image_id, open_picture, pictures_in
from nmn_core.data.regions import OneImage
from nmn_core.features.extraction import Extraction
from nmn_core.network.inputs import ImageSource
from nmn_core.runs.frozen_run import FrozenRun
from nmn_schemas import NmnError


def image_to_ask_about(
    run: FrozenRun, image: Any, data: Callable[[], Data], boxes: Path | None
) -> tuple[str, ImageSource]:
    """A text `image` is a picture file if there is one, or else an id. The data is opened only for an id."""
    is_text = isinstance(image, str | int | Path)
    path = Path(str(image)) if is_text and Path(str(image)).is_file() else None
    if boxes and path is None:
        raise NmnError(
            "--boxes goes with a picture file" + (f", and there is no file {str(image)!r}." if is_text else ".")
        )
    name = image_id(path.name) if path else str(image).strip() if is_text else "picture"
    picture = path if is_text else image if isinstance(image, bytes) else given_picture(image)
    return name, data_image(run, data(), name) if picture is None else _own_picture(run, name, picture, boxes)


def prepared_pictures(run: FrozenRun, folder: Path, boxes: Path | None) -> list[Path]:
    """A folder's pictures. Their regions are extracted together, and a bad picture shows before any is."""
    paths = pictures_in(folder, key=str)
    if "regions" in run.spec.reads and not boxes:
        extraction = _extraction_of(run, given_boxes=False)
        extraction.source(extraction.names(list(paths), paths.get), paths.get)
    return list(paths.values())


def data_image(run: FrozenRun, data: Data, image: str) -> ImageSource:
    has_picture = data.has_picture(image)
    if not data.extracts(data.splits) or has_picture:
        found = run.image_source(data, data.splits, [image])
        if image in found.regions.counts if found.regions else has_picture:
            return found
    known = next(
        (
            each
            for split in [*filter(data.splits.__contains__, data.train_splits), *data.splits]
            for each in data.examples(split)
        ),
        None,
    )
    example = f", whose ids look like {known.image!r}" if known else ""
    raise NmnError(f"{image!r} is neither a picture file nor an image of {data.location}{example}.")


def _own_picture(run: FrozenRun, image: str, stored: StoredPicture, boxes: Path | None) -> ImageSource:
    picture = stored if isinstance(stored, Image.Image) else open_picture(stored)
    if "regions" not in run.spec.reads:
        if boxes:
            raise NmnError(f"The model {run.spec.name!r} of {run.path} reads no regions. Leave out --boxes.")
        return ImageSource(None, lambda _: picture)
    extraction = _extraction_of(run, boxes is not None)
    given = BoxFile(boxes).boxes(stored, picture.size) if boxes and isinstance(stored, Path) else None
    source = OneImage(image, extraction.recipe.name, extraction.regions(image, stored, given))
    run.check_regions(source, [image])
    return ImageSource(source, lambda _: picture)


def _extraction_of(run: FrozenRun, given_boxes: bool) -> Extraction:
    """The very extractor that made the run's training regions, or a refusal."""
    name, extraction = run.record.extractor or "", run.extraction
    if extraction is None:
        raise NmnError(
            f"{run.path} cannot take a picture file. It was trained on regions from {name!r}, which "
            "`nmn features extract` does not make, and another extractor's features would give wrong answers with no "
            "sign of it. Give the id of an image in its data, or train on regions from `nmn features extract`."
        )
    if given_boxes and not extraction.given_boxes:
        raise NmnError(f"{run.path} was trained on the boxes that {extraction.spec.name} finds. Leave out --boxes.")
    if extraction.given_boxes and not given_boxes:
        raise NmnError(f"{run.path} was trained on boxes from a file, so it needs this picture's too. Give --boxes.")
    if not run.takes_regions_of(extraction.recipe.name):
        raise NmnError(
            f"The extractor {extraction.spec.name!r} has changed since it made the regions that {run.path} was trained "
            "on. Put its earlier weights or code back, raise its `revision` for a fix, or extract and train again."
        )
    return extraction
