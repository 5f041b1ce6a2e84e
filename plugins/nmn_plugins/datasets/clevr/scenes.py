"""CLEVR's scenes as scene graphs, with boxes from their geometry."""

import re
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from nmn_plugins.datasets.clevr.programs import ATTRIBUTE_TYPES, RELATIONS
from nmn_schemas import NmnError, SceneGraph, normal_id, normal_word

FOCAL_LENGTH = 35 / 32  # of CLEVR's camera, in picture widths
REACH = 1.3  # how far a box reaches from its object's centre, in radii: enough for a cube seen from above
BOXES = f"squares of {REACH} radii from scene geometry"
_IMAGE_NAME = re.compile(rb'"image_filename"\s*:\s*"\s*([^"]*?)(?:\.\w+)?\s*"')


def image_id(record: dict[str, Any]) -> str:
    """Indices can be sparse, so the file's name is what joins questions, scenes and pictures."""
    name = normal_id(record["image_filename"])
    return name.removesuffix(PurePosixPath(name).suffix)


def images_named_in(path: Path) -> frozenset[bytes]:
    """Searches a file of questions or scenes, which is many times faster than parsing it."""
    return _images_named_in(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=32)
def _images_named_in(path: Path, changed: int) -> frozenset[bytes]:
    return frozenset(_IMAGE_NAME.findall(path.read_bytes()))


def scene_graph(record: dict[str, Any], width: int, height: int) -> SceneGraph:
    objects: list[dict[str, Any]] = [
        {
            "id": index,
            "name": each["shape"],
            "box": _box(each, width, height),
            "attributes": {name: each[name] for name in ATTRIBUTE_TYPES},
            "relations": {},
        }
        for index, each in enumerate(record["objects"])
    ]
    for direction, lists in record["relationships"].items():
        relation = RELATIONS.get(normal_word(direction), direction)
        for anchor, subjects in enumerate(lists):
            for subject in map(int, subjects):
                if not 0 <= subject < len(objects):
                    raise NmnError(f"`relationships` names object {subject}, and the scene has {len(objects)}")
                objects[subject]["relations"].setdefault(relation, []).append(anchor)
    return SceneGraph.model_validate({"image": image_id(record), "width": width, "height": height, "objects": objects})


def _box(each: dict[str, Any], width: int, height: int) -> tuple[float, float, float, float]:
    """A square, so that it says nothing of the shape. An object rests on the ground, so its height is its radius."""
    x, y, depth = map(float, each["pixel_coords"])
    if depth <= 0:
        raise NmnError(f"the depth in `pixel_coords` must be positive, not {depth}")
    reach = REACH * float(each["3d_coords"][2]) * FOCAL_LENGTH * width / depth
    left, right = (min(max(edge, 0), width) for edge in (x - reach, x + reach))
    top, bottom = (min(max(edge, 0), height) for edge in (y - reach, y + reach))
    if left >= right or top >= bottom:
        raise NmnError(
            f"the object at {x:g}, {y:g} is outside a picture of clevr.width {width} and clevr.height {height}"
        )
    return left, top, right, bottom
