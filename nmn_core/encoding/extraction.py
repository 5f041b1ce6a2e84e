"""Region features of the user's own pictures, and the name by which a run finds their extractor again."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from nmn_core.cache import digest
from nmn_core.console import say, track
from nmn_core.datasets.pictures import PICTURE_SUFFIXES, open_picture
from nmn_core.datasets.region_files import RegionFiles
from nmn_core.datasets.regions import Regions, RegionSource
from nmn_core.encoding.backbone import DEFAULT_BACKBONE, Backbone
from nmn_core.encoding.box_files import BoxFile, image_id
from nmn_core.encoding.detector import LONG_SIDE, SHORT_SIDE, Detector
from nmn_core.encoding.region_parts import write_regions_in_parts
from nmn_core.files import atomic, stamp
from nmn_core.hardware import Hardware
from nmn_core.run import Run
from nmn_schemas import NmnError
from nmn_schemas.errors import explain
from nmn_schemas.limits import MAX_REGIONS

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_REGIONS = 36
PREFIX = "nmn-extract "
PROBLEMS_SHOWN = 10


class Recipe(BaseModel):
    """As JSON, it is the extractor's name. Its models are loaded from safetensors alone, and bring no code."""

    format: Literal[1] = 1
    detector: str | None = None  # None: the user supplies the boxes
    regions: int | None = Field(None, ge=1, le=MAX_REGIONS)
    backbone: str
    fingerprint: str = ""  # of the weights and the picture sizes


class Extractor:
    def __init__(self, recipe: Recipe, hardware: Hardware, boxes: BoxFile | None) -> None:
        self.boxes, self.most = boxes, recipe.regions or DEFAULT_REGIONS
        self.detector = Detector(recipe.detector, hardware) if recipe.detector else None
        self.backbone = Backbone(recipe.backbone, hardware)
        detection = self.detector and [self.detector.fingerprint, SHORT_SIDE, LONG_SIDE]
        self.recipe = recipe.model_copy(update={"fingerprint": digest(self.backbone.extractor, detection)[:8]})
        self.name = PREFIX + self.recipe.model_dump_json(exclude_none=True)

    def regions(self, path: Path, picture: Image.Image) -> Regions:
        """The backbone describes how a box looks. A detector adds its own vector, which says what the box is."""
        if self.detector is None:
            assert self.boxes
            return self.backbone.regions(picture, self.boxes.boxes(path, picture.size))
        found = self.detector.detect(picture, self.most)
        regions = self.backbone.regions(picture, found.boxes)
        regions.features = np.hstack([regions.features, found.states])
        regions.labels = [(name, "") for name in found.names]
        return regions


class OneImage(RegionSource):
    """The regions of a picture that is being asked about."""

    def __init__(self, path: Path, extractor: str, regions: Regions) -> None:
        self.extractor, self.files, self.regions = extractor, [path], regions
        self.counts = {image_id(path.name): len(regions.boxes)}

    def load(self, images: list[str], features: bool) -> list[Regions]:
        return [self.regions] * len(images)


def extractor_of(run: Run, boxes: Path | None) -> Extractor:
    """The very extractor that made the run's training regions, or a refusal."""
    name = run.record.extractor or ""
    if not name.startswith(PREFIX):
        raise NmnError(
            f"{run.path} cannot take a picture file. It was trained on regions from {name!r}, which "
            "`nmn features extract` does not make, and another extractor's features would give wrong answers with no "
            "sign of it. Give the id of an image in its data, or train on regions from `nmn features extract`."
        )
    try:
        recipe = Recipe.model_validate_json(name.removeprefix(PREFIX))
    except ValidationError as error:
        raise NmnError(
            f"{run.path} names an extractor that is unknown here ({explain(error)}). Upgrade nmn."
        ) from error
    if recipe.detector and boxes:
        raise NmnError(f"{run.path} was trained on the boxes that {recipe.detector} finds. Leave out --boxes.")
    if not recipe.detector and not boxes:
        raise NmnError(f"{run.path} was trained on boxes from a file, so it needs this picture's too. Give --boxes.")
    extractor = Extractor(recipe, run.hardware, BoxFile(boxes) if boxes else None)
    if extractor.name != name and not run.any_regions:
        raise NmnError(
            f"{' or '.join(filter(None, [recipe.detector, recipe.backbone]))} has changed since it made the regions "
            f"that {run.path} was trained on. Put the earlier weights back, or extract and train again."
        )
    return extractor


def extract_features(
    folder: str | Path,
    out: str | Path,
    boxes: str | Path | None = None,
    detector: str | None = None,
    backbone: str | None = None,
    regions: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the region file `out` for the pictures in `folder`, and returns the report of `--json`.

    The arguments are the options of `nmn features extract`, with `regions` for --max-regions.
    """
    out = Path(out)
    if out.suffix != ".h5" or out.is_dir():
        raise NmnError(f"Cannot write to {out}. Give --out a file that ends in .h5, such as regions.h5.")
    if out.exists() and not overwrite:
        raise NmnError(f"{out} exists. Choose another --out, or add --overwrite.")
    if boxes and (detector or regions):
        raise NmnError("--boxes takes the detector's place. Leave out --detector and --max-regions.")
    pictures, given = _pictures(Path(folder)), BoxFile(Path(boxes)) if boxes else None
    _check_all(list(pictures.values()), given)
    recipe = Recipe(backbone=_located(backbone or DEFAULT_BACKBONE))
    if not given:
        recipe.detector, recipe.regions = _located(detector or DEFAULT_DETECTOR), regions or DEFAULT_REGIONS
    extractor = Extractor(recipe, Hardware(device), given)

    def extract(path: Path) -> tuple[str, Regions]:
        return image_id(path.name), extractor.regions(path, open_picture(path))

    key = stamp([*pictures.values(), *([Path(boxes)] if boxes else [])])
    with atomic(out) as scratch:
        listed = track(pictures.values(), "Extracting", len(pictures))
        write_regions_in_parts(scratch, extractor.name, key, listed, extract)
    counts = RegionFiles([out]).counts
    return {"images": len(counts), "regions": sum(counts.values()), "extractor": extractor.name, "out": str(out)}


def _located(name: str) -> str:
    """A folder is recorded by its whole path, so that `nmn ask` finds it from anywhere."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name


def _pictures(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise NmnError(f"{folder} is not a folder. Give the folder that holds the pictures.")
    pictures: dict[str, Path] = {}
    others = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() or path.suffix.lower() not in PICTURE_SUFFIXES:
            others.append(path.name)
        elif (first := pictures.setdefault(image := image_id(path.name), path)) != path:
            raise NmnError(f"{first} and {path.name} would both have the id {image!r}. Rename one.")
    if not pictures:
        raise NmnError(f"{folder} has no pictures ({', '.join(PICTURE_SUFFIXES)}). Folders in it are not searched.")
    if others:
        say(f"Leaving out {len(others):,} folder(s) or file(s) of other kinds, such as {others[0]}")
    return pictures


def _check_all(pictures: list[Path], boxes: BoxFile | None) -> None:
    """Reading takes a hundredth of the time of extracting, so no bad file is left to stop a long job near its end."""
    problems = []
    for path in track(pictures, "Checking", len(pictures)):
        try:
            size = open_picture(path).size
            if boxes:
                boxes.boxes(path, size)
        except NmnError as error:
            problems.append(str(error))
    if problems:
        listed = "".join(f"\n  {each}" for each in problems[:PROBLEMS_SHOWN]) + "\n  ..." * (
            len(problems) > PROBLEMS_SHOWN
        )
        raise NmnError(
            f"Nothing was extracted. Mend or remove {len(problems):,} of {len(pictures):,} pictures:{listed}"
        )
