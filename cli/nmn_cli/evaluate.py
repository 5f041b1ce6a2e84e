from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmn_cli import options
from nmn_cli.output import examples, group, print_json
from nmn_cli.reports import print_evaluation, print_scores
from nmn_schemas import NmnError

app = group()
ParserPath = Annotated[
    Path | None, Option("--parser", metavar="DIR", help="A trained parser, whose programs replace the dataset's.")
]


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
    parser: ParserPath = None,
    swap_images: Annotated[
        bool, Option("--swap-images", help="Give each question another image, to see how much the model looks.")
    ] = False,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    any_regions: options.AnyRegions = False,
    encoder: options.MovedEncoder = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score a run: accuracy beside the blind baseline, each module, and the dataset's official scores."""
    from nmn_core import load_run
    from nmn_core.parsers.parsing import load_parser

    run = load_run(path, device or "auto", encoder=encoder, any_regions=any_regions)
    loaded = load_parser(parser, run.hardware) if parser else None
    report = run.evaluate(split, run.data(data, dataset, regions), swap_images=swap_images, parser=loaded)
    if run.hardware.is_main:
        if parser and not as_json:
            print(f"With programs from the parser {parser}")
        (print_json if as_json else print_evaluation)(report)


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
    parser: ParserPath = None,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    any_regions: options.AnyRegions = False,
    encoder: options.MovedEncoder = None,
    device: options.Device = None,
    resume: Annotated[
        bool, Option("--resume", help="Do nothing if FILE is finished. A stopped prediction goes on in any case.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE, and what a stopped prediction left.")] = False,
) -> None:
    """Answer a split's questions. They need no answers, object ids or scene graphs, and with --parser no programs."""
    if out.is_dir():
        raise NmnError(f"{out} is a folder. Give --out a file, such as {out / 'predictions.json'}.")
    if out.exists() and not overwrite:
        if not resume:
            raise NmnError(f"{out} exists. Add --overwrite to replace it, or choose another --out.")
        print(f"{out} is finished already.")
        return
    from nmn_core import load_run
    from nmn_core.parsers.parsing import load_parser
    from nmn_core.scores.prediction import Prediction
    from nmn_core.scores.prediction_file import write_prediction

    run = load_run(path, device or "auto", encoder=encoder, any_regions=any_regions)
    loaded = load_parser(parser, run.hardware) if parser else None
    prediction = Prediction(run, run.data(data, dataset, regions), split, loaded)
    write_prediction(prediction, out, overwrite)
    if run.hardware.is_main:
        print(f"Wrote {len(prediction.rows):,} predictions to {out}")


@app.command(epilog=examples("nmn score predictions.json --data ~/gqa --split testdev-all"))
def score(
    file: Annotated[Path, Argument(help="Predictions, as `nmn predict` writes them.", show_default=False)],
    data: Annotated[str, Option(metavar="DIR", help="The dataset with the answers.")],
    split: Annotated[str, Option(help="The split that was predicted.")],
    dataset: options.Dataset = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Score a file of predictions, with the dataset's official scores where it has them."""
    from nmn_core import load_data
    from nmn_core.scores.scoring import score_file

    scores = score_file(file, load_data(data, options.requested(None, assignments, dataset=dataset)), split)
    (print_json if as_json else print_scores)(scores)
