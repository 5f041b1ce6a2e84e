"""Boxes that the user supplies: JSON Lines, or the COCO file that labelling tools export."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from nmn_core.base.files import Record, json_items, text_lines
from nmn_core.data.pictures import image_id
from nmn_core.data.regions import Regions
from nmn_schemas import NmnError, cause_of
from nmn_schemas.scene_graph import Box
from nmn_schemas.words import RecordId

CocoId = Annotated[int | str, Field(union_mode="left_to_right")]  # 7, 7.0 and "7" are one id.
LINE = '{"image": "kitchen", "boxes": [[left, top, right, bottom], ...]}'


class ImageBoxes(BaseModel):
    image: RecordId
    boxes: list[Box]  # left, top, right, bottom, in pixels of the upright picture
    width: float | None = None
    height: float | None = None


class _CocoImage(BaseModel):
    id: CocoId
    file_name: str
    width: float | None = None
    height: float | None = None


class _CocoAnnotation(BaseModel):
    image_id: CocoId
    bbox: Box  # left, top, width, height


class BoxFile:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise NmnError(f"{path} is not a file. Give --boxes a COCO .json file, or a .jsonl file of {LINE}.")
        self.path = path
        self.images: dict[str, ImageBoxes] = {}
        for each in _read_coco(path) if path.suffix.lower() == ".json" else _read_lines(path):
            if self.images.setdefault(image_id(each.image), each) is not each:
                raise NmnError(f"{path} lists the image {each.image!r} twice. Put all its boxes in one record.")

    def boxes(self, picture: Path, size: tuple[int, int]) -> np.ndarray:
        """The boxes of one picture, checked against its upright `size`."""
        given = self.images.get(image_id(picture.name))
        if given is None or not given.boxes:
            raise NmnError(f"{self.path} has no boxes for {picture.name}. Add some, or leave the picture out.")
        boxes = np.array(given.boxes, np.float32)
        problem = Regions(*size, boxes, np.empty((len(boxes), 0))).problem()
        if (given.width or size[0], given.height or size[1]) != size:
            problem = f"its boxes are for a {given.width or size[0]:g} x {given.height or size[1]:g} picture"
        elif boxes.max() <= 1:
            problem = "its boxes are fractions"
        if problem:
            raise NmnError(
                f"{self.path}, image {given.image!r}: {problem}. Give pixels of {picture.name} as a viewer shows it, "
                f"{size[0]} x {size[1]}."
            )
        return boxes


def _read_lines(path: Path) -> list[ImageBoxes]:
    records = []
    for number, line in text_lines(path):
        try:
            records.append(ImageBoxes.model_validate_json(line))
        except ValidationError as error:
            raise NmnError(f"{path}, line {number}: {cause_of(error)}. Write each line as {LINE}.") from error
    return records


def _coco_records(path: Path, key: str, kind: type[Record]) -> Iterator[Record]:
    for number, record in enumerate(json_items(path, f"{key}.item"), 1):
        try:
            yield kind.model_validate(record)
        except ValidationError as error:
            raise NmnError(
                f"{path}, record {number} of `{key}`: {cause_of(error)}. Export it as COCO again."
            ) from error


def _read_coco(path: Path) -> list[ImageBoxes]:
    images = list(_coco_records(path, "images", _CocoImage))
    boxes: dict[int | str, list[Box]] = {each.id: [] for each in images}
    for annotation in _coco_records(path, "annotations", _CocoAnnotation):
        left, top, width, height = annotation.bbox
        boxes.get(annotation.image_id, []).append((left, top, left + width, top + height))
    if not images:
        raise NmnError(f"{path} is not a COCO file: it lists no `images`. For lines of {LINE}, name the file .jsonl.")
    if len(boxes) < len(images):
        raise NmnError(f"{path} gives two images the same `id`. Export it again.")
    return [
        ImageBoxes(image=each.file_name, boxes=boxes[each.id], width=each.width, height=each.height) for each in images
    ]
