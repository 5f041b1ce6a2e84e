"""Questions with a parser's programs. Those that it declines get none."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import Entry
from nmn_core.base.cache_keys import core_entry
from nmn_core.base.console import listed, track
from nmn_core.base.files import write_text
from nmn_core.base.registry import registry
from nmn_core.data.data import Data, write_questions
from nmn_core.data.questions import Questions
from nmn_core.runs.parser import Parser
from nmn_schemas import Example, ModuleSpec, NmnError, Program, has_words
from nmn_schemas.program import possible_answer
from nmn_schemas.program_text import format_step

BLOCK = 4096  # questions parsed, or answered, between two saves
PART = 2048  # of a block, for one process


def require_texts(questions: Questions, rows: np.ndarray, where: str) -> None:
    if blank := [each.id for row in rows if not has_words((each := questions[row]).question)]:
        raise NmnError(
            f"{where}: {len(blank):,} question(s), such as {blank[0]!r}, have no words for the parser to read. "
            "Add their text, or leave out --parser."
        )


Reading = tuple[Program, str | None]  # of a question: its program, and why the parser declines it, if it does
_STORED = TypeAdapter(list[Reading], config={"defer_build": True})


def _read(parser: Parser, questions: list[str]) -> list[Reading]:
    programs = parser.parse(questions)
    return [(program, refusal(parser, text, program)) for text, program in zip(questions, programs, strict=True)]


def refusal(parser: Parser, question: str, program: Program) -> str | None:
    """The parser's objection, or that it means another module than the one that now has the name."""
    for name in (step.module for step in program):
        if parser.grammar.modules[name].gives_way and parser.grammar.modules[name] is not registry().find(
            ModuleSpec, name
        ):
            return f"its program needs the module {name}, which has given way to another plugin"
    return parser.objection(question, program)


def with_programs(
    parser: Parser, examples: list[Example], modules: Collection[str] | None, replacing: bool
) -> tuple[list[Example], dict[str, str]]:
    """The examples that can run on `modules`, and by id why each other one is declined.

    Unless `replacing`, the dataset's own programs stay. Several processes share the work.
    """
    texts, hardware = [each.question for each in examples if replacing or each.program is None], parser.hardware
    parts = [texts[first : first + PART] for first in range(0, len(texts), PART)]
    shares = hardware.gather([_read(parser, part) for part in parts[hardware.rank :: hardware.processes]])
    readings = (each for at in range(len(parts)) for each in shares[at % len(shares)][at // len(shares)])
    declined: dict[str, str] = {}
    return list(_accepted(examples, readings, modules, replacing, declined)), declined


def _accepted(
    examples: Iterable[Example],
    readings: Iterator[Reading],
    modules: Collection[str] | None,
    replacing: bool,
    declined: dict[str, str],
) -> Iterator[Example]:
    """It notes the others in `declined`. A dataset's object ids go with the programs that they are for."""
    for example in examples:
        if example.program is not None and not replacing:
            yield example
            continue
        program, reason = next(readings)
        if reason := reason or lacking_modules(program, modules):
            declined[example.id] = reason
        else:
            yield replace(example, program=program, objects={}, attribute_types={})


def lacking_modules(program: Program, modules: Collection[str] | None) -> str | None:
    lacking = sorted({step.module for step in program if modules is not None and step.module not in modules})
    return f"its program needs {' and '.join(lacking)}, which this run does not have" if lacking else None


def parsed_entry(parser: Parser, given: Questions, modules: Collection[str] | None) -> Entry:
    return core_entry("parsed", [given.digest, parser.key, modules and sorted(modules)])


def training_questions(parser: Parser, data: Data, modules: Collection[str] | None) -> tuple[Questions, dict[str, str]]:
    """The training questions with a program each, and by id why each other one is left out."""
    given = data.questions(*data.train_splits)

    def write(folder: Path) -> None:
        declined: dict[str, str] = {}
        readings = (each for block in blocks for each in _STORED.validate_json(block.read_bytes()))
        accepted = _accepted(given, readings, modules, False, declined)
        folder.mkdir()
        examples = filter(None, (_answerable(each, data, declined) for each in accepted))
        write_questions(folder / "questions.h5", examples, f"{data.location}, less what the parser declines,")
        write_text(folder / "declined.json", json.dumps(declined))

    blocks = _parsed_blocks(parser, given, np.flatnonzero(given.step_counts == 0))
    folder = parsed_entry(parser, given, modules).get(write)
    return Questions(Arrays.open(folder / "questions.h5")), json.loads((folder / "declined.json").read_bytes())


def _parsed_blocks(parser: Parser, questions: Questions, rows: np.ndarray) -> list[Path]:
    """Each is an entry of the cache, so a stop loses one of them, and several processes share them."""

    def write(first: int, path: Path) -> None:
        texts = [questions[row].question for row in rows[first : first + BLOCK]]
        path.write_bytes(_STORED.dump_json(_read(parser, texts)))

    firsts = range(0, len(rows), BLOCK)
    paths = {
        first: core_entry("parsed.json", [questions.digest, parser.key, first]).get(partial(write, first))
        for first in track(parser.hardware.in_turn(firsts), "Parsing", len(firsts))
    }
    return [paths[first] for first in firsts]


def _answerable(example: Example, data: Data, declined: dict[str, str]) -> Example | None:
    """A program that cannot give the known answer is not the question's, and would teach the wrong thing."""
    assert example.program
    last = example.program[-1]
    if example.answer is None:
        return example
    if answer := possible_answer(example.answer, last, data.installed[last.module], not data.spec.noisy):
        return replace(example, answer=answer)
    declined[example.id] = f"its program ends in {format_step(last)}, which cannot give the answer {example.answer!r}"
    return None


def declined_note(declined: Mapping[str, str], fate: str, most: int = 5) -> str:
    lines = [f"{identifier}: {reason}" for identifier, reason in declined.items()]
    return listed(f"The parser declines {len(declined):,} question(s), which {fate}:", lines, most)
