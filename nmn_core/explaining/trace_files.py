"""Writes traces as a page, a figure or a table."""

import json
from collections.abc import Sequence
from pathlib import Path

from nmn_core.base.files import atomic, write_text
from nmn_core.explaining.trace_data import TraceData
from nmn_core.explaining.trace_page import CREATOR, page_html
from nmn_core.scores.tables import Table, csv_table
from nmn_schemas import NmnError

PAGES, FIGURES = (".html", ".htm"), (".png", ".pdf", ".svg")
TABLE = ".csv"


def is_figure(path: Path) -> bool:
    return path.suffix.lower() in FIGURES


def check_destination(path: Path, overwrite: bool) -> None:
    if path.is_dir() or path.suffix.lower() not in (*PAGES, *FIGURES, TABLE):
        raise NmnError(f"Cannot write to {path}. Give --out a file that ends in .html, .csv, .png, .pdf or .svg.")
    if path.exists() and not overwrite and CREATOR.encode() not in path.read_bytes():
        raise NmnError(f"{path} exists, and is not an earlier trace. Choose another --out, or add --overwrite.")


def save_traces(path: Path, inspections: Sequence[TraceData], title: str, selection: str, overwrite: bool) -> None:
    check_destination(path, overwrite)
    if path.suffix.lower() == TABLE:
        write_text(path, csv_table(outcome_table(inspections)))
    elif not is_figure(path):
        write_text(path, page_html(inspections, title, selection))
    elif len(inspections) == 1:
        from nmn_core.explaining.trace_figure import write_figure

        with atomic(path) as scratch:
            write_figure(scratch, path.suffix.lower()[1:], inspections[0], CREATOR)
    else:
        raise NmnError(
            f"A figure shows one question, and {len(inspections):,} were found. Name one with --question, "
            "or write an .html page."
        )


def outcome_table(traces: Sequence[TraceData]) -> Table:
    rows = [{"image": each.example.image, "question": each.example.question} | _cells(each) for each in traces]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return Table("", columns, [[row.get(column, "") for column in columns] for row in rows])


def _cells(seen: TraceData) -> dict[str, object]:
    if seen.found is None:
        confidence = "" if seen.reason else round(seen.confidence, 2)
        return {"answer": seen.answer or "", "confidence": confidence, "reason": seen.reason or " ".join(seen.failures)}
    return {
        "found": len(seen.found),
        "boxes": json.dumps([list(map(round, each.box)) for each in seen.found]),
        "scores": json.dumps([round(each.score, 2) for each in seen.found]),
        "reason": seen.reason or "",
    }
