"""Chooses questions of a dataset, and sets the teacher's values and the step to blame beside their traces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nmn_core.console import progress
from nmn_core.datasets.data import Data
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.scene_store import SceneStore
from nmn_core.datasets.splits import scored_split, split_questions
from nmn_core.encoding.inputs import Imagery
from nmn_core.explaining.asking import opened_parser
from nmn_core.explaining.inspection import Inspection, illustrate, inspect_rows
from nmn_core.explaining.trace_files import save_traces
from nmn_core.explaining.trace_page import notebook_html
from nmn_core.parsers.parsing import Parser
from nmn_core.run import Run, rewritten
from nmn_core.scores.blame import blame
from nmn_core.scores.evaluation import teacher_guide
from nmn_core.scores.prediction import require_texts, with_parsed_programs
from nmn_schemas import Example, NmnError
from nmn_schemas.errors import suggest
from nmn_schemas.program import canonical

DEFAULT_LIMIT = 200
QUESTIONS_AT_ONCE = 256


@dataclass(repr=False)
class Explanation:
    """The traces of some questions. It indexes and iterates as their list."""

    inspections: list[Inspection]
    title: str
    selection: str  # which questions these are, in words

    def __len__(self) -> int:
        return len(self.inspections)

    def __iter__(self) -> Iterator[Inspection]:
        return iter(self.inspections)

    def __getitem__(self, index: int) -> Inspection:
        return self.inspections[index]

    def __repr__(self) -> str:
        return f"<Explanation of {self.title}: {self.selection}>"

    def _repr_html_(self) -> str:
        return notebook_html(self.inspections)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Writes an .html page or, of one question, a .png, .pdf or .svg figure."""
        save_traces(Path(path), self.inspections, self.title, self.selection, overwrite)


def explain(
    run: Run,
    data: Data,
    split: str | None = None,
    questions: Sequence[str] = (),
    wrong: bool = False,
    modules: Sequence[str] = (),
    limit: int | None = None,
    parser: Parser | str | Path | None = None,
) -> Explanation:
    """The first `limit` questions that pass the filters. Only as many are run as it takes to find them."""
    limit = limit or len(questions) or DEFAULT_LIMIT
    wanted = _module_names(run, modules)
    if questions:
        examples, splits = _named(run, data, split, questions)
        rows, where = np.arange(len(examples)), "named by id"
    else:
        split = scored_split(data, split)
        examples, splits, rows = split_questions(data, split, run.images.heldout)
        where = f"of the split {split}"
    if wrong and (examples.answer[rows] < 0).all():
        raise NmnError(f"The questions {where} have no answers, so none can be told wrong. Leave out --wrong.")
    writer = None if parser is None else opened_parser(parser, run)
    imagery, scenes = run.imagery(data, splits), data.scenes(*splits)
    found: list[Inspection] = []
    size = QUESTIONS_AT_ONCE if wrong or wanted else min(limit, QUESTIONS_AT_ONCE)
    with progress("Explaining", min(limit, len(rows))) as advance:
        for first in range(0, len(rows), size):
            chunk = [examples[row] for row in rows[first : first + size]]
            kept = _explain_chunk(run, data, imagery, scenes, chunk, writer, wrong, wanted, limit - len(found))
            found += kept
            advance(len(kept))
            if len(found) == limit:
                break
    illustrate(found, imagery)
    conditions = ["answered wrongly"] * wrong + [f"using {' or '.join(sorted(wanted))}"] * bool(wanted)
    selection = f"{len(rows):,} question{'s' * (len(rows) > 1)} {where}"
    if conditions or len(found) < len(rows):
        some = f"{'The first ' * (len(found) == limit < len(rows))}{len(found):,} {' and '.join(conditions)}"
        selection = f"{some.strip()}, among the {selection}" if conditions else f"{some.strip()} of the {selection}"
    selection += ", with a parser's programs" * (writer is not None)
    shown = {each.example.image for each in found}
    if data.spec.name == run.config.dataset and (trained := shown.intersection(run.images.trained)):
        selection += f". The run was trained on {len(trained):,} of the {len(shown):,} image(s) shown"
    return Explanation(found, run.path.resolve().name, selection)


def _explain_chunk(
    run: Run,
    data: Data,
    imagery: Imagery,
    scenes: SceneStore,
    given: list[Example],
    parser: Parser | None,
    wrong: bool,
    modules: set[str],
    most: int,
) -> list[Inspection]:
    parsed = given if parser is None else _parsed(run, data, parser, given)
    table = rewritten(Questions.of(parsed), run.config)
    uses = [not modules or any(step.module in modules for step in each.program or ()) for each in table]
    rows, inputs = np.flatnonzero(uses), run.inputs(table, imagery)
    modular = "program" in run.spec.reads
    seen = inspect_rows(run, inputs, rows, teacher_guide(run, data, inputs, scenes, None) if modular else None)
    kept = [(row, each) for row, each in zip(rows, seen, strict=True) if not wrong or each.right is False][:most]
    faulty = {row: each for row, each in kept if each.right is False and _blamable(each, scenes)}
    if faulty:
        steps = blame(run, inputs, teacher_guide(run, data, inputs, scenes, run.matcher), np.array(list(faulty)))
        for each, step in zip(faulty.values(), steps.tolist(), strict=True):
            each.blamed = step
    for row, each in kept:
        each.gold_program = None if parsed[row] is given[row] else given[row].program
    return [each for _, each in kept]


def _blamable(inspection: Inspection, scenes: SceneStore) -> bool:
    """Where the teacher knows only the answer, the last step would take the blame for every other."""
    known = any(each.teacher for each in inspection.steps[:-1]) or len(inspection.steps) == 1
    return known and inspection.example.image in scenes


def _parsed(run: Run, data: Data, parser: Parser, examples: list[Example]) -> list[Example]:
    """Where the parser writes the dataset's own program, the example stays, with the object ids for the teacher."""
    table, rows = Questions.of(examples), np.arange(len(examples))
    require_texts(table, rows, data.location)
    return [
        given if given.program and canonical(given.program, data.installed) == parsed.program else parsed
        for given, parsed in zip(examples, with_parsed_programs(run, parser, table, rows), strict=True)
    ]


def _module_names(run: Run, names: Sequence[str]) -> set[str]:
    known = {name.lower(): name for name in run.record.modules}
    for name in names:
        if name.strip().lower() not in known:
            raise NmnError(f"{run.path} has no module {name!r}. {suggest(name, known.values())}".strip())
    return {known[name.strip().lower()] for name in names}


def _named(run: Run, data: Data, split: str | None, ids: Sequence[str]) -> tuple[Questions, list[str]]:
    """Without a `split`, an id is looked for in the reported split, and then among the training questions."""
    found: dict[str, Example | None] = dict.fromkeys(str(each).strip() for each in ids)
    trained = set(data.train_splits) <= set(data.splits)
    places = [split] if split else [data.report_split] * bool(data.report_split) + [None] * trained
    searched: list[str] = []
    for place in places:
        if place:
            table, splits, _ = split_questions(data, place, run.images.heldout)
        else:
            table, splits = data.questions(*data.train_splits), data.train_splits
        searched += splits
        found |= {key: table[row] for key in found if not found[key] and (row := table.find(key)) is not None}
        if all(found.values()):
            return Questions.of(filter(None, found.values())), searched
    raise NmnError(
        f"{data.location} has no question {next(key for key in found if not found[key])!r} in "
        f"{', '.join(searched) or 'its usual splits'}. Check the id, or name its --split: {', '.join(data.splits)}."
    )
