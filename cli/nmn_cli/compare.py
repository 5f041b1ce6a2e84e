from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmn_cli import options
from nmn_cli.output import group
from nmn_core.base.commands import examples
from nmn_core.base.console import say

app = group()


@app.command(
    epilog=examples(
        "nmn compare runs/soft runs/hard --out disagreements.html",
        "nmn compare runs/soft-* runs/hard-* --out table.tex --out figure.pdf",
    )
)
def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN RUN...", help="Runs' folders, or built-in runs.", show_default=False)
    ],
    data: options.Data = None,
    split: options.Split = None,
    regions: options.Regions = None,
    parser: options.Parser = None,
    shared: Annotated[
        bool, Option("--shared", help="Leave out the questions that only some of the runs have.")
    ] = False,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Tables (.md, .csv, .tex, .json), a figure (.png, .pdf, .svg) or traces (.html). May be repeated.",
        ),
    ] = None,
    device: options.Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an --out file that exists.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score runs on the same questions, and test their differences."""
    from nmn_core import compare
    from nmn_core.scores.comparison_report import comparison_text

    summary = compare(runs, data, split, out or (), shared, parser, device or "auto", overwrite, regions)
    print(comparison_text(summary, ".json" if as_json else ".md").rstrip())
    for path in out or ():
        say(f"Wrote {path}")
