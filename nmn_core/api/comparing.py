"""`nmn compare`, and the files that it writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nmn_core.api.run import Run, load_run
from nmn_core.base.files import write_text
from nmn_core.data.data import Data
from nmn_core.explaining.trace_files import CREATOR, FIGURES, PAGES
from nmn_core.explaining.trace_page import pairs_html
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import load_parser
from nmn_core.scores.comparison import Comparison, Outcome
from nmn_core.scores.comparison_report import TABLES, comparison_text, write_comparison_figure
from nmn_core.scores.prediction_file import refuse_input
from nmn_schemas import NmnError

PAGE_LIMIT = 100


def compare(
    runs: Sequence[Run | str | Path],
    data: str | Path | None = None,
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

    def data_of(run: Run) -> Data:
        return run.data(data, regions=regions if "regions" in run.spec.reads else None)

    outcomes = []
    for each in runs:
        run = opened(each)
        own = data_of(run)
        for path in paths:
            refuse_input(path, run, own)
        name = str(each.path if isinstance(each, Run) else Path(each))
        outcomes.append(Outcome.of(name, run, own, split, parser_of(run)))
    comparison = Comparison(outcomes, shared)
    for path in paths:
        suffix = path.suffix.lower()
        if suffix in TABLES:
            write_text(path, comparison_text(comparison.summary, suffix))
        elif suffix in FIGURES:
            write_comparison_figure(path, comparison.summary)
        else:
            ids = comparison.disagreements()
            sides = [
                list(run.explain(outcome.split, data_of(run), questions=ids[:PAGE_LIMIT], parser=parser_of(run)))
                if ids
                else []
                for run, outcome in zip(map(opened, runs), outcomes, strict=True)
            ]
            shown = f"; the first {PAGE_LIMIT} are shown" if len(ids) > PAGE_LIMIT else ""
            selection = (
                f"They answer {len(ids):,} of the {len(comparison.rows):,} questions of {outcomes[0].split} "
                f"differently{shown}"
            )
            write_text(path, pairs_html(sides, [each.name for each in outcomes], selection, CREATOR))
    return comparison.summary


def _check_destination(path: Path, runs: int, overwrite: bool) -> None:
    suffixes = (*TABLES, *FIGURES, *PAGES)
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise NmnError(f"Cannot write to {path}. Give --out a file that ends in {', '.join(suffixes)}.")
    if path.suffix.lower() in PAGES and runs != 2:
        raise NmnError(f"A page sets two runs side by side, and {runs} are given. Name just two for {path}.")
    if path.exists() and not overwrite:
        raise NmnError(f"{path} exists. Choose another --out, or add --overwrite.")
