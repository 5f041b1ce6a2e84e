"""What a page and a figure of a trace share: where each step goes, and what is shaded on its picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import dist
from typing import NamedTuple

import numpy as np

from nmn_core.data.regions import overlaps
from nmn_core.explaining.trace_data import TraceData
from nmn_core.network.values import Display

TO_BLAME = "to blame"
FAINTEST = 0.04
NUMBER_GAP = 0.8  # after a number, in figures, so that two never read as one
MOSTLY = 0.4  # intersection over union
MOST_OUTLINED = 8
FADING = 0.62  # towards white, of what a step does not attend to
# Told apart with any kind of colour blindness.
COLORS = {"model": "#f57c00", "teacher": "#0091ea", "right": "#1a7f4b", "wrong": "#c62f2f"}


class Shade(NamedTuple):
    box: tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the image
    share: float
    region: int | None  # None for a cell of a grid


class Number(NamedTuple):
    """A region's number on the picture. Its place and width are fractions of the picture."""

    region: int | None
    of_teacher: bool
    left: float
    top: float
    width: float


def _free_place(box: Sequence[float], width: float, height: float, taken: list[Number]) -> tuple[float, float]:
    """Above the box's corner if there is room, and else as near to its inside as there is."""
    left, top, right, bottom = box
    corners = [
        (left, top - height),
        (left, top),
        (right - width, top),
        (left, bottom - height),
        (right - width, bottom - height),
    ]
    grid = product(np.arange(0, 1, width / 2).tolist(), np.arange(0, 1, height / 2).tolist())
    candidates = [*corners, *sorted(grid, key=lambda place: dist(place, (left, top)))]
    places = [(min(max(x, 0), 1 - width), min(max(y, 0), max(0, 1 - height))) for x, y in candidates]

    def is_free(x: float, y: float) -> bool:
        return all(
            x >= each.left + each.width or x + width <= each.left or abs(y - each.top) >= height for each in taken
        )

    return next((place for place in places if is_free(*place)), places[0])


@dataclass
class Panel:
    column: int
    row: int
    title: str
    display: Display
    arguments: str = ""
    number: int | None = None  # of its step, from 1
    sources: tuple[int, ...] = ()  # the numbers of its inputs
    shades: list[Shade] | None = None  # the weakest first; None shows the picture as it is
    truths: list[Shade] | None = None
    has_picture: bool = False
    teacher: Display | None = None
    agrees: bool | None = None
    tag: str = ""  # what marks the step out, if anything does

    @property
    def blamed(self) -> bool:
        return self.tag == TO_BLAME

    @property
    def cells(self) -> list[Shade]:
        return [each for each in self.shades or () if each.region is None]

    def outlined(self, on_picture: bool) -> list[Shade]:
        """Many outlines would hide a photograph, so there the shading alone shows the weaker boxes."""
        boxes = [each for each in self.shades or () if each.region is not None]
        return boxes[-MOST_OUTLINED:] if on_picture else boxes

    def readable(self) -> list[Shade]:
        """The boxes whose value can be pointed at, from the lowest to the topmost.

        Those that the captions speak of lie above the faint ones. Among them a smaller box lies above a larger one, so
        that both can be reached, unless it is weaker and would cover most of it.
        """
        shaded = {each.region: each for each in self.shades or () if each.region is not None}
        true = [shaded.get(each.region or 0, each._replace(share=self.share_of(each))) for each in self.truths or ()]
        boxes = sorted(dict.fromkeys([*shaded.values(), *true]), key=lambda each: -each.share)
        corners = np.array([each.box for each in boxes]).reshape(-1, 4)
        areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
        covering = overlaps(corners, corners) > MOSTLY
        for place in range(len(boxes)):
            areas[place] = areas[:place][covering[place, :place]].max(initial=areas[place])
        named = self.display.named_regions
        is_marked = [each.share > 0.5 or each.region in named or each in true for each in boxes]
        return [boxes[at] for at in sorted(range(len(boxes)), key=lambda at: (is_marked[at], -areas[at], -at))]

    def share_of(self, shade: Shade) -> float:
        return self.display.regions[shade.region] if self.display.regions and shade.region is not None else 0.0

    def numbers(self, digit: float, line: float) -> list[Number]:
        """Of the very regions that the captions name, none over another.

        `digit` and `line` are the width and height of a figure, as fractions of the picture.
        """
        own = {each.region: each for each in self.shades or ()}
        true = {each.region: each for each in self.truths or ()}
        named = [(own[region], False) for region in self.display.named_regions if region in own]
        named += [
            (true[region], True) for region in (self.teacher.named_regions if self.teacher else ()) if region in true
        ]
        numbers: list[Number] = []
        for shade, of_teacher in named:
            if shade.region not in (each.region for each in numbers):
                width = digit * (len(str(shade.region)) + NUMBER_GAP)
                left, top = _free_place(shade.box, width, line, numbers)
                numbers.append(Number(shade.region, of_teacher, left, top, width))
        return numbers


class Edge(NamedTuple):
    """It leaves `source`, runs along the row `lane`, and enters `target`."""

    source: Panel
    lane: int
    target: Panel

    def curve(self, margin: float) -> list[tuple[float, float]]:
        """A start, then three points per Bézier segment. A cell is 1 x 1, and `margin` is free at its sides."""
        start, end = self.source.column + 1, self.target.column
        first, lane, last = self.source.row + 0.5, self.lane + 0.5, self.target.row + 0.5

        def bend(x: float, before: float, after: float) -> list[tuple[float, float]]:
            return [(x, before), (x, after), (x + margin, after)]

        if start == end:
            return [(start - margin, first), *bend(start, first, last)]
        return [(start - margin, first), *bend(start, first, lane), *[(end - margin, lane)] * 3, *bend(end, lane, last)]


class TraceLayout(NamedTuple):
    panels: list[Panel]
    edges: list[Edge]
    columns: int
    rows: int
    aspect: float  # the image's height over its width


def lay_out(inspection: TraceData) -> TraceLayout:
    panels, edges = _graph(inspection)
    if not panels:
        panels = [Panel(0, 0, "Answer", Display("", bars=inspection.answers))]
    for step in inspection.failing:
        panels[step].tag = "fails"
    if inspection.reason and not (inspection.found is not None and inspection.steps):
        # A bar would read as an answer.
        guess = f" Its best guess would have been {inspection.answers[0][0]}." if inspection.answers else ""
        panels[-1].display, panels[-1].tag = Display(f"No answer.{guess}"), panels[-1].tag or "declined"
    if not any(each.has_picture for each in panels) and (inspection.picture or inspection.boxes is not None):
        for each in panels:
            each.column += 1
        image = Panel(0, 0, "Image", Display(""), has_picture=True)
        edges += [Edge(image, each.row, each) for each in panels if not each.sources]
        panels.insert(0, image)
    width, height = inspection.size or (1, 1)
    rows = max([each.row for each in panels] + [each.lane for each in edges]) + 1
    return TraceLayout(panels, edges, max(each.column for each in panels) + 1, rows, height / width)


def _graph(inspection: TraceData) -> tuple[list[Panel], list[Edge]]:
    """A step stands right of its inputs. Each row holds one chain, so that no edge passes behind a panel."""
    panels: list[Panel] = []
    edges: list[Edge] = []
    continued: set[int] = set()
    rows = 0
    for index, each in enumerate(inspection.steps):
        sources = each.step.inputs
        column = max((panels[source].column + 1 for source in sources), default=0)
        lanes: list[int] = []
        for source in sources:
            if source not in continued:
                lanes.append(panels[source].row)
            elif lanes and panels[source].column == column - 1:
                lanes.append(lanes[0])
            else:
                lanes.append(rows)
                rows += 1
            continued.add(source)
        shades = _shades(each.display, inspection.boxes)
        panel = Panel(
            column,
            lanes[0] if lanes else rows,
            each.step.module,
            each.display,
            ", ".join(each.step.arguments),
            index + 1,
            tuple(source + 1 for source in sources),
            shades,
            [shade for shade in _shades(each.teacher, inspection.boxes) or () if shade.share > 0.5],
            shades is not None,
            each.teacher,
            each.agrees,
            _tag(inspection, index),
        )
        rows += not lanes
        edges += [Edge(panels[source], lane, panel) for source, lane in zip(sources, lanes, strict=True)]
        panels.append(panel)
    return panels, edges


def _tag(inspection: TraceData, step: int) -> str:
    if step == inspection.blamed:
        return "not detected" if inspection.undetected else TO_BLAME
    return "forced" if inspection.steps[step].forced else ""


def _shades(display: Display | None, boxes: np.ndarray | None) -> list[Shade] | None:
    if display and display.regions is not None and boxes is not None:
        shares, corners = np.array(display.regions), boxes
    elif display and display.grid is not None:
        shares = np.array(display.grid)
        (rows, columns), cells = np.indices(shares.shape).reshape(2, -1), np.tile(shares.shape[::-1], 2)
        corners = np.stack([columns, rows, columns + 1, rows + 1], axis=1) / cells
    else:
        return None
    shares = np.nan_to_num(shares.ravel()).clip(0, 1)
    return [
        Shade(tuple(corners[at].tolist()), float(shares[at]), at if corners is boxes else None)
        for at in np.argsort(-shares, kind="stable")[::-1].tolist()
        if shares[at] >= FAINTEST or corners is boxes and at in display.named_regions
    ]


def blame_note(inspection: TraceData) -> str:
    if inspection.blamed is None:
        return ""
    step = f"step {inspection.blamed + 1}, {inspection.steps[inspection.blamed].call}"
    if inspection.undetected:
        return f"To blame: the detector. It missed an object that is needed at {step}."
    if inspection.blamed == len(inspection.steps) - 1:
        return f"To blame: {step}. The teacher's value at no single earlier step makes the answer right."
    return f"To blame: {step}. With the teacher's value there, the answer is right."
