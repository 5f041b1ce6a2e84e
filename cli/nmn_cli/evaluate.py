from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_cli.reports import print_evaluation, print_modules
from nmn_core.kit import Assignments, examples, print_json

app = group()


@app.command(
    "eval",
    epilog=examples(
        "nmn eval runs/nmn-1",
        "nmn eval runs/nmn-1 --parser runs/parser",
        "nmn eval runs/bert --split testdev-all --json",
    ),
)
def evaluate(
    path: options.RunPath,
    data: options.Data = None,
    split: options.Split = None,
    parser: options.Parser = None,
    swap_images: Annotated[
        bool, Option("--swap-images", help="Give each question another image, to see how much the model looks.")
    ] = False,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    any_regions: options.AnyRegions = False,
    encoder: options.MovedEncoder = None,
    device: options.Device = None,
    assignments: options.RunSettings = None,
    as_json: options.Json = False,
) -> None:
    """Score a run: accuracy beside the blind baseline, each module, and the dataset's official scores."""

    run = options.opened_run(path, device, encoder, any_regions, assignments)
    opened = run.data(data, dataset, regions)
    report = run.evaluate(split, opened, swap_images=swap_images, parser=parser)
    if run.hardware.is_main and as_json:
        print_json(report)
    elif run.hardware.is_main:
        print_evaluation(report)
        print_modules(report)
        if report["official"]:
            print(f"\n{opened.dataset.format_scores(report['official'])}")


@app.command(
    epilog=examples(
        "nmn predict runs/nmn-1 --out predictions.json",
        "nmn predict runs/bert --split submission --parser runs/gqa-parser --out submission.json --resume",
    )
)
def predict(
    path: options.RunPath,
    out: Annotated[Path, Option(metavar="FILE", help="The JSON file to write.")],
    data: options.Data = None,
    split: options.Split = None,
    parser: options.Parser = None,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    any_regions: options.AnyRegions = False,
    encoder: options.MovedEncoder = None,
    device: options.Device = None,
    assignments: options.RunSettings = None,
    details: Annotated[
        bool, Option("--details", help="Add each question, its program, the confidence and the true answer.")
    ] = False,
    resume: Annotated[
        bool,
        Option(
            "--resume",
            help="Do nothing if this very prediction has finished FILE. A stopped prediction goes on in any case.",
        ),
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE, and what a stopped prediction left.")] = False,
) -> None:
    """Answer a split's questions. They need no answers, object ids or scene graphs, and with --parser no programs."""
    run = options.opened_run(path, device, encoder, any_regions, assignments)
    count = run.write_predictions(out, split, run.data(data, dataset, regions), parser, details, resume, overwrite)
    if run.hardware.is_main:
        print(f"{out} is finished already." if count is None else f"Wrote {count:,} predictions to {out}")


@app.command(epilog=examples("nmn score predictions.json --data ~/gqa --split testdev-all"))
def score(
    file: Annotated[Path, Argument(help="Predictions, as a JSON list or JSON Lines.", show_default=False)],
    data: Annotated[str, Option(metavar="DIR", help="The dataset with the answers.")],
    split: Annotated[str, Option(help="The split that was predicted.")],
    dataset: options.Dataset = None,
    modules: options.Modules = None,
    assignments: Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Score a file of predictions, with the dataset's official scores where it has them."""

    opened = nmn_core.load_data(data, options.data_settings(assignments, data=data, dataset=dataset, modules=modules))
    scores = nmn_core.score(file, opened, split)
    if as_json:
        print_json(scores)
        return
    print(
        opened.dataset.format_scores({name: value for name, value in scores.items() if name not in ("split", "note")})
    )
    if scores["note"]:
        print(f"NOTE: {scores['note']}")
