"""A scene from the detector's own labels, for training images that have no scene graph."""

import numpy as np

from nmn_core.data.regions import Regions, overlaps
from nmn_schemas import DIRECTIONS, GraphObject, SceneGraph

SAME_OBJECT = 0.5


def detected_graph(image: str, regions: Regions) -> SceneGraph | None:
    """One object per labelled box, less duplicates, with the relations that geometry shows."""
    if regions.labels is None:
        return None
    labels, boxes = regions.labels, regions.boxes
    duplicates = overlaps(boxes, boxes) > SAME_OBJECT
    kept: list[int] = []
    for index, (name, _) in enumerate(labels):
        if name and not any(duplicates[index, other] and labels[other][0] == name for other in kept):
            kept.append(index)
    boxes = boxes[kept]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    related = {
        name: centres[:, None, axis] < boxes[:, axis] if sign < 0 else centres[:, None, axis] > boxes[:, axis + 2]
        for name, (axis, sign) in DIRECTIONS.items()
    }
    objects = [
        GraphObject.model_construct(
            id=str(place),
            name=labels[index][0],
            box=tuple(boxes[place].tolist()),
            attributes=[labels[index][1]] if labels[index][1] else [],
            categories=[],
            relations={name: list(map(str, np.flatnonzero(pairs[place]))) for name, pairs in related.items()},
        )
        for place, index in enumerate(kept)
    ]
    return SceneGraph.model_construct(
        image=image, width=regions.width, height=regions.height, objects=objects, attributes=[]
    )
