from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_cli.reports import print_caveats
from nmn_core.kit import Assignments, examples, percent, print_json, say
from nmn_schemas import sentence

app = group(
    "Train and try the parser, which turns a question into its program.",
    epilog=examples("nmn parser train --out runs/parser", 'nmn parser parse runs/parser "Is the circle red?"'),
)
ParserPath = Annotated[
    Path, Argument(metavar="DIR", help="A parser's folder, or a built-in one such as english.", show_default=False)
]


@app.command(
    epilog=examples(
        "nmn parser train --out runs/demo-parser",
        "nmn parser train --data ~/gqa --out runs/gqa-parser",
        "nmn parser train --resume --out runs/gqa-parser",
    )
)
def train(
    data: options.Data = None,
    parser: Annotated[
        str | None, Option(metavar="NAME", help="The parser plugin; generator by default. See `nmn plugins list`.")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH|local",
            help="The pretrained model to start from. `local` needs no download, and is the demo's default.",
        ),
    ] = None,
    dataset: options.Dataset = None,
    train_split: Annotated[list[str] | None, Option(help="A split to train on. May be repeated.")] = None,
    modules: options.Modules = None,
    config: options.ConfigFile = None,
    assignments: Assignments = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    device: options.Device = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The parser's folder. By default a new one under runs/.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from whatever the --out folder holds.")] = False,
) -> None:
    """Train a parser, and score it on questions about images that it has not seen."""
    settings = options.requested(
        config,
        assignments,
        data=data,
        parser=parser,
        encoder=encoder,
        dataset=dataset,
        train_splits=train_split,
        modules=modules,
        epochs=epochs,
        seed=seed,
        device=device,
    )
    trained = nmn_core.load_parser(nmn_core.train_parser(out, resume, settings), nmn_core.Hardware(device or "auto"))
    folder = trained.folder
    if trained.hardware.is_main:
        _print_report(folder.read_report())
        print(f'The parser is in {folder.path}. To try it: nmn parser parse {folder.quoted} "QUESTION"')


@app.command(
    "eval",
    epilog=examples("nmn parser eval runs/parser", "nmn parser eval runs/parser --data ~/gqa --split val --json"),
)
def evaluate(
    path: ParserPath,
    data: options.Data = None,
    split: options.Split = None,
    dataset: options.Dataset = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score a parser's programs against the dataset's, and show its first mistakes."""

    parser = nmn_core.load_parser(path, nmn_core.Hardware(device or "auto"))
    report = nmn_core.evaluate_parser(parser, data, split, dataset)
    if as_json:
        print_json(report)
        return
    _print_report(report)
    for each in report["mistakes"][:5]:
        print(f"\n{each['id']}: {each['question']}\n  parsed {each['parsed']}\n  gold   {each['gold']}")


@app.command(epilog=examples('nmn parser parse runs/parser "What color is the square?" "Is there a red star?"'))
def parse(
    path: ParserPath,
    questions: Annotated[list[str], Argument(metavar="QUESTION...", help="Each in quotes.", show_default=False)],
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Print each question's program, one a line, as `nmn ask --program` takes it."""
    from nmn_schemas import format_program

    parser = nmn_core.load_parser(path, nmn_core.Hardware(device or "auto"))
    parsed = [
        {"question": question, "program": format_program(program), "reason": parser.objection(question, program)}
        for question, program in zip(questions, parser.parse(questions), strict=True)
    ]
    if as_json:
        print_json(parsed)
        return
    for each in parsed:
        print(each["program"])
        if each["reason"]:
            say(f"`nmn ask` would decline {each['question']!r}: {sentence(each['reason'])}")


def _print_report(report: dict[str, Any]) -> None:
    left_out = f", and {report['left_out']:,} more that lack a text or a program" if report["left_out"] else ""
    print(f"{report['split']}: {report['questions']:,} questions{left_out}")
    print(f"  exact match {percent(report['exact_match'])}, well typed {percent(report['well_typed'])}")
    unseen = f"{percent(report['unseen_exact_match'])} on the {report['unseen_questions']:,}"
    print(f"  exact match {unseen} questions whose text is not in the training set")
    print_caveats(report)
