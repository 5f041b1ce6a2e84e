"""The true values. A ranking that is too close to call is unknown."""

from collections.abc import Callable
from math import log
from statistics import fmean

from nmn_plugins.modules.reasoning import measures
from nmn_plugins.modules.reasoning.measures import COMPARATIVES, INSIDE, STRAIGHT, SUPERLATIVES, holds
from nmn_schemas import Objects, Scene, SceneObject

CLEAR_LEAD = log(1.25)
DOUBTFUL_BEND = 0.1  # on either side of STRAIGHT
Options = tuple[tuple[str, bool], ...]  # each with whether it holds


def number(scene: Scene, value: float) -> float:
    return value


def quantity(scene: Scene, objects: Objects) -> int:
    return len(objects)


def more_than(scene: Scene, first: float, second: float) -> bool:
    return holds(measures.more, first, second)


def less_than(scene: Scene, first: float, second: float) -> bool:
    return holds(measures.less, first, second)


def at_least(scene: Scene, first: float, second: float) -> bool:
    return holds(measures.no_less, first, second)


def at_most(scene: Scene, first: float, second: float) -> bool:
    return holds(measures.no_more, first, second)


def equal(scene: Scene, first: float, second: float) -> bool:
    return holds(measures.as_many, first, second)


def not_(scene: Scene | None, truth: bool) -> bool:
    return not truth


def all_(scene: Scene, objects: Objects, others: Objects) -> bool:
    return bool(objects) and objects <= others


def except_(scene: Scene, objects: Objects, others: Objects) -> Objects:
    return objects - others


def exceeds(scene: Scene, first: Objects, second: Objects, comparative: str) -> bool | None:
    if not first or not second or comparative not in COMPARATIVES:
        return None
    degree = _degree(COMPARATIVES.index(comparative))
    leads = [degree(one) - degree(other) for one in first for other in second]
    return True if min(leads) > CLEAR_LEAD else False if max(leads) < -CLEAR_LEAD else None


def extreme(scene: Scene, objects: Objects, degree: str) -> Objects | None:
    return nth(scene, objects, 1, degree)


def nth(scene: Scene, objects: Objects, rank: float, degree: str) -> Objects | None:
    return _ranked(objects, _degree(SUPERLATIVES.index(degree)), rank) if degree in SUPERLATIVES else None


def closest(scene: Scene, objects: Objects, anchors: Objects) -> Objects | None:
    return _ranked(objects - anchors, lambda each: -_remoteness(each, anchors)) if anchors else frozenset()


def farthest(scene: Scene, objects: Objects, anchors: Objects) -> Objects | None:
    return _ranked(objects - anchors, lambda each: _remoteness(each, anchors)) if anchors else frozenset()


def between(scene: Scene, first: Objects, second: Objects) -> Objects | None:
    ends = [(one.box, other.box) for one in first for other in second if one is not other]

    def straightest(each: SceneObject) -> float:
        apart = (pair for pair in ends if all(measures.share_inside(each.box, end) < INSIDE for end in pair))
        return max((measures.straightness(one, each.box, other) for one, other in apart), default=-1)

    leads = {each: straightest(each) - STRAIGHT for each in scene.objects}
    if any(abs(lead) < DOUBTFUL_BEND for lead in leads.values()):
        return None
    return frozenset(each for each, lead in leads.items() if lead > 0)


def part_of(scene: Scene, wholes: Objects) -> Objects:
    def is_part(each: SceneObject, whole: SceneObject) -> bool:
        return measures.share_inside(each.box, whole.box) > INSIDE > measures.share_inside(whole.box, each.box)

    return frozenset(each for each in scene.objects if any(is_part(each, whole) for whole in wholes))


def option(scene: Scene | None, truth: bool, word: str) -> Options:
    return ((word, truth),)


def either(scene: Scene, first: Options, second: Options) -> Options | None:
    """It is unclear what an option means that is offered twice."""
    return first + second if dict(first).keys().isdisjoint(dict(second)) else None


def pick(scene: Scene, options: Options) -> str | None:
    held = {word for word, truth in options if truth}
    return held.pop() if len(held) == 1 else None


def _degree(place: int) -> Callable[[SceneObject], float]:
    return lambda each: measures.degrees(each.box, log)[place]


def _remoteness(each: SceneObject, anchors: Objects) -> float:
    return fmean(log(measures.distance(each.box, anchor.box)) for anchor in anchors)


def _ranked(objects: Objects, measure: Callable[[SceneObject], float], rank: float = 1) -> Objects | None:
    if rank not in range(1, len(objects) + 1):
        return frozenset()
    measured = {each: measure(each) for each in objects}
    chosen = sorted(measured, key=measured.__getitem__)[-int(rank)]
    is_clear = all(abs(measured[each] - measured[chosen]) > CLEAR_LEAD for each in objects - {chosen})
    return frozenset([chosen]) if is_clear else None
