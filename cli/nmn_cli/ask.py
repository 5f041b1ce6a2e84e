"""`nmn ask`, `nmn find` and `nmn verify`, which differ only in the words that they take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nmn_cli import options
from nmn_cli.output import group
from nmn_core import kit
from nmn_schemas import NmnError

if TYPE_CHECKING:
    from nmn_core import Inspection

app = group()

Image = Annotated[
    str,
    Argument(
        metavar="IMAGE", help="A picture file, a folder of them, or an image id of the run's data.", show_default=False
    ),
]
Program = Annotated[str | None, Option(metavar="TEXT", help="The program to run. It skips the parser.")]
Force = Annotated[
    list[str] | None,
    Option(metavar="STEP=VALUE", help="A value in place of a step's, such as 1=0,2 or 3=true. May be repeated."),
]
Boxes = Annotated[
    Path | None, Option(metavar="FILE", help="The picture's boxes, for a run trained on boxes from a file.")
]
Out = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also draw the trace, as .html, .png, .pdf or .svg, or write a .csv table."),
]


def _add_command(name: str, words: str, summary: str, *examples: str) -> None:
    """`name` is also that of the run's method."""

    @app.command(name, help=summary, epilog=kit.examples(*examples))
    def command(
        path: options.RunPath,
        image: Image,
        text: Annotated[
            str | None, Argument(metavar=words, help="In quotes. With --program it may be left out.")
        ] = None,
        parser: options.Parser = None,
        program: Program = None,
        force: Force = None,
        boxes: Boxes = None,
        out: Out = None,
        data: options.Data = None,
        dataset: options.Dataset = None,
        regions: options.Regions = None,
        any_regions: options.AnyRegions = False,
        encoder: options.MovedEncoder = None,
        device: options.Device = None,
        assignments: options.RunSettings = None,
        overwrite: options.OverwriteTrace = False,
        as_json: options.Json = False,
    ) -> None:
        if out:
            kit.check_destination(out, overwrite)
        if out and kit.is_figure(out) and Path(image).is_dir():
            raise NmnError("A figure shows one picture. For a folder, give --out a .csv table or an .html page.")
        run = options.opened_run(path, device, encoder, any_regions, assignments)
        if Path(image).exists() and (data or dataset or regions):
            raise NmnError(
                f"{image} is a picture file or a folder, so no data is read. Leave out --data, --dataset and --regions."
            )
        opened = run.data(data, dataset, regions) if data or dataset or regions else None
        result = getattr(run, name)(
            image, text, parser=parser, program=program, data=opened, boxes=boxes, force=_forced(force or [])
        )
        _show(result, as_json)
        if out:
            result.save(out, overwrite)
            kit.say(f"Wrote {out}")


_add_command(
    "ask",
    "QUESTION",
    "Answer one question, and print the program, each step and the answer's confidence.",
    'nmn ask zero-shot kitchen.jpg "Is there a cup?" --out trace.html',
    'nmn ask zero-shot photos "How many people are there?" --out people.csv',
    'nmn ask runs/demo test-0 "What color is the star?" --parser runs/parser',
    "nmn ask runs/demo test-0 --program 'Count(Select[polygon])' --out count.png",
)
_add_command(
    "find",
    "PHRASE",
    "Find what a phrase describes, and print its boxes and each step towards them.",
    'nmn find zero-shot street.jpg "the man left of the red car" --out trace.png',
    'nmn find zero-shot photos "the largest dog" --out dogs.csv',
)
_add_command(
    "verify",
    "STATEMENT",
    "Check a statement, and show which part of it fails.",
    'nmn verify zero-shot room.jpg "two cats on a sofa and no dog"',
    'nmn verify zero-shot photos "at least three people" --out checked.csv',
)


def _show(result: Any, as_json: bool) -> None:
    from nmn_core import Explanation

    is_folder = isinstance(result, Explanation)
    if as_json:
        kit.print_json(list(map(_as_json, result)) if is_folder else _as_json(result))
    elif not is_folder:
        print(result)
    else:
        _, columns, rows = result.table
        shown = [place for place, column in enumerate(columns) if column != "question"]
        kit.print_table([columns[place] for place in shown], ([row[place] for place in shown] for row in rows))


def _forced(assignments: list[str]) -> dict[int, str]:
    forced = {}
    for assignment in assignments:
        number, equals, value = (part.strip() for part in assignment.removeprefix("#").partition("="))
        if not equals or not number.isdecimal() or int(number) in forced:
            raise NmnError(
                f"--force takes STEP=VALUE, once for a step of the trace, such as 1=0,2; not {assignment!r}."
            )
        forced[int(number)] = value
    return forced


def _as_json(seen: "Inspection") -> dict[str, Any]:
    return {
        "question": seen.example.question,
        "image": seen.example.image,
        "program": seen.program,
        "answer": seen.answer,
        "reason": seen.reason,
        "confidence": seen.confidence,
        "answers": dict(seen.answers),
        **({} if seen.found is None else {"found": [each._asdict() for each in seen.found]}),
        "failing": [{"step": step, "program": part} for step, part in seen.failing.items()],
        "boxes": None if seen.boxes is None else seen.boxes.tolist(),
        "steps": [
            {**each.step._asdict(), "type": each.type, "forced": each.forced, **vars(each.display)}
            for each in seen.steps
        ],
    }
