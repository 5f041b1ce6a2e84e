from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_core import kit
from nmn_core.kit import examples, say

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

    summary = nmn_core.compare(runs, data, split, out or (), shared, parser, device or "auto", overwrite, regions)
    print(kit.comparison_text(summary, ".json" if as_json else ".md").rstrip())
    for path in out or ():
        say(f"Wrote {path}")
