"""One trace as a figure for a paper. Lengths are in inches, measured from the top left."""

import textwrap
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import patheffects, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Rectangle
from matplotlib.path import Path as Curve

from nmn_core.base.console import say
from nmn_core.explaining.trace_data import TraceData
from nmn_core.explaining.trace_layout import COLORS, FADING, Panel, blame_note, lay_out

CELL, MARGIN, PADDING, ROW_GAP = 2.3, 0.16, 0.08, 0.14
INNER = CELL - 2 * (MARGIN + PADDING)
LINE, BAR = 0.16, 0.22
CHARACTERS_PER_INCH = 15  # at 8 points
INK, QUIET, BORDER, PALE = "#1c2330", "#616b7b", "#c5ccd7", "#f1f3f6"
DPI = 200
NUMBER_SIZE = np.array([0.065, 0.11])  # of one figure of a region's number, in inches
SHADED_SIDE = 480


class Text(NamedTuple):
    lines: list[str]
    size: float
    color: str
    weight: str

    @property
    def height(self) -> float:
        return len(self.lines) * LINE * self.size / 8


def _text(words: str, width: float, size: float = 8, color: str = INK, weight: str = "normal") -> Text:
    per_line = width * CHARACTERS_PER_INCH * 8 / size / (1.15 if weight == "bold" else 1)
    return Text(textwrap.wrap(words, int(per_line)), size, color, weight)


def write_figure(path: Path, kind: str, inspection: TraceData, creator: str) -> None:
    # A dollar sign in a question is not mathematics. Journals refuse Type 3 fonts.
    style = rc_context({"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42})
    with style, warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        metadata = {"Software" if kind == "png" else "Creator": creator}
        _Drawing(inspection).figure.savefig(path, format=kind, dpi=DPI, metadata=metadata, facecolor="white")
    if any(str(each.message).startswith("Glyph") for each in caught):
        say("The figure's font lacks some characters. Set font.family in a matplotlibrc file, or write an .html page.")


class _Drawing:
    def __init__(self, inspection: TraceData) -> None:
        self.inspection, layout = inspection, lay_out(inspection)
        self.picture_size = np.array([1, layout.aspect]) * INNER / max(1, layout.aspect)
        width = layout.columns * CELL
        heading = self._heading(width - 2 * MARGIN)
        top = MARGIN + sum(each.height for each in heading)
        rows = np.full(layout.rows, ROW_GAP)
        for panel in layout.panels:
            rows[panel.row] = max(rows[panel.row], self._height(panel) + ROW_GAP)
        middles = top + rows.cumsum() - rows / 2
        height = top + rows.sum() + MARGIN / 2
        self.figure = Figure((width, height))
        self.axes: Axes = self.figure.add_axes((0, 0, 1, 1))
        self._write(heading, MARGIN, MARGIN * 0.8)
        for edge in layout.edges:
            points = [(x * CELL, middles[int(y)]) for x, y in edge.curve(MARGIN / CELL)]
            curve = Curve(points, [Curve.MOVETO] + [Curve.CURVE4] * (len(points) - 1))
            self.axes.add_patch(FancyArrowPatch(path=curve, arrowstyle="-|>", mutation_scale=9, color=QUIET, lw=0.9))
        for panel in layout.panels:
            self._panel(panel, panel.column * CELL + MARGIN, middles[panel.row] - self._height(panel) / 2)
        self.axes.set(xlim=(0, width), ylim=(height, 0))
        self.axes.set_axis_off()

    def _heading(self, width: float) -> list[Text]:
        seen = self.inspection
        verdict = {True: "  ✓", False: f"  ✗  should be {seen.example.answer}", None: ""}[seen.right]
        color = INK if seen.right is None else COLORS["right" if seen.right else "wrong"]
        return [
            _text(seen.example.question or seen.program or "", width, 11, weight="bold"),
            _text(seen.outcome + verdict, width, 10, color),
            _text(blame_note(seen), width, color=color),
        ]

    def _captions(self, panel: Panel) -> tuple[list[Text], list[Text]]:
        """What stands above the panel's value, and what below."""
        name = f"{panel.number}. {panel.title}" if panel.number else panel.title
        sources = f"← {', '.join(map(str, panel.sources))}" if len(panel.sources) > 1 else ""
        above = [
            _text(f"{name} ({panel.tag})" if panel.tag and not panel.blamed else name, INNER, 9, weight="bold"),
            _text(f"{panel.arguments} {sources}".strip(), INNER, 9, "#8a4b00"),
        ]
        below = [] if panel.display.bars else [_text(panel.display.text, INNER, 7, QUIET)]
        if panel.teacher:
            mark = {True: " ✓", False: " ✗", None: ""}[panel.agrees]
            below.append(_text(f"Teacher: {panel.teacher.text}{mark}", INNER, 7, "#006d91"))
        return above, below

    def _bar_labels(self, panel: Panel) -> list[Text]:
        return [_text(label, INNER - 0.45) for label, _ in panel.display.bars]

    def _height(self, panel: Panel) -> float:
        texts = sum(each.height for part in self._captions(panel) for each in part)
        bars = sum(each.height + BAR - LINE for each in self._bar_labels(panel))
        return 2 * PADDING + texts + bars + panel.has_picture * (self.picture_size[1] + PADDING / 2)

    def _write(self, texts: list[Text], left: float, top: float, **style: Any) -> float:
        for text in texts:
            for line in text.lines:
                top += text.height / len(text.lines)
                font = {"size": text.size, "color": text.color, "weight": text.weight}
                self.axes.text(left, top - text.size / 160, line, font, **style)
        return top

    def _panel(self, panel: Panel, left: float, top: float) -> None:
        border: dict[str, Any] = {"ec": COLORS["wrong"], "lw": 1.6} if panel.blamed else {"ec": BORDER, "lw": 0.8}
        size = (CELL - 2 * MARGIN, self._height(panel))
        self.axes.add_patch(FancyBboxPatch((left, top), *size, "round,pad=0,rounding_size=0.05", fill=False, **border))
        (above, below), left = self._captions(panel), left + PADDING
        top = self._write(above, left, top + PADDING)
        if panel.has_picture:
            self._picture(panel, np.array([left + (INNER - self.picture_size[0]) / 2, top]))
            top += self.picture_size[1] + PADDING / 2
        for label, (_, share) in zip(self._bar_labels(panel), panel.display.bars, strict=True):
            for length, color in ((1, PALE), (share, "#ffd28a")):
                self.axes.add_patch(Rectangle((left, top), INNER * length, label.height + 0.03, color=color, lw=0))
            self._write([_text(f"{share:.2f}", INNER)], left + INNER - 0.04, top + 0.02, ha="right")
            top = self._write([label], left + 0.04, top + 0.02) + BAR - LINE - 0.02
        self._write(below, left, top)

    def _picture(self, panel: Panel, corner: np.ndarray) -> None:
        def outline(box: Any, **style: Any) -> None:
            near, far = corner + np.reshape(box, (2, 2)) * self.picture_size
            self.axes.add_patch(Rectangle(tuple(near), *(far - near), **style))

        seen, far = self.inspection, corner + self.picture_size
        if seen.picture:
            extent = (corner[0], far[0], far[1], corner[1])
            self.axes.imshow(self._shaded(panel), extent=extent, aspect="auto")
        else:
            outline((0, 0, 1, 1), color=PALE, lw=0)
            for box in [] if seen.boxes is None else seen.boxes:
                outline(box, fill=False, ec=BORDER, lw=0.4)
        color = COLORS["model"]
        for box, share, _ in panel.cells:
            outline(box, fc=(color, share * (0.25 if seen.picture else 0.8)), lw=0)
        for box, share, _ in panel.outlined(seen.picture is not None):
            outline(box, fc=(color, 0 if seen.picture else share / 5), ec=(color, share), lw=1.5)
        for shade in panel.truths or ():
            outline(shade.box, fill=False, ec=COLORS["teacher"], lw=1.3, ls=(0, (2.5, 2)))
        halo = [patheffects.withStroke(linewidth=1.8, foreground="white")]
        for number in panel.numbers(*NUMBER_SIZE / self.picture_size):
            x, y = corner + (number.left, number.top) * self.picture_size
            ink = "#006d91" if number.of_teacher else INK
            self.axes.text(x, y, str(number.region), size=6.5, color=ink, weight="bold", va="top", path_effects=halo)

    def _shaded(self, panel: Panel) -> np.ndarray:
        """Each pixel is as clear as the strongest box over it."""
        assert self.inspection.picture
        pixels = np.asarray(self.inspection.picture)
        pixels = np.kron(pixels, np.ones((max(1, SHADED_SIDE // max(pixels.shape)),) * 2 + (1,)))
        shares = np.full(pixels.shape[:2], float(panel.shades is None))
        for shade in panel.shades or ():
            left, top, right, bottom = (np.tile(shares.shape[::-1], 2) * shade.box).round().astype(int)
            shares[top:bottom, left:right] = shade.share
        return (pixels + (255 - pixels) * FADING * (1 - shares[..., None])).astype(np.uint8)
