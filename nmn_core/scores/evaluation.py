"""The evaluator of every model: accuracy beside the blind baseline, and how each module does."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nmn_core.base.registry import registry
from nmn_core.data.data import Data, derived_questions
from nmn_core.data.questions import Questions
from nmn_core.data.scene_store import SceneStore
from nmn_core.network.answers import lacking_options, spelt
from nmn_core.network.batch import Batch
from nmn_core.network.inputs import Inputs
from nmn_core.network.matching import Matcher
from nmn_core.network.model import Result
from nmn_core.runs.blind import BlindBaseline
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.parsed_questions import declined_note
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import parser_name
from nmn_core.scores.blame import DETECTOR, Blame, blame
from nmn_core.scores.prediction import parsed_rows, parser_for, predict_rows
from nmn_core.scores.scoring import DECLINED, credits_of, require_answers
from nmn_core.scores.seen import seen_by_encoder, seen_by_parser, seen_by_run
from nmn_core.teaching.guide import Guide
from nmn_core.teaching.targets import Supervision, Targets
from nmn_schemas import NmnError, ValueTypeSpec


class ModuleScores:
    def __init__(self, run: FrozenRun, guide: Guide) -> None:
        self.run, self.guide = run, guide
        self.counts = np.zeros((2, len(guide.questions.modules)))  # right, judged

    def observe(self, batch: Batch, result: Result) -> None:
        """The targets are fetched after the model has answered, so they cannot reach it."""
        trace, targets = result.trace, self.guide(batch).targets
        if trace is None or targets is None:
            return
        modules = self.guide.questions.steps(batch.rows).modules[trace.schedule.order]
        for name, steps in trace.schedule.by_type.items():
            places = steps.cpu()
            right, judged = trace.types[name].score(trace.values(name).cpu(), targets[places])
            for row, flags in enumerate((right & judged, judged)):
                self.counts[row] += np.bincount(modules[places.numpy()], flags.numpy(), self.counts.shape[1])

    def summary(self) -> dict[str, Any]:
        right, judged = np.sum(self.run.hardware.gather(self.counts), axis=0)
        names, specs = self.guide.questions.modules, self.run.model.blueprint.modules
        attends = np.array([registry().get(ValueTypeSpec, specs[name].output).holds_objects for name in names])
        modules = {
            name: {"family": specs[name].family, "calls": int(judged[at]), "accuracy": float(right[at] / judged[at])}
            for at, name in sorted(
                enumerate(names), key=lambda pair: (not attends[pair[0]], specs[pair[1]].family, pair[1])
            )
            if judged[at]
        }
        total = judged[attends].sum()
        return {"attention_accuracy": float(right[attends].sum() / total) if total else None, "modules": modules}


class ScoredSplit:
    """A split's questions as a run answers them. Those that its parser declines are wrong."""

    def __init__(
        self, run: FrozenRun, data: Data, split: str | None, parser: Parser | None = None, swap_images: bool = False
    ) -> None:
        self.run, self.data = run, data
        self.split = data.scored_split(split)
        self.given, self.splits, self.given_rows = data.split_questions(self.split, run.images.heldout)
        where = f"{data.location}, split {self.split}"
        require_answers(self.given, self.given_rows, where)
        self.parser = parser_for(run, parser, self.given, self.given_rows, where)
        self.table, self.rows = self.given, self.given_rows
        self.declined: dict[str, str] = {}
        self.accepted = np.ones(len(self.rows), bool)
        if self.parser is not None:
            examples = [self.given[row] for row in self.given_rows]
            self.table, self.declined = parsed_rows(run, self.parser, examples, replacing=parser is not None)
            if not len(self.table):
                raise NmnError(f"{where}: {declined_note(self.declined, 'are all that it has')}")
            self.rows = np.arange(len(self.table))
            self.accepted = np.array([each.id not in self.declined for each in examples])
        self.image_source = run.image_source(data, self.splits)
        asked = _swapped(self.table, self.rows) if swap_images else self.table
        self.inputs = run.inputs(rewritten(asked, run.config), self.image_source)

    def predictions(self, observe: Callable[[Batch, Result], None] | None = None) -> list[str]:
        """For each of `given_rows`."""
        places = predict_rows(self.run, self.inputs, self.rows, observe)
        answers = iter(spelt(self.inputs.questions, self.run.vocabulary, self.rows, places))
        return [next(answers) if accepted else DECLINED for accepted in self.accepted.tolist()]

    def credits(self, predictions: Sequence[str]) -> np.ndarray:
        return credits_of(self.data, self.given, self.given_rows, predictions)

    def blind_credits(self) -> np.ndarray | None:
        """A run that was never trained takes the baseline of the data's own training questions."""
        baseline, answers = self.run.blind, self.run.vocabulary.answers
        if baseline is None:
            splits = self.data.train_splits
            if not set(splits) <= set(self.data.splits) or set(splits) & set(self.splits):
                return None
            training = self.data.questions(*splits)
            known = training.answer >= 0
            if not known.any():
                return None
            baseline = BlindBaseline.fit(training.arrays["blind_keys"][known], training.answer[known])
            answers = training.answers
        keys = self.given.arrays["blind_keys"][self.given_rows]
        keys[self.accepted] = self.table.arrays["blind_keys"][self.rows]
        return self.credits([answers[place] for place in baseline.predict(keys).tolist()])

    def seen(self) -> str | None:
        images = self.given.images_of(self.given_rows)
        reasons = [
            seen_by_run(self.run, self.data, self.image_source, images)
            or seen_by_encoder(self.run, self.data, self.splits),
            None
            if self.parser is None
            else seen_by_parser(self.parser, self.data, self.splits, self.given, self.given_rows),
        ]
        return "; ".join(filter(None, reasons)) or None

    def doubts(self) -> dict[str, Any]:
        """The part of a report that `caveats` puts into words."""
        return {
            "seen": self.seen(),
            "unfinished": self.run.unfinished,
            "untrained": self.run.untrained,
            "lacking_options": lacking_options(self.inputs.questions, self.run.vocabulary, self.rows),
        }


def evaluate(
    run: FrozenRun, data: Data, split: str | None = None, swap_images: bool = False, parser: Parser | None = None
) -> dict[str, Any]:
    """With `swap_images`, each question gets another question's image: a model that looks must then do worse.

    With a `parser`, its programs take the place of the dataset's, for the blind baseline and the teacher too.
    """
    scored = ScoredSplit(run, data, split, parser, swap_images)
    scenes = data.scenes(*scored.splits)
    modular = "program" in run.spec.reads and not swap_images
    scores = ModuleScores(run, teacher_guide(run, data, scored.inputs, scenes, None)) if modular else None
    predictions = scored.predictions(scores.observe if scores else None)
    earned, blind = scored.credits(predictions), scored.blind_credits()
    report: dict[str, Any] = {
        "split": scored.split,
        "questions": len(earned),
        "accuracy": float(earned.mean()),
        "blind_accuracy": None if blind is None else float(blind.mean()),
        **scored.doubts(),
        "swapped_images": swap_images,
        "parser": None if scored.parser is None else parser_name(scored.parser),
        "declined": scored.declined,
        "attention_accuracy": None,
        "modules": None,
        "blame": None,
        "official": None,
    }
    if scores:
        report |= scores.summary()
        report["blame"] = _blame_counts(scored, scenes, scored.rows[earned[scored.accepted] == 0])
    if scored.split in data.splits:
        ids = (scored.given[row].id for row in scored.given_rows)
        report["official"] = data.dataset.scores(scored.split, dict(zip(ids, predictions, strict=True)))
    return report


def blame_rows(run: FrozenRun, data: Data, inputs: Inputs, scenes: SceneStore, wrong: np.ndarray) -> dict[int, Blame]:
    """For those of the `wrong` rows that the teacher can judge."""
    questions = inputs.questions
    rows = wrong[np.isin(questions.images, list(scenes))[questions.image[wrong]]]
    if not rows.size or not any(spec.symbolic for spec in run.model.blueprint.modules.values()):
        return {}
    found = blame(run, inputs, teacher_guide(run, data, inputs, scenes, run.matcher), rows)
    return {row: each for row, each in zip(rows.tolist(), found, strict=True) if each is not None}


def _blame_counts(scored: ScoredSplit, scenes: SceneStore, wrong: np.ndarray) -> dict[str, int] | None:
    questions = scored.inputs.questions
    modules = questions.arrays["module"]
    causes = Counter(
        DETECTOR if each.undetected else questions.modules[modules[questions.step_starts[row] + each.step]]
        for row, each in blame_rows(scored.run, scored.data, scored.inputs, scenes, wrong).items()
    )
    return dict(causes.most_common()) or None


def teacher_guide(run: FrozenRun, data: Data, inputs: Inputs, scenes: SceneStore, matcher: Matcher | None) -> Guide:
    blueprint = run.model.blueprint
    ontology = data.ontology(run.images.heldout) if len(scenes) else None
    supervision = Supervision(
        blueprint.modules, blueprint.types, scenes, ontology, inputs.image_source.regions, matcher
    )
    return Guide(inputs.questions, run.vocabulary, Targets(inputs.questions, supervision))


def _swapped(questions: Questions, rows: np.ndarray) -> Questions:
    images = questions.images_of(rows)
    if len(images) < 2:
        raise NmnError("Swapping images needs a split with two or more.")
    other = dict(zip(images, images[1:] + images[:1], strict=True))
    return derived_questions(
        [questions.digest, other],
        lambda: (replace(each, image=other.get(each.image, each.image)) for each in questions),
        "swapped",
    )
