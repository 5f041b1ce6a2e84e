from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nmn_cli import options
from nmn_cli.output import group
from nmn_core import kit
from nmn_core.kit import examples, print_json
from nmn_schemas import NmnError

if TYPE_CHECKING:
    from nmn_core import Inspection

app = group()

Overwrite = Annotated[bool, Option("--overwrite", help="Replace an --out file that is not an earlier trace.")]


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
    overwrite: Overwrite = False,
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


@app.command(
    epilog=examples(
        'nmn ask runs/demo test-0 "What color is the star?" --parser runs/parser',
        "nmn ask runs/demo test-0 --program 'Count(Select[polygon])' --out count.png",
        'nmn ask zero-shot kitchen.jpg "Is there a cup?" --out trace.html',
    )
)
def ask(
    path: options.RunPath,
    image: Annotated[
        str, Argument(metavar="IMAGE", help="An image id of the run's data, or a picture file.", show_default=False)
    ],
    question: Annotated[
        str | None, Argument(metavar="QUESTION", help="In quotes. With --program it may be left out.")
    ] = None,
    parser: options.Parser = None,
    program: Annotated[str | None, Option(metavar="TEXT", help="The program to run. It skips the parser.")] = None,
    force: Annotated[
        list[str] | None,
        Option(metavar="STEP=VALUE", help="A value in place of a step's, such as 1=0,2 or 3=true. May be repeated."),
    ] = None,
    boxes: Annotated[
        Path | None, Option(metavar="FILE", help="The picture's boxes, for a run trained on boxes from a file.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also draw the trace: .html, .png, .pdf or .svg.")] = None,
    data: options.Data = None,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    any_regions: options.AnyRegions = False,
    encoder: options.MovedEncoder = None,
    device: options.Device = None,
    assignments: options.RunSettings = None,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Answer one question, and print the program, each step and the answer's confidence."""

    if out:
        kit.check_destination(out, overwrite)
    run = options.opened_run(path, device, encoder, any_regions, assignments)
    if Path(image).is_file() and (data or dataset or regions):
        raise NmnError(f"{image} is a picture file, so no data is read. Leave out --data, --dataset and --regions.")
    opened = run.data(data, dataset, regions) if data or dataset or regions else None
    seen = run.ask(
        image, question, parser=parser, program=program, data=opened, boxes=boxes, force=_forced(force or [])
    )
    if as_json:
        print_json(_as_json(seen))
    else:
        print(seen)
    if out:
        seen.save(out, overwrite)
        kit.say(f"Wrote {out}")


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
        "boxes": None if seen.boxes is None else seen.boxes.tolist(),
        "steps": [
            {**each.step._asdict(), "type": each.type, "forced": each.forced, **vars(each.display)}
            for each in seen.steps
        ],
    }
