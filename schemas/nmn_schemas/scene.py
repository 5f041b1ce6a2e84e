"""A scene as symbolic bodies see it."""

from dataclasses import dataclass, field

from pydantic import BaseModel

from nmn_schemas.scene_graph import Attributes, SceneGraph

# The relations that geometry shows, each with the axis and the direction in which its subject lies.
DIRECTIONS = {"to the left of": (0, -1), "to the right of": (0, 1), "above": (1, -1), "below": (1, 1)}


class Ontology(BaseModel):
    """What the training data says about words."""

    categories: dict[str, list[str]] = {}  # chair -> furniture
    attribute_types: dict[str, list[str]] = {}  # red -> color, the commonest type first


@dataclass(slots=True, eq=False)
class SceneObject:
    index: int
    id: str
    name: str
    box: tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the image
    kinds: frozenset[str]  # its name and categories
    attributes: dict[str, tuple[str, ...]]  # each attribute with its types; none where they are unknown
    relations: dict[str, "Objects"] = field(default_factory=dict, repr=False)  # this object is the subject

    def __hash__(self) -> int:
        # Sets of objects then iterate in the same order in every process.
        return self.index

    @property
    def area(self) -> float:
        return (self.box[2] - self.box[0]) * (self.box[3] - self.box[1])

    @property
    def centre(self) -> tuple[float, float]:
        return (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2

    def values(self, attribute_type: str) -> list[str]:
        """Its attributes of this type, or else those of no known type. The types "name" and "type" give its name."""
        typed = [word for word, types in self.attributes.items() if attribute_type in types]
        if not typed and attribute_type in ("name", "type"):
            return [self.name]
        return typed or [word for word, types in self.attributes.items() if not types]


Objects = frozenset[SceneObject]


class Scene:
    """The objects of one image. `whole` stands for the image itself, and is not among them."""

    def __init__(self, graph: SceneGraph, ontology: Ontology | None = None) -> None:
        self.ontology = ontology or Ontology()
        self.image = graph.image
        self.size = (graph.width, graph.height)  # in pixels
        scale = self.size * 2
        self.objects: list[SceneObject] = []
        for index, each in enumerate(graph.objects):
            left, top, right, bottom = (min(max(x / size, 0.0), 1.0) for x, size in zip(each.box, scale, strict=True))
            kinds = frozenset([each.name, *each.categories, *self.ontology.categories.get(each.name, ())])
            self.objects.append(
                SceneObject(index, each.id, each.name, (left, top, right, bottom), kinds, self._typed(each.attributes))
            )
        self.by_id = {each.id: each for each in self.objects}
        for stored, subject in zip(graph.objects, self.objects, strict=True):
            subject.relations = {
                name: frozenset(map(self.by_id.__getitem__, ids)) for name, ids in stored.relations.items()
            }
        self.whole = SceneObject(len(self.objects), "", "", (0, 0, 1, 1), frozenset(), self._typed(graph.attributes))

    def _typed(self, attributes: Attributes) -> dict[str, tuple[str, ...]]:
        if isinstance(attributes, dict):
            return {word: (attribute_type,) for attribute_type, word in attributes.items()}
        known = self.ontology.attribute_types
        # An unknown phrase takes the type of its last word, as "dark brown" does from "brown".
        return {word: tuple(known.get(word) or known.get(word.rpartition(" ")[2], ())) for word in attributes}
