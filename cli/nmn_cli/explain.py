from pathlib import Path
from typing import Annotated

from typer import Option

from nmn_cli import options
from nmn_cli.output import group
from nmn_core import kit
from nmn_core.kit import examples

app = group()


@app.command(
    epilog=examples(
        "nmn explain runs/demo --out demo.html",
        "nmn explain runs/bert --split val --wrong --module RelateSub --out mistakes.html",
        "nmn explain runs/demo --question test-0-3 --out figure.png",
    )
)
def explain(
    path: options.RunPath,
    out: Annotated[Path, Option(metavar="FILE", help="An .html page or, of one question, a .png, .pdf or .svg.")],
    question: Annotated[list[str] | None, Option(metavar="ID", help="A question's id. May be repeated.")] = None,
    wrong: Annotated[bool, Option("--wrong", help="Only questions that the run answers wrongly.")] = False,
    module: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only questions that use this module. May be repeated.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, help="The most questions to show: 200 by default, and 1 in a figure.")
    ] = None,
    parser: options.Parser = None,
    data: options.Data = None,
    split: options.Split = None,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    any_regions: options.AnyRegions = False,
    encoder: options.MovedEncoder = None,
    device: options.Device = None,
    assignments: options.RunSettings = None,
    overwrite: options.OverwriteTrace = False,
) -> None:
    """Draw a run's reasoning: each step on the image, the teacher's value, and the step to blame for a mistake."""

    kit.check_destination(out, overwrite)
    run = options.opened_run(path, device, encoder, any_regions, assignments)
    limit = limit or (1 if kit.is_figure(out) and not question else None)
    opened = run.data(data, dataset, regions)
    found = run.explain(
        split, opened, questions=question or (), wrong=wrong, modules=module or (), limit=limit, parser=parser
    )
    found.save(out, overwrite)
    print(f"Wrote {out}. {f'Question {found[0].example.id}' if kit.is_figure(out) else found.selection}.")
