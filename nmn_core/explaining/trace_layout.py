"""What a page and a figure of a trace share: where each step goes, and what is shaded on its picture."""

from dataclasses import dataclass
from math import dist
from typing import NamedTuple

import numpy as np

from nmn_core.explaining.trace_data import TraceData
from nmn_core.network.values import Display

TO_BLAME = "to blame"
FAINTEST = 0.04
MOST_NUMBERED = 4
MOST_OUTLINED = 8
NUMBER_GAP = 0.09
FADING = 0.62  # towards white, of what a step does not attend to
# Told apart with any kind of colour blindness.
COLORS = {"model": "#f57c00", "teacher": "#0091ea", "right": "#1a7f4b", "wrong": "#c62f2f"}


class Shade(NamedTuple):
    box: tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the image
    share: float
    region: int | None  # None for a cell of a grid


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

    @property
    def numbered(self) -> list[Shade]:
        """The boxes that the text is likely to name, less those whose number would cover a stronger one's."""
        kept: list[Shade] = []
        boxes = self.outlined(on_picture=True)[-MOST_NUMBERED:]
        for shade in reversed([each for each in boxes if each.share > 0.5] or boxes[-1:]):
            if all(dist(shade.box[:2], other.box[:2]) > NUMBER_GAP for other in kept):
                kept.append(shade)
        return kept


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
        if shares[at] >= FAINTEST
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
