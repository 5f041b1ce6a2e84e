from nmn_plugins.modules.reasoning.symbolic import equal, less_than, more_than
from nmn_schemas import Objects, Scene


def all_objects(scene: Scene) -> Objects:
    return frozenset(scene.objects)


def count_equal(scene: Scene, first: Objects, second: Objects) -> bool:
    return equal(scene, len(first), len(second))


def count_less(scene: Scene, first: Objects, second: Objects) -> bool:
    return less_than(scene, len(first), len(second))


def count_more(scene: Scene, first: Objects, second: Objects) -> bool:
    return more_than(scene, len(first), len(second))
