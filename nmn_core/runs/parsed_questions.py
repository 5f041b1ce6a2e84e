"""Questions with a parser's programs. Those that it declines get none."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import cached
from nmn_core.base.console import track
from nmn_core.base.files import write_text
from nmn_core.data.data import Data, write_questions
from nmn_core.data.questions import Questions
from nmn_core.runs.parser import Parser
from nmn_schemas import Example, NmnError, Program, has_words
from nmn_schemas.program import possible_answer
from nmn_schemas.program_text import format_step

BLOCK = 4096  # questions parsed, or answered between two saves


def require_texts(questions: Questions, rows: np.ndarray, where: str) -> None:
    if blank := [each.id for row in rows if not has_words((each := questions[row]).question)]:
        raise NmnError(
            f"{where}: {len(blank):,} question(s), such as {blank[0]!r}, have no words for the parser to read. "
            "Add their text, or leave out --parser."
        )


def with_programs(
    parser: Parser, examples: list[Example], modules: Collection[str] | None, replacing: bool
) -> tuple[list[Example], dict[str, str]]:
    """The examples that can run on `modules`, and by id why each other one is declined.

    Unless `replacing`, the dataset's own programs stay. Its object ids go with the programs that they are for.
    """
    wanted = [place for place, each in enumerate(examples) if replacing or each.program is None]
    programs = dict(zip(wanted, parser.parse([examples[place].question for place in wanted]), strict=True))
    accepted, declined = [], {}
    for place, example in enumerate(examples):
        if (program := programs.get(place)) is None:
            accepted.append(example)
        elif reason := parser.decline(example.question, program) or lacking_modules(program, modules):
            declined[example.id] = reason
        else:
            accepted.append(replace(example, program=program, objects={}, attribute_types={}))
    return accepted, declined


def lacking_modules(program: Program, modules: Collection[str] | None) -> str | None:
    lacking = sorted({step.module for step in program if modules is not None and step.module not in modules})
    return f"its program needs {' and '.join(lacking)}, which this run does not have" if lacking else None


def training_questions(parser: Parser, data: Data, modules: Collection[str] | None) -> tuple[Questions, dict[str, str]]:
    """The training questions with a program each, and by id why each other one is left out."""
    given = data.questions(*data.train_splits)

    def write(folder: Path) -> None:
        declined: dict[str, str] = {}

        def examples() -> Iterator[Example]:
            for first in track(firsts := range(0, len(given), BLOCK), "Parsing", len(firsts)):
                block = [given[row] for row in range(first, min(first + BLOCK, len(given)))]
                accepted, reasons = with_programs(parser, block, modules, replacing=False)
                declined.update(reasons)
                yield from filter(None, (_answerable(each, data, declined) for each in accepted))

        require_texts(given, np.flatnonzero(given.step_counts == 0), data.location)
        folder.mkdir()
        write_questions(folder / "questions.h5", examples(), f"{data.location}, less what the parser declines,")
        write_text(folder / "declined.json", json.dumps(declined))

    folder = cached("parsed", [given.digest, parser.key, modules and sorted(modules)], write)
    return Questions(Arrays.open(folder / "questions.h5")), json.loads((folder / "declined.json").read_bytes())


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
    lines = [f"  {identifier}: {reason}" for identifier, reason in islice(declined.items(), most)]
    more = [f"  and {len(declined) - most:,} more"] if len(declined) > most else []
    return "\n".join([f"The parser declines {len(declined):,} question(s), which {fate}:", *lines, *more])
