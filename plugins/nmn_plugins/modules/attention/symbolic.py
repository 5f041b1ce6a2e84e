from nmn_schemas import Objects, Scene, SceneObject

MIDDLE = 1 / 6  # how far from the image's centre the middle reaches


def is_at(each: SceneObject, position: str) -> bool | None:
    x, y = each.centre
    middle = abs(y - 0.5) < MIDDLE or abs(x - 0.5) < MIDDLE
    return {
        "left": x < 0.5,
        "right": x >= 0.5,
        "top": y < 0.5,
        "bottom": y >= 0.5,
        "middle": middle,
        "center": middle,
    }.get(position)


def select(scene: Scene, name: str) -> Objects:
    return frozenset([each for each in scene.objects if name in each.kinds])


def scene(scene: Scene) -> Objects:
    return frozenset([scene.whole])


def filter_attr(scene: Scene, objects: Objects, attribute: str) -> Objects:
    return frozenset([each for each in objects if attribute in each.attributes])


def filter_not(scene: Scene, objects: Objects, attribute: str) -> Objects:
    return frozenset([each for each in objects if attribute not in each.attributes])


def filter_pos(scene: Scene, objects: Objects, position: str) -> Objects | None:
    if is_at(scene.whole, position) is None:
        return None
    return frozenset([each for each in objects if is_at(each, position)])


def relate_sub(scene: Scene, objects: Objects, relation: str) -> Objects:
    return frozenset([each for each in scene.objects if not objects.isdisjoint(each.relations.get(relation, ()))])


def relate_obj(scene: Scene, objects: Objects, relation: str) -> Objects:
    return frozenset().union(*[each.relations.get(relation, ()) for each in objects])


def relate_attr(scene: Scene, objects: Objects, attribute_type: str) -> Objects | None:
    values = {value for each in objects for value in each.values(attribute_type)}
    if objects and not values:
        return None
    return frozenset([each for each in scene.objects if not values.isdisjoint(each.values(attribute_type))]) - objects


def fusion(scene: Scene, first: Objects, second: Objects) -> Objects:
    return first & second


def union(scene: Scene, first: Objects, second: Objects) -> Objects:
    return first | second
