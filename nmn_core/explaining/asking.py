"""One question of the user's own, about an image of the data or a picture file."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.base.registry import registry
from nmn_core.data.data import Data
from nmn_core.data.questions import Questions
from nmn_core.data.wording import as_question, phrases_of
from nmn_core.explaining.asked_images import image_to_ask_about
from nmn_core.explaining.declining import beyond_the_run, impossible_answer, mere_guess, missing_object
from nmn_core.explaining.endings import FIND, Task, as_yes_or_no, end_after, own_length, truth_of
from nmn_core.explaining.inspection import Forced, Inspection, illustrate, inspect_rows, intervened
from nmn_core.network.inputs import ImageSource
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.parsed_questions import lacking_modules, refusal
from nmn_core.runs.parser import Parser, checked_question
from nmn_core.runs.parser_loading import opened_parser
from nmn_schemas import Example, ModuleSpec, NmnError, Program, ValueTypeSpec, parse_program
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
    task: Task | None = None,
) -> Inspection:
    """With a `task`, the `question` is its phrase or statement."""
    if program is not None and parser is not None:
        raise NmnError("Give --parser or --program, not both: a program skips the parser.")
    if "program" not in run.spec.reads and (task or program is not None or parser is not None):
        remedy = "Ask it a question with `nmn ask`" if task else "Leave out --parser and --program"
        raise NmnError(f"The model {run.spec.name!r} of {run.path} reads no program. {remedy}.")
    if question is None and program is None:
        noun, sample = (task.noun, task.example) if task else ("question", "What color is the cup?")
        raise NmnError(f'Give a {noun} after the image, such as "{sample}", or a --program.')
    text = None if question is None else checked_question(question).capitalize()
    if task and text:
        text = task.question.format(text.lower().rstrip(" .!?"))
    # The image comes first: where a run cannot take it at all, asking for a parser would lead the user astray.
    name, found = image_to_ask_about(run, image, data, boxes)
    if program is None:
        seen = _from_words(run, Example("asked", name, text or ""), parser, found, force)
        length = own_length(seen.example.program or (), task) if task else None
    else:
        example, length = program_example(run, program, name, text, task)
        seen = inspect_example(run, example, found, force)
        if seen.reason:
            raise NmnError(f"The program cannot run on {run.path}: {sentence(seen.reason)}")
    seen.decline(missing_object(run, seen) or mere_guess(run, seen) or impossible_answer(run, seen))
    if length and seen.steps:
        end_after(seen, length)
    elif task:
        seen.decline(seen.reason or f'this does not read as a {task.noun}, such as "{task.example}"')
        seen.found = [] if task is FIND else None
    if task and question:
        seen.example = replace(seen.example, question=question.strip())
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
    doubt = parser.doubt(example.question, program)
    parsed, reason = replace(example, program=program), refusal(parser, example.question, program)
    lacking = lacking_modules(program, None if run.model.rewrite else run.record.modules)
    if lacking or not _can_run(parser, program):
        seen = Inspection(parsed, None, 0.0, [], None)
        illustrate([seen], found)
    else:
        seen = inspect_example(run, parsed, found, force)
    seen.doubt(run.calibration, doubt)
    seen.decline(reason or lacking)
    return seen


def _can_run(parser: Parser, program: Program) -> bool:
    """A declined program still shows its steps, unless its modules or its closed slots are amiss."""
    specs = [parser.grammar.modules[step.module] for step in program]
    pairs = (
        pair for step, spec in zip(program, specs, strict=True) for pair in zip(spec.slots, step.arguments, strict=True)
    )
    is_installed = all(spec is registry().find(ModuleSpec, spec.name) for spec in specs if spec.gives_way)
    return is_installed and not any(slot.objection(word) for slot, word in pairs)


def program_example(
    run: FrozenRun, program: Program | str, image: str, question: str | None, task: Task | None = None
) -> tuple[Example, int | None]:
    """The example, and the program's own length if steps were added to give an answer.

    Without a `question`, the encoder reads the program put into English.
    """
    modules = registry().all(ModuleSpec)
    own = check_program(parse_program(program) if isinstance(program, str) else program, modules, final=())
    if task and truth_of(own[-1]) is not task.truth:
        endings = [name for name, spec in registry().all(ValueTypeSpec).items() if spec.truth is task.truth]
        check_program(own, modules, endings)
    whole = as_yes_or_no(own, {} if run.model.rewrite else run.model.blueprint.modules)
    check_program(whole, modules, registry().final_types())
    steps = tuple(sorted_options(step, modules[step.module]) for step in whole)
    example = Example("asked", image, question or as_question(phrases_of(steps, modules)[-1]), steps)
    return example, len(own) if len(whole) > len(own) else None


def inspect_example(run: FrozenRun, example: Example, found: ImageSource, force: Forced | None = None) -> Inspection:
    """It is declined if it has words that the run cannot know, or asks for an answer that the run lacks."""
    inputs = run.inputs(rewritten(Questions.of([example]), run.config), found)
    seen = next(inspect_rows(run, inputs, np.arange(1)))
    if force:
        seen = intervened(run, inputs, seen, force)
    illustrate([seen], found)
    seen.decline(beyond_the_run(run, seen.example))
    return seen
