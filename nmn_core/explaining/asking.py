"""One question of the user's own, about an image of the data or a picture file."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nmn_core.base.registry import registry
from nmn_core.data.box_files import BoxFile
from nmn_core.data.data import Data
from nmn_core.data.pictures import StoredPicture, given_picture, image_id, open_picture
from nmn_core.data.questions import Questions
from nmn_core.data.regions import OneImage
from nmn_core.data.wording import as_question, phrases_of
from nmn_core.explaining.declining import beyond_the_run, impossible_answer, missing_object
from nmn_core.explaining.inspection import Forced, Inspection, illustrate, inspect_rows, intervened
from nmn_core.features.extraction import Extraction
from nmn_core.network.inputs import ImageSource
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.parsed_questions import lacking_modules
from nmn_core.runs.parser import Parser, checked_question
from nmn_core.runs.parser_loading import opened_parser
from nmn_schemas import Example, ModuleSpec, NmnError, Program, parse_program
from nmn_schemas.errors import sentence
from nmn_schemas.program import check_program, sorted_options


def ask(
    run: FrozenRun,
    image: Any,
    question: str | None,
    program: Program | str | None,
    parser: Parser | str | Path | None,
    data: Callable[[], Data],
    boxes: Path | None = None,
    force: Forced | None = None,
) -> Inspection:
    """A text `image` is a picture file if there is one, or else an id. The data is opened only for an id."""
    if program is not None and parser is not None:
        raise NmnError("Give --parser or --program, not both: a program skips the parser.")
    if question is None and (program is None or "program" not in run.spec.reads):
        raise NmnError('Give a question after the image, such as "What color is the cup?", or a --program.')
    if "program" not in run.spec.reads and (program is not None or parser is not None):
        raise NmnError(f"The model {run.spec.name!r} of {run.path} reads no program. Leave out --parser and --program.")
    text = None if question is None else checked_question(question).capitalize()
    is_text = isinstance(image, str | int | Path)
    path = Path(str(image)) if is_text and Path(str(image)).is_file() else None
    if boxes and path is None:
        raise NmnError(
            "--boxes goes with a picture file" + (f", and there is no file {str(image)!r}." if is_text else ".")
        )
    name = image_id(path.name) if path else str(image).strip() if is_text else "picture"
    picture = path if is_text else image if isinstance(image, bytes) else given_picture(image)
    # The image comes first: where a run cannot take it at all, asking for a parser would lead the user astray.
    found = data_image(run, data(), name) if picture is None else _own_picture(run, name, picture, boxes)
    if program is not None:
        seen = inspect_example(run, program_example(program, name, text), found, force)
        if seen.reason:
            raise NmnError(f"The program cannot run on {run.path}: {sentence(seen.reason)}")
    else:
        seen = _from_words(run, Example("asked", name, text or ""), parser, found, force)
    seen.decline(missing_object(run, seen) or impossible_answer(run, seen))
    return seen


def _from_words(
    run: FrozenRun, example: Example, given: Parser | str | Path | None, found: ImageSource, force: Forced | None
) -> Inspection:
    # A model that rewrites programs may also be able to make one from the words.
    if "program" not in run.spec.reads or given is None and rewritten(Questions.of([example]), run.config)[0].program:
        return inspect_example(run, example, found, force)
    parser = run.asking_parser if given is None else opened_parser(given, run.hardware)
    if parser is None:
        raise NmnError(
            f"{run.path} runs programs, so the question needs one. Give --parser DIR (`nmn parser train --data "
            f"{shlex.quote(run.config.data)} --out DIR` makes one), or write it yourself, as in "
            "--program 'QueryAttr[color](Select[cup])'."
        )
    program = parser.parse([example.question])[0]
    parsed = program_example(program, example.image, example.question)
    lacking = lacking_modules(program, None if run.model.rewrite else run.record.modules)
    if lacking:
        seen = Inspection(parsed, None, 0.0, [], None)
        illustrate([seen], found)
    else:
        seen = inspect_example(run, parsed, found, force)
    seen.decline(parser.objection(example.question, program) or lacking)
    return seen


def program_example(program: Program | str, image: str, question: str | None) -> Example:
    """Without a `question`, the encoder reads the program put into English."""
    modules = registry().all(ModuleSpec)
    checked = check_program(
        parse_program(program) if isinstance(program, str) else program, modules, registry().final_types()
    )
    steps = tuple(sorted_options(step, modules[step.module]) for step in checked)
    return Example("asked", image, question or as_question(phrases_of(steps, modules)[-1]), steps)


def inspect_example(run: FrozenRun, example: Example, found: ImageSource, force: Forced | None = None) -> Inspection:
    """It is declined if it has words that the run cannot know, or asks for an answer that the run lacks."""
    inputs = run.inputs(rewritten(Questions.of([example]), run.config), found)
    seen = next(inspect_rows(run, inputs, np.arange(1)))
    if force:
        seen = intervened(run, inputs, seen, force)
    illustrate([seen], found)
    seen.decline(beyond_the_run(run, seen.example))
    return seen


def data_image(run: FrozenRun, data: Data, image: str) -> ImageSource:
    has_picture = data.has_picture(image)
    if not data.extracts(data.splits) or has_picture:
        found = run.image_source(data, data.splits, [image])
        if image in found.regions.counts if found.regions else has_picture:
            return found
    known = next(
        (
            each
            for split in [*filter(data.splits.__contains__, data.train_splits), *data.splits]
            for each in data.examples(split)
        ),
        None,
    )
    example = f", whose ids look like {known.image!r}" if known else ""
    raise NmnError(f"{image!r} is neither a picture file nor an image of {data.location}{example}.")


def _own_picture(run: FrozenRun, image: str, stored: StoredPicture, boxes: Path | None) -> ImageSource:
    picture = stored if isinstance(stored, Image.Image) else open_picture(stored)
    if "regions" not in run.spec.reads:
        if boxes:
            raise NmnError(f"The model {run.spec.name!r} of {run.path} reads no regions. Leave out --boxes.")
        return ImageSource(None, lambda _: picture)
    extraction = _extraction_of(run, boxes is not None)
    given = BoxFile(boxes).boxes(stored, picture.size) if boxes and isinstance(stored, Path) else None
    source = OneImage(image, extraction.recipe.name, extraction.regions(image, stored, given))
    run.check_regions(source, [image])
    return ImageSource(source, lambda _: picture)


def _extraction_of(run: FrozenRun, given_boxes: bool) -> Extraction:
    """The very extractor that made the run's training regions, or a refusal."""
    name, extraction = run.record.extractor or "", run.extraction
    if extraction is None:
        raise NmnError(
            f"{run.path} cannot take a picture file. It was trained on regions from {name!r}, which "
            "`nmn features extract` does not make, and another extractor's features would give wrong answers with no "
            "sign of it. Give the id of an image in its data, or train on regions from `nmn features extract`."
        )
    if given_boxes and not extraction.given_boxes:
        raise NmnError(f"{run.path} was trained on the boxes that {extraction.spec.name} finds. Leave out --boxes.")
    if extraction.given_boxes and not given_boxes:
        raise NmnError(f"{run.path} was trained on boxes from a file, so it needs this picture's too. Give --boxes.")
    if not run.takes_regions_of(extraction.recipe.name):
        raise NmnError(
            f"The extractor {extraction.spec.name!r} has changed since it made the regions that {run.path} was trained "
            "on. Put its earlier weights or code back, raise its `revision` for a fix, or extract and train again."
        )
    return extraction
