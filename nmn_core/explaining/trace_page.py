"""Traces as HTML: a page that needs no other file, or a fragment for a notebook."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from nmn_core.base.cache import digest
from nmn_core.explaining import trace_layout
from nmn_core.explaining.trace_data import TraceData
from nmn_core.scores.tables import Table
from nmn_schemas import format_program

# Stored in each file's metadata, so that drawing again replaces our own output and nothing else.
CREATOR = "nmn-toolkit trace renderer"
LOSSLESS_SIDE = 256  # Pictures this small are drawings, whose edges JPEG would smear.
PIXELATED_SIDE = 100


class Backdrop(NamedTuple):
    """An image as the page stores it, once for all the steps that show it."""

    key: str
    address: str | None
    pixelated: bool
    boxes: list[list[float]]  # drawn where there is no picture


def page_html(
    inspections: Sequence[TraceData],
    title: str,
    selection: str,
    sides: Sequence[str] = (),
    tables: Sequence[Table] = (),
) -> str:
    uses = Counter(name for each in inspections for name in {step.step.module for step in each.steps})
    blames = Counter(each.culprit for each in inspections if each.culprit)
    return (
        _templates()
        .get_template("page.html")
        .render(
            title=title,
            sides=sides,
            linked=True,
            selection=selection,
            creator=CREATOR,
            tables=tables,
            verdicts=Counter(each.right for each in inspections),
            uses=sorted(uses.items()),
            blames=blames.most_common(),
            unblamed=sum(each.right is False and bool(each.steps) and each.blamed is None for each in inspections),
            **_traces(inspections),
        )
    )


def notebook_html(inspections: Sequence[TraceData]) -> str:
    return _templates().get_template("traces.html").render(_traces(inspections), sides=(), linked=False)


def _traces(inspections: Sequence[TraceData]) -> dict[str, Any]:
    firsts = {each.example.image: each for each in reversed(inspections)}
    layouts = list(map(trace_layout.lay_out, inspections))
    return {
        "inspections": inspections,
        "layouts": layouts,
        "panels": [panel for layout in layouts for panel in layout.panels],
        "backdrops": {image: _backdrop(each) for image, each in firsts.items()},
    }


def _backdrop(inspection: TraceData) -> Backdrop:
    picture = inspection.picture
    address = _address(picture) if picture else None
    boxes = [] if picture or inspection.boxes is None else inspection.boxes.tolist()
    # Keys follow the content, since a notebook's outputs all share one document.
    key = digest(address, boxes, inspection.size)[:12]
    return Backdrop(key, address, bool(picture and max(picture.size) < PIXELATED_SIDE), boxes)


def _address(picture: Image.Image) -> str:
    kind, stored = "png" if max(picture.size) <= LOSSLESS_SIDE else "jpeg", io.BytesIO()
    picture.save(stored, kind, quality=72, icc_profile=None)
    return f"data:image/{kind};base64,{base64.b64encode(stored.getvalue()).decode()}"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("nmn_core.explaining"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        blame_note=trace_layout.blame_note,
        colors=trace_layout.COLORS,
        fading=trace_layout.FADING,
        format_program=format_program,
        digest=digest,
    )
    return templates


def pairs_html(
    sides: Sequence[Sequence[TraceData]], names: Sequence[str], selection: str, tables: Sequence[Table]
) -> str:
    """Two runs' traces of the same questions, side by side, under the `tables` of their scores."""
    paired = [each for pair in zip(*sides, strict=True) for each in pair]
    return page_html(paired, " and ".join(names), selection, names, tables)
