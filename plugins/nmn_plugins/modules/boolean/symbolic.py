from nmn_plugins.modules.attention.symbolic import filter_attr, filter_pos, relate_obj, relate_sub
from nmn_schemas import Objects, Scene


def exist(scene: Scene, objects: Objects) -> bool:
    return bool(objects)


def verify_attr(scene: Scene, objects: Objects, attribute: str) -> bool | None:
    if scene.whole in objects and attribute not in scene.whole.attributes:
        # GQA's graphs leave most of an image's attributes out, and list its place among the objects.
        if any(
            each.name == attribute or attribute in each.attributes and "weather" in each.attributes[attribute]
            for each in scene.objects
        ):
            return True
        return False if scene.whole.attributes else None
    return bool(filter_attr(scene, objects, attribute))


def verify_pos(scene: Scene, objects: Objects, position: str) -> bool | None:
    there = filter_pos(scene, objects, position)
    return None if there is None else bool(there)


def verify_rel_sub(scene: Scene, anchor: Objects, subjects: Objects, relation: str) -> bool:
    return bool(subjects & relate_sub(scene, anchor, relation))


def verify_rel_obj(scene: Scene, anchor: Objects, objects: Objects, relation: str) -> bool:
    return bool(objects & relate_obj(scene, anchor, relation))


def same(scene: Scene, first: Objects, second: Objects, attribute_type: str) -> bool | None:
    return _agree([{value for each in objects for value in each.values(attribute_type)} for objects in (first, second)])


def different(scene: Scene, first: Objects, second: Objects, attribute_type: str) -> bool | None:
    return _negated(same(scene, first, second, attribute_type))


def same_all(scene: Scene, objects: Objects, attribute_type: str) -> bool | None:
    return _agree([set(each.values(attribute_type)) for each in objects])


def different_all(scene: Scene, objects: Objects, attribute_type: str) -> bool | None:
    return _negated(same_all(scene, objects, attribute_type))


def and_(scene: Scene | None, first: bool, second: bool) -> bool:
    return first and second


def or_(scene: Scene | None, first: bool, second: bool) -> bool:
    return first or second


def _agree(values: list[set[str]]) -> bool | None:
    return bool(set.intersection(*values)) if len(values) > 1 and all(values) else None


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth
