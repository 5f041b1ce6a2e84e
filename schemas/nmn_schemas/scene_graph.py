"""A scene graph as it is stored."""

from collections import Counter
from typing import Annotated, Self

from pydantic import BaseModel, Discriminator, FiniteFloat, PositiveFloat, Tag, model_validator

from nmn_schemas.words import Id, RecordId, Word

Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
# A list of words, or words by their type, such as {"color": "red"}.
Attributes = Annotated[
    Annotated[list[Word], Tag("list")] | Annotated[dict[Word, Word], Tag("dict")],
    Discriminator(lambda given: "dict" if isinstance(given, dict) else "list"),
]


class GraphObject(BaseModel):
    id: RecordId
    name: Word
    box: Box  # pixels: left, top, right, bottom
    attributes: Attributes = []
    categories: list[Word] = []
    relations: dict[Word, list[Id]] = {}  # this object is the subject: {"on": ["table-1"]}


class SceneGraph(BaseModel):
    image: RecordId
    width: PositiveFloat
    height: PositiveFloat
    objects: list[GraphObject]
    attributes: Attributes = []  # of the image as a whole, such as its weather

    @model_validator(mode="after")
    def _check_objects(self) -> Self:
        ids = Counter(each.id for each in self.objects)
        edges = [edge for each in self.objects for edge in each.box]
        if max(edges, default=0) <= 1 < min(self.width, self.height) / 2 and any(edge % 1 for edge in edges):
            raise ValueError("its boxes look like fractions of the image, and must be pixels")
        for each in self.objects:
            if ids[each.id] > 1:
                raise ValueError(f"two objects have the id {each.id!r}")
            if each.box[2] < each.box[0] or each.box[3] < each.box[1]:
                raise ValueError(f"the box of object {each.id!r} must be left, top, right, bottom, not {each.box}")
            left, top, right, bottom = each.box
            if not (0 <= left + right <= 2 * self.width and 0 <= top + bottom <= 2 * self.height):
                raise ValueError(
                    f"the box {each.box} of object {each.id!r} is outside the {self.width:g} x {self.height:g} image"
                )
            for relation, others in each.relations.items():
                if missing := [other for other in others if other not in ids]:
                    raise ValueError(f"object {each.id!r} is {relation} {missing[0]!r}, which is not in the scene")
        return self
