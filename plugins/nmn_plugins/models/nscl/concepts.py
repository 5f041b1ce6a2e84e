"""The concepts that a model has learned: listed for an image, and scored against scene graphs."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmn_core import Batch, Data, Run
from nmn_core.kit import overlaps
from nmn_schemas import NmnError, Scene

MATCH = 0.5  # the overlap from which a box shows an object


class Concepts(NamedTuple):
    """Probabilities, for a batch."""

    objects: Tensor  # (questions, regions): the region shows an object of its own
    attributes: dict[str, dict[str, Tensor]]  # type -> value -> (questions, regions)
    relation: Callable[[str], Tensor | None]  # (questions, subjects, objects), or None for an unknown word


class ListsConcepts(ABC):
    """A model that inherits this works with `nmn concepts`."""

    @abstractmethod
    def concepts(self, batch: Batch) -> Concepts:
        """The batch holds regions, and no program."""


@torch.no_grad()
def list_concepts(run: Run, data: Data, image: str, split: str | None = None) -> list[dict[str, Any]]:
    """Per region of the image: its box in pixels, how likely it is an object, and each type's likeliest value."""
    splits = data.splits_behind(split) if split else [_split_of(data, image)]
    _, _, found = next(_perceive(run, data, splits, [image]))
    source = run.image_source(data, splits, [image]).regions
    assert source
    listed = []
    for region, box in enumerate(source.read([image], features=False)[0].boxes.tolist()):
        best = {name: _likeliest(values, 0, region) for name, values in found.attributes.items()}
        concepts = {name: {"value": word, "probability": share} for name, (word, share) in best.items()}
        listed.append({"region": region, "box": box, "object": float(found.objects[0, region]), "concepts": concepts})
    return listed


@torch.no_grad()
def concept_accuracy(run: Run, data: Data, split: str | None = None) -> dict[str, Any]:
    """Each true object is judged by its best box, and each relation on every ordered pair of such objects."""
    split = data.scored_split(split)
    splits = data.splits_behind(split)
    scenes = data.scenes(*splits)
    images = [image for image in (scenes if split in data.splits else run.images.heldout) if image in scenes]
    if not images:
        raise NmnError(
            f"{data.location} has no scene graphs in {split} to check concepts against. Name an image to list its own."
        )
    ontology = data.ontology()
    tally = Counter[str]()
    relations = sorted({name for image in images for each in scenes[image].objects for name in each.relations})
    marks: dict[str, dict[str, list[bool]]] = {"attributes": defaultdict(list), "relations": defaultdict(list)}
    for block, boxes, found in _perceive(run, data, splits, images):
        held = {name: pair.cpu().numpy() > 0.5 for name in relations if (pair := found.relation(name)) is not None}
        for row, image in enumerate(block):
            objects = Scene(scenes[image], ontology).objects
            iou = overlaps(np.array([each.box for each in objects]).reshape(-1, 4), boxes[row])
            matched = {each: int(iou[each.index].argmax()) for each in objects if iou[each.index].max() > MATCH}
            tally.update(objects=len(objects), matched=len(matched))
            for each, region in matched.items():
                for name, values in found.attributes.items():
                    if true := [word for word in each.values(name) if name == "name" or each.attributes.get(word)]:
                        marks["attributes"][name].append(_likeliest(values, row, region)[0] in true)
                for name, pairs in held.items():
                    marks["relations"][name] += [
                        pairs[row, region, there] == (other in each.relations.get(name, ()))
                        for other, there in matched.items()
                        if other is not each
                    ]
    rates = {
        kind: {name: float(np.mean(each)) for name, each in sorted(named.items()) if each}
        for kind, named in marks.items()
    }
    seen = len(set(images) & set(run.images.trained))
    return {"split": split, "images": len(images), "trained_images": seen, **tally, **rates}


def _split_of(data: Data, image: str) -> str:
    for images in (data.scenes, lambda split: data.questions(split).images):
        for split in data.splits:
            if image in images(split):
                return split
    raise NmnError(
        f"{data.location} has no image {image!r}. Give an image's id, which is its file's name less the suffix."
    )


def _likeliest(values: dict[str, Tensor], row: int, region: int) -> tuple[str, float]:
    return max(((word, float(shares[row, region])) for word, shares in values.items()), key=lambda pair: pair[1])


def _perceive(
    run: Run, data: Data, splits: list[str], images: list[str]
) -> Iterator[tuple[list[str], np.ndarray, Concepts]]:
    """Blocks of images, with their boxes as fractions and their concepts."""
    model = run.model.eval()
    if not isinstance(model, ListsConcepts):
        raise NmnError(
            f"The model {run.config.model!r} of {run.path} has no concepts to list. `nmn explain` shows its steps."
        )
    for block, batch in run.image_batches(images, data, splits):
        assert batch.regions
        with run.hardware.autocast():
            found = model.concepts(batch)
        yield block, batch.regions.boxes.cpu().numpy(), found
