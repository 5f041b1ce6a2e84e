import re
from collections.abc import Callable, Iterable

from nmn_plugins.modules.boolean.symbolic import verify_attr, verify_pos, verify_rel_obj, verify_rel_sub
from nmn_schemas import Objects, Scene, SceneObject

CLEAR_MARGIN = 1.25  # a comparison of boxes nearer than this is too close to call
PLACES = ("place", "room")
_MEASURES: dict[str, Callable[[SceneObject], float]] = {
    "larger": lambda each: each.area,
    "bigger": lambda each: each.area,
    "smaller": lambda each: 1 / (each.area + 1e-9),
    "taller": lambda each: each.box[3] - each.box[1],
    "shorter": lambda each: 1 / (each.box[3] - each.box[1] + 1e-9),
    "longer": lambda each: max(each.box[2] - each.box[0], each.box[3] - each.box[1]),
    "higher": lambda each: 1 - each.centre[1],
    "lower": lambda each: each.centre[1],
}


def relation_answer(relation: str) -> str:
    """GQA answers "to the left of" with "left", and "in front of" with "front"."""
    return re.sub(r"^(?:to the|in) (\w+) of$", r"\1", relation)


def _only(candidates: Iterable[str]) -> str | None:
    distinct = set(candidates)
    return distinct.pop() if len(distinct) == 1 else None


def choose_name(scene: Scene, objects: Objects, *names: str) -> str | None:
    exact = _only(each.name for each in objects if each.name in names)
    return exact or _only(name for name in names if any(name in each.kinds for each in objects))


def choose_attr(scene: Scene, objects: Objects, *attributes: str) -> str | None:
    return _only(attribute for attribute in attributes if verify_attr(scene, objects, attribute))


def choose_pos(scene: Scene, objects: Objects, *positions: str) -> str | None:
    return _only(position for position in positions if verify_pos(scene, objects, position))


def choose_rel(scene: Scene, subjects: Objects, objects: Objects, *relations: str) -> str | None:
    held = [relation for relation in relations if verify_rel_obj(scene, subjects, objects, relation)]
    if not held:
        # Graphs often list a relation from one side only. If B is behind A, then A is the other option.
        converse = _only(relation for relation in relations if verify_rel_sub(scene, subjects, objects, relation))
        opposites = {relation_answer(relation) for relation in relations} == {"front", "behind"}
        held = [relation for relation in relations if converse and opposites and relation != converse]
    return _only(map(relation_answer, held))


def compare(
    scene: Scene, first: Objects, second: Objects, comparative: str, first_name: str, second_name: str
) -> str | None:
    measure = _MEASURES.get(comparative)
    if measure is None or not first or not second:
        return None
    one, other = (max(map(measure, objects)) for objects in (first, second))
    return first_name if one > CLEAR_MARGIN * other else second_name if other > CLEAR_MARGIN * one else None


def common(scene: Scene, first: Objects, second: Objects) -> str | None:
    shared = (
        types for one in first for word, types in one.attributes.items() for other in second if word in other.attributes
    )
    return _only(types[0] for types in shared if types)


def query_name(scene: Scene, objects: Objects) -> str | None:
    return _only(each.name for each in objects) or None


def query_attr(scene: Scene, objects: Objects, attribute_type: str) -> str | None:
    if scene.whole in objects and attribute_type in PLACES and not scene.whole.values(attribute_type):
        # GQA lists an image's place among its objects, with a box that fills the picture.
        return max(scene.objects, key=lambda each: each.area).name if scene.objects else None
    return _only(values[0] for each in objects if (values := each.values(attribute_type)))


def query_pos(scene: Scene, objects: Objects, axis: str) -> str | None:
    return choose_pos(scene, objects, *{"horizontal": ("left", "right"), "vertical": ("top", "bottom")}.get(axis, ()))


def count(scene: Scene, objects: Objects) -> str:
    return str(len(objects))


def answer_logic(scene: Scene | None, truth: bool) -> str:
    return "yes" if truth else "no"
