from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmn_cli import options
from nmn_cli.output import examples, group, percent, print_json

app = group(
    "Train and try the parser, which turns a question into its program.",
    epilog=examples("nmn parser train --out runs/parser", 'nmn parser parse runs/parser "Is the circle red?"'),
)
ParserPath = Annotated[Path, Argument(metavar="DIR", help="A parser's folder.", show_default=False)]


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
    assignments: options.Assignments = None,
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
    from nmn_core.console import console, say

    if "data" not in settings and not resume:
        say("No --data was given, so this trains on the built-in demo. For GQA: nmn parser train --data path/to/gqa")
    from nmn_core.parsers.parser_training import train_parser
    from nmn_core.parsers.parsing import ParserFolder

    folder = ParserFolder(train_parser(out, resume, settings))
    if not console.quiet:  # One process of several speaks.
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
    from nmn_core.hardware import Hardware
    from nmn_core.parsers.parser_evaluation import evaluate_parser, parser_data
    from nmn_core.parsers.parsing import load_parser

    parser = load_parser(path, Hardware(device or "auto"))
    report = evaluate_parser(parser, parser_data(parser, data, dataset), split)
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
    from nmn_core.hardware import Hardware
    from nmn_core.parsers.parsing import load_parser
    from nmn_schemas import format_program

    programs = list(map(format_program, load_parser(path, Hardware(device or "auto")).parse(questions)))
    if as_json:
        print_json([{"question": each, "program": text} for each, text in zip(questions, programs, strict=True)])
    else:
        print("\n".join(programs))


def _print_report(report: dict[str, Any]) -> None:
    left_out = f", and {report['left_out']:,} more that lack a text or a program" * bool(report["left_out"])
    print(f"{report['split']}: {report['questions']:,} questions{left_out}")
    print(f"  exact match {percent(report['exact_match'])}, well typed {percent(report['well_typed'])}")
    unseen = f"{percent(report['unseen_exact_match'])} on the {report['unseen_questions']:,}"
    print(f"  exact match {unseen} questions whose text is not in the training set")
    if report["seen"]:
        print(f"  SEEN DATA: {report['seen']}, so this is not a fair test")
