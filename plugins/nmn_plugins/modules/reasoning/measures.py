"""What the comparisons, degrees and distances mean. Each takes floats or tensors, so that both bodies share it."""

from collections.abc import Callable, Sequence
from typing import Any

Value = Any  # a float, or a tensor of them
Box = Sequence[Value]  # left, top, right and bottom, as fractions of the image
Margin = Callable[[Value], Value]

# Each superlative, with its comparative, its measure, and whether more or less of that wins.
_DEGREES = {
    "largest": ("larger", "area", 1),
    "smallest": ("smaller", "area", -1),
    "tallest": ("taller", "height", 1),
    "shortest": ("shorter", "height", -1),
    "longest": ("longer", "length", 1),
    "widest": ("wider", "width", 1),
    "highest": ("higher", "y", -1),
    "lowest": ("lower", "y", 1),
    "nearest": ("nearer", "foot", 1),  # What stands lower in the picture is nearer to the camera.
    "farthest": ("farther", "foot", -1),
    "leftmost": ("", "x", -1),
    "rightmost": ("", "x", 1),
}
SUPERLATIVES = tuple(_DEGREES)
COMPARATIVES = tuple(comparative for comparative, _, _ in _DEGREES.values() if comparative)
ACROSS = 4  # A quarter of the image in position counts as much as a factor of e in size.
TINY = 1e-3
STRAIGHT = 0.5  # From this straightness, which is an angle of 120°, a thing lies between two others.
INSIDE = 0.8  # From this share of its area, a box lies in another.


def more(lead: Value) -> Value:
    """A comparison's margin is positive where it holds for two whole numbers, of which the first is `lead` ahead."""
    return lead - 0.5


def less(lead: Value) -> Value:
    return more(-lead)


def no_less(lead: Value) -> Value:
    return -less(lead)


def no_more(lead: Value) -> Value:
    return -more(lead)


def as_many(lead: Value) -> Value:
    return no_more(abs(lead))


def holds(margin: Margin, first: Value, second: Value) -> Value:
    """For any two numbers, whole or not."""
    return margin(1 * (first > second) - 1 * (first < second)) > 0


def degrees(box: Box, log: Callable[[Value], Value]) -> list[Value]:
    """How strongly each of the superlatives applies to the box. The comparatives are in the same order."""
    left, top, right, bottom = box
    (x, y), width, height = _centre(box), right - left + TINY, bottom - top + TINY
    sizes = {"area": width * height, "width": width, "height": height, "length": _length(width, height)}
    measures = {name: log(size) for name, size in sizes.items()}
    measures |= {"x": ACROSS * x, "y": ACROSS * y, "foot": ACROSS * bottom}
    return [sign * measures[name] for _, name, sign in _DEGREES.values()]


def distance(box: Box, other: Box) -> Value:
    """Between their centres. It is never quite 0."""
    return _length(*_offset(box, other)) + TINY


def straightness(first: Box, middle: Box, second: Box) -> Value:
    """Of the way through their centres: 1 for a straight line, 0 for a right angle, and -1 for a turn back."""
    (x, y), (next_x, next_y) = _offset(first, middle), _offset(middle, second)
    return (x * next_x + y * next_y) / (distance(first, middle) * distance(middle, second))


def share_inside(box: Box, other: Box) -> Value:
    """The share of the first box that lies in the second."""
    share = 1.0
    for start, end in ((0, 2), (1, 3)):
        outside = _positive(other[start] - box[start]) + _positive(box[end] - other[end])
        share = share * _positive(1 - outside / (box[end] - box[start] + TINY))
    return share


def _centre(box: Box) -> tuple[Value, Value]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _offset(box: Box, other: Box) -> list[Value]:
    return [end - start for start, end in zip(_centre(box), _centre(other), strict=True)]


def _length(x: Value, y: Value) -> Value:
    return (x * x + y * y) ** 0.5


def _positive(value: Value) -> Value:
    return value * (value > 0)
