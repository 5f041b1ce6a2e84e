"""`nmn compare`, and the files that it writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.api.run import Run, load_run
from nmn_core.base.files import write_text
from nmn_core.data.data import Data
from nmn_core.explaining.inspection import Inspection
from nmn_core.explaining.trace_files import FIGURES, PAGES
from nmn_core.explaining.trace_page import pairs_html
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import load_parser
from nmn_core.scores.comparison import Comparison, Outcome
from nmn_core.scores.comparison_report import TABLES, comparison_tables, comparison_text, write_comparison_figure
from nmn_core.scores.prediction_file import refuse_input
from nmn_schemas import NmnError

PAGE_LIMIT = 100


def compare(
    runs: Sequence[Run | str | Path],
    data: Any = None,
    split: str | None = None,
    out: Sequence[str | Path] | str | Path = (),
    shared: bool = False,
    parser: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    regions: str | Path | None = None,
) -> dict[str, Any]:
    """The figures of `nmn compare --json`. Each of `out` is written in the form that its suffix names."""
    paths = [Path(out)] if isinstance(out, str | Path) else list(map(Path, out))
    if len(runs) < 2:
        raise NmnError("Give two or more runs to compare.")
    for path in paths:
        _check_destination(path, len(runs), overwrite)

    def opened(each: Run | str | Path) -> Run:
        return each if isinstance(each, Run) else load_run(each, device)

    def parser_of(run: Run) -> Parser | None:
        return load_parser(parser, run.hardware) if parser and "program" in run.spec.reads else None

    def data_of(run: Run, whole: bool) -> Data:
        if isinstance(data, Data) and not regions:
            return data
        return run.data(data, regions=regions if "regions" in run.spec.reads else None, whole=whole)

    def outcome_of(each: Run | str | Path, whole: bool) -> Outcome:
        run = opened(each)
        own = data_of(run, whole)
        for path in paths:
            refuse_input(path, run, own)
        return Outcome.of(str(each.path if isinstance(each, Run) else Path(each)), run, own, split, parser_of(run))

    def traces(each: Run | str | Path, ids: list[str]) -> list[Inspection]:
        run = opened(each)
        return list(run.explain(outcomes[0].split, data_of(run, whole), questions=ids, parser=parser_of(run)))

    if data is None and any(opened(each).blind is None for each in runs):
        data = next((run.data() for run in map(opened, runs) if run.blind is not None), None)
    # Data without splits of its own is all one test only if none of the runs has trained on it.
    whole = data is not None and all(data_of(opened(each), True).is_one_test for each in runs)
    outcomes = [outcome_of(each, whole) for each in runs]
    comparison = Comparison(outcomes, shared)
    for path in paths:
        suffix = path.suffix.lower()
        if suffix in TABLES:
            write_text(path, comparison_text(comparison.summary, suffix))
        elif suffix in FIGURES:
            write_comparison_figure(path, comparison.summary)
        else:
            ids, selection = _disagreements(comparison)
            sides = [traces(each, ids) if ids else [] for each in runs]
            tables = comparison_tables(comparison.summary, breakdowns=False)
            write_text(path, pairs_html(sides, [each.name for each in outcomes], selection, tables))
    return comparison.summary


def _disagreements(comparison: Comparison) -> tuple[list[str], str]:
    """The ids of those that the page shows, and a sentence on them all."""
    places, (first, second) = comparison.disagreements(), comparison.outcomes
    gains = np.diff(comparison.credits[:, places], axis=0)
    selection = (
        f"They answer {len(places):,} of the {len(comparison.rows):,} questions of {first.split} differently. "
        f"{first.name} does better on {(gains < 0).sum():,} of those, and {second.name} on {(gains > 0).sum():,}"
    )
    if len(places) > PAGE_LIMIT:
        selection += f". {PAGE_LIMIT} are shown, evenly spread"
        places = places[np.linspace(0, len(places) - 1, PAGE_LIMIT).astype(int)]
    return [first.scored[row].id for row in comparison.rows[places]], selection


def _check_destination(path: Path, runs: int, overwrite: bool) -> None:
    suffixes = (*TABLES, *FIGURES, *PAGES)
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise NmnError(f"Cannot write to {path}. Give --out a file that ends in {', '.join(suffixes)}.")
    if path.suffix.lower() in PAGES and runs != 2:
        raise NmnError(f"A page sets two runs side by side, and {runs} are given. Name just two for {path}.")
    if path.exists() and not overwrite:
        raise NmnError(f"{path} exists. Choose another --out, or add --overwrite.")
