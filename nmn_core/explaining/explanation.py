"""Chooses questions of a dataset, and sets the teacher's values and the step to blame beside their traces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmn_core.base.console import progress, track
from nmn_core.data.data import Data
from nmn_core.data.questions import Questions
from nmn_core.explaining.asked_images import prepared_pictures
from nmn_core.explaining.inspection import Inspection, illustrate, inspect_rows
from nmn_core.explaining.trace_files import outcome_table, save_traces
from nmn_core.explaining.trace_page import notebook_html
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import opened_parser
from nmn_core.scores.evaluation import blame_rows, teacher_guide
from nmn_core.scores.prediction import parsed_rows, parser_for
from nmn_core.scores.seen import seen_by_run
from nmn_core.scores.tables import Table
from nmn_schemas import Example, NmnError, suggest
from nmn_schemas.program import canonical

DEFAULT_LIMIT = 200
QUESTIONS_AT_ONCE = 256
FEWEST_MISTAKES, MOST_SEARCHED = 10, 3000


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
        """Writes an .html page, a .csv table or, of one question, a .png, .pdf or .svg figure."""
        save_traces(Path(path), self.inspections, self.title, self.selection, overwrite)

    @property
    def table(self) -> Table:
        """Its `columns`, and its `rows`, one for each trace."""
        return outcome_table(self.inspections)


def ask_each(run: FrozenRun, folder: Path, boxes: Path | None, ask: Callable[[Path], Inspection]) -> Explanation:
    """Each trace goes by its picture's file name. Only the first ones keep their picture, which takes a megabyte."""
    paths, traces = prepared_pictures(run, folder, boxes), list[Inspection]()
    for number, path in enumerate(track(paths, "Asking", len(paths)), 1):
        seen = ask(path)
        seen.example = replace(seen.example, id=str(number), image=path.name)
        seen.picture = seen.picture if number <= DEFAULT_LIMIT else None
        traces.append(seen)
    return Explanation(traces, run.name, f"{len(paths):,} picture(s) in {folder}")


def explain(
    run: FrozenRun,
    data: Data,
    split: str | None = None,
    questions: Sequence[str] = (),
    wrong: bool = False,
    modules: Sequence[str] = (),
    limit: int | None = None,
    parser: Parser | str | Path | None = None,
) -> Explanation:
    """The first `limit` questions that pass the filters. Only as many are run as it takes to find them."""
    questions, modules = ([each] if isinstance(each, str) else each for each in (questions, modules))
    chosen_for_the_user = not (limit or questions or wrong or modules)
    limit = limit or len(questions) or DEFAULT_LIMIT
    wanted = _module_names(run, modules)
    if questions:
        examples, splits = _named(run, data, split, questions)
        rows, where = np.arange(len(examples)), "named by id"
    else:
        split = data.scored_split(split)
        examples, splits, rows = data.split_questions(split, run.images.heldout)
        where = f"of the split {split}"
    if wrong and (examples.answer[rows] < 0).all():
        raise NmnError(f"The questions {where} have no answers, so none can be told wrong. Leave out --wrong.")
    given = None if parser is None else opened_parser(parser, run.hardware)
    tracer = _Tracer(run, data, splits, parser_for(run, given, examples, rows, data.location), given is not None)
    found: list[Inspection] = []
    size = QUESTIONS_AT_ONCE if wrong or wanted else min(limit, QUESTIONS_AT_ONCE)
    with progress("Explaining", min(limit, len(rows))) as advance:
        for first in range(0, len(rows), size):
            kept = tracer.traces(
                [examples[row] for row in rows[first : first + size]], wrong, wanted, limit - len(found)
            )
            found += kept
            advance(len(kept))
            if len(found) == limit:
                break
    conditions = [
        *(["answered wrongly"] if wrong else []),
        *([f"using {' or '.join(sorted(wanted))}"] if wanted else []),
    ]
    selection = _selection(len(found), len(rows), limit, where, conditions)
    if chosen_for_the_user and (mistakes := _with_mistakes(tracer, found, examples, rows[len(found) :])):
        found += mistakes
        selection += f", and the next {len(mistakes):,} answered wrongly"
    if tracer.parser is not None:
        selection += ", with a parser's programs"
    shown = list(dict.fromkeys(each.example.image for each in found))
    if shown and (seen := seen_by_run(run, data, run.image_source(data, splits, shown), shown)):
        selection += f". {seen[:1].upper()}{seen[1:]}"
    return Explanation(found, run.name, selection)


def _selection(found: int, among: int, limit: int, where: str, conditions: list[str]) -> str:
    everything = f"{among:,} {'questions' if among > 1 else 'question'} {where}"
    count = f"The first {found:,}" if found == limit < among else f"{found:,}"
    if conditions:
        return f"{count} {' and '.join(conditions)}, among the {everything}"
    return f"{count} of the {everything}" if found < among else everything


def _with_mistakes(
    tracer: "_Tracer", found: list[Inspection], examples: Questions, later: np.ndarray
) -> list[Inspection]:
    """A good run's first questions may all be right, and a page without a mistake shows nothing of blame."""
    missing = FEWEST_MISTAKES - sum(each.right is False for each in found)
    searched = later[examples.answer[later] >= 0][:MOST_SEARCHED]
    mistakes: list[Inspection] = []
    for first in range(0, len(searched), QUESTIONS_AT_ONCE):
        if len(mistakes) < missing:
            chunk = [examples[row] for row in searched[first : first + QUESTIONS_AT_ONCE]]
            mistakes += tracer.traces(chunk, True, set(), missing - len(mistakes))
    return mistakes


class _Tracer:
    def __init__(self, run: FrozenRun, data: Data, splits: list[str], parser: Parser | None, replacing: bool) -> None:
        self.run, self.data, self.splits = run, data, splits
        self.parser, self.replacing = parser, replacing
        self.scenes = data.scenes(*splits)
        # Regions that are extracted are made for the questions in hand alone.
        self.whole = None if data.extracts(splits) else run.image_source(data, splits)

    def traces(self, given: list[Example], wrong: bool, modules: set[str], most: int) -> list[Inspection]:
        run, data = self.run, self.data
        found = self.whole or run.image_source(data, self.splits, list(dict.fromkeys(each.image for each in given)))
        examples, declined = self._with_programs(given)
        traces = {
            each.id: Inspection(each, None, 0.0, [], None, reason=declined[each.id])
            for each in given
            if each.id in declined and not modules
        }
        rows: dict[str, int] = {}
        if examples:
            table = rewritten(Questions.of(examples), run.config)
            inputs = run.inputs(table, found)
            rows = {
                each.id: row
                for row, each in enumerate(table)
                if not modules or any(step.module in modules for step in each.program or ())
            }
            guide = teacher_guide(run, data, inputs, self.scenes, None) if "program" in run.spec.reads else None
            traces |= zip(rows, inspect_rows(run, inputs, np.array(list(rows.values()), int), guide), strict=True)
        kept = [
            traces[each.id] for each in given if each.id in traces and (not wrong or traces[each.id].right is False)
        ][:most]
        faulty = {rows[each.example.id]: each for each in kept if each.right is False and each.steps}
        for row, blamed in blame_rows(run, data, inputs, self.scenes, np.array(list(faulty))).items() if faulty else ():
            faulty[row].blamed, faulty[row].undetected = blamed
        gold, ran = ({each.id: each.program for each in listed} for listed in (given, examples))
        for each in kept:
            own = gold[each.example.id]
            each.gold_program = None if ran.get(each.example.id, own) == own else own
        parsed = [each for each in kept if each.steps and (self.replacing or gold[each.example.id] is None)]
        doubts = self.parser.doubts([each.example.question for each in parsed]) if self.parser else []
        for each, doubt in zip(parsed, doubts, strict=False):
            each.doubt(run.calibration, doubt)
        illustrate(kept, found)
        return kept

    def _with_programs(self, given: list[Example]) -> tuple[list[Example], dict[str, str]]:
        """Where the parser writes the dataset's own program, the example stays, with the object ids for the teacher."""
        if self.parser is None:
            return given, {}
        table, declined = parsed_rows(self.run, self.parser, given, self.replacing)
        pairs = zip((each for each in given if each.id not in declined), table, strict=True)
        installed = self.data.installed
        return [
            own if own.program and canonical(own.program, installed) == parsed.program else parsed
            for own, parsed in pairs
        ], declined


def _module_names(run: FrozenRun, names: Sequence[str]) -> set[str]:
    known = {name.lower(): name for name in run.record.modules}
    for name in names:
        if name.strip().lower() not in known:
            raise NmnError(f"{run.path} has no module {name!r}. {suggest(name, known.values())}".strip())
    return {known[name.strip().lower()] for name in names}


def _named(run: FrozenRun, data: Data, split: str | None, ids: Sequence[str]) -> tuple[Questions, list[str]]:
    """Without a `split`, an id is looked for in the reported split, and then among the training questions."""
    found: dict[str, Example | None] = dict.fromkeys(str(each).strip() for each in ids)
    trained = set(data.train_splits) <= set(data.splits)
    usual = [*([data.report_split] if data.report_split else []), *([None] if trained else [])]
    places = [split] if split else usual
    searched: list[str] = []
    for place in places:
        if place:
            table, splits, _ = data.split_questions(place, run.images.heldout)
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
