"""One question of the user's own, about an image of the data or a picture file."""

import shlex
from collections.abc import Callable
from pathlib import Path

from nmn_core.datasets.data import Data
from nmn_core.datasets.pictures import open_picture
from nmn_core.datasets.questions import Questions
from nmn_core.encoding.box_files import image_id
from nmn_core.encoding.extraction import OneImage, extractor_of
from nmn_core.encoding.inputs import Imagery
from nmn_core.explaining.inspection import Inspection, inspect_example, program_example
from nmn_core.parsers.parsing import Parser, checked_question, load_parser
from nmn_core.run import Run, rewritten
from nmn_schemas import Example, NmnError, Program


def ask(
    run: Run,
    image: str | Path,
    question: str | None,
    program: Program | str | None,
    parser: Parser | str | Path | None,
    data: Callable[[], Data],
    boxes: Path | None = None,
) -> Inspection:
    """`image` is a picture file if there is one, or else an id. The data is opened only for an id."""
    if program is not None and parser is not None:
        raise NmnError("Give --parser or --program, not both: a program skips the parser.")
    if question is None and program is None:
        raise NmnError('Give a question after the image, such as "What color is the cup?", or a --program.')
    text = None if question is None else checked_question(question).capitalize()
    path = Path(image)
    if not path.is_file() and boxes:
        raise NmnError(f"--boxes goes with a picture file, and there is no file {str(image)!r}.")
    name = image_id(path.name) if path.is_file() else str(image).strip()
    # The image comes first: where a run cannot take it at all, asking for a parser would lead the user astray.
    imagery = _picture_imagery(run, path, boxes) if path.is_file() else _data_imagery(run, data(), name)
    if parser is not None and "program" in run.spec.reads:
        program = opened_parser(parser, run).parse([text or ""])[0]
    example = Example("asked", name, text or "") if program is None else program_example(program, name, text)
    # A model that rewrites programs may also be able to make one from the words.
    if (
        "program" in run.spec.reads
        and program is None
        and not rewritten(Questions.of([example]), run.config)[0].program
    ):
        raise NmnError(
            f"{run.path} runs programs, so the question needs one. Give --parser DIR (`nmn parser train --data "
            f"{shlex.quote(run.config.data)} --out DIR` makes one), or write it yourself, as in "
            "--program 'QueryAttr[color](Select[cup])'."
        )
    return inspect_example(run, example, imagery)


def opened_parser(parser: Parser | str | Path, run: Run) -> Parser:
    return parser if isinstance(parser, Parser) else load_parser(parser, run.hardware)


def _data_imagery(run: Run, data: Data, image: str) -> Imagery:
    imagery = run.imagery(data, data.splits)
    if image in imagery.regions.counts if imagery.regions else Path(image).name == image and imagery.picture(image):
        return imagery
    known = next(iter(imagery.regions.counts if imagery.regions else run.images.trained))
    raise NmnError(
        f"{image!r} is neither a picture file nor an image of {data.location}, whose ids look like {known!r}."
    )


def _picture_imagery(run: Run, path: Path, boxes: Path | None) -> Imagery:
    picture, source = open_picture(path), None
    if "regions" in run.spec.reads:
        extractor = extractor_of(run, boxes)
        source = OneImage(path, extractor.name, extractor.regions(path, picture))
        run.check_regions(source)
    return Imagery(source, lambda _: picture)
