"""The evaluator of every model: accuracy beside the blind baseline, and how each module does."""

from dataclasses import replace
from typing import Any

import numpy as np

from nmn_core.datasets.data import Data, derived_questions
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.scene_store import SceneStore
from nmn_core.datasets.splits import scored_split, split_questions
from nmn_core.encoding.inputs import Inputs
from nmn_core.parsers.parsing import Parser
from nmn_core.run import Run, rewritten
from nmn_core.scores.blame import blame
from nmn_core.scores.module_scores import ModuleScores
from nmn_core.scores.prediction import predict_rows, require_texts, with_parsed_programs
from nmn_core.teaching.guide import Guide, indices
from nmn_core.teaching.matching import Matcher
from nmn_core.teaching.targets import Classroom, Targets
from nmn_schemas import NmnError


def evaluate(
    run: Run, data: Data, split: str | None = None, swap_images: bool = False, parser: Parser | None = None
) -> dict[str, Any]:
    """With `swap_images`, each question gets another question's image: a model that looks must then do worse.

    With a `parser`, its programs take the place of the dataset's, for the blind baseline and the teacher too.
    """
    split = scored_split(data, split)
    given, splits, rows = split_questions(data, split, run.images.heldout)
    if (unanswered := rows[given.answer[rows] < 0]).size:
        raise NmnError(
            f"{data.location}, split {split}: {unanswered.size:,} question(s), such as {given[unanswered[0]].id!r}, "
            "have no answer to score against. Use `nmn predict` for them."
        )
    if parser:
        require_texts(given, rows, f"{data.location}, split {split}")
        given, rows = with_parsed_programs(run, parser, given, rows), np.arange(len(rows))
    questions = rewritten(_swapped(given, rows) if swap_images else given, run.config)
    inputs, scenes = run.inputs(questions, run.imagery(data, splits)), data.scenes(*splits)
    modular = "program" in run.spec.reads and not swap_images
    scores = ModuleScores(run, teacher_guide(run, data, inputs, scenes, None)) if modular else None
    predicted = predict_rows(run, inputs, rows, scores.observe if scores else None)
    # An answer that training never saw is -1 here, so it counts as wrong.
    true = indices(given.answers, run.vocabulary.answers)[given.answer[rows]]
    report: dict[str, Any] = {
        "split": split,
        "questions": len(rows),
        "accuracy": float((predicted == true).mean()),
        "blind_accuracy": float((run.blind.predict(given.arrays["blind_keys"][rows]) == true).mean()),
        "seen": _seen(run, data, splits, {given.images[index] for index in np.unique(given.image[rows])}),
        "swapped_images": swap_images,
        "parser": str(parser.folder.path) if parser else None,
        "attention_accuracy": None,
        "modules": None,
        "blame": None,
    }
    if scores:
        report |= scores.summary()
        wrong = rows[(predicted != true) & np.isin(questions.images, list(scenes))[questions.image[rows]]]
        if wrong.size and any(spec.symbolic for spec in run.model.blueprint.modules.values()):
            steps = blame(run, inputs, teacher_guide(run, data, inputs, scenes, run.matcher), wrong)
            modules, counts = np.unique(
                questions.arrays["module"][questions.step_starts[wrong] + steps], return_counts=True
            )
            report["blame"] = {
                questions.modules[modules[at]]: int(counts[at]) for at in np.argsort(-counts, kind="stable")
            }
    report["official"] = None
    if split in data.splits:
        answers = run.vocabulary.answers
        report["official"] = data.dataset.scores(
            split, {given[row].id: answers[index] for row, index in zip(rows, predicted, strict=True)}
        )
    return report


def teacher_guide(run: Run, data: Data, inputs: Inputs, scenes: SceneStore, matcher: Matcher | None) -> Guide:
    blueprint = run.model.blueprint
    ontology = data.ontology(run.images.heldout) if len(scenes) else None
    classroom = Classroom(blueprint.modules, blueprint.types, scenes, ontology, inputs.imagery.regions, matcher)
    return Guide(inputs.questions, run.vocabulary, Targets(inputs.questions, classroom))


def _swapped(questions: Questions, rows: np.ndarray) -> Questions:
    images = [questions.images[index] for index in np.unique(questions.image[rows])]
    if len(images) < 2:
        raise NmnError("Swapping images needs a split with two or more.")
    other = dict(zip(images, images[1:] + images[:1], strict=True))
    return derived_questions(
        [questions.digest, other],
        lambda: (replace(each, image=other.get(each.image, each.image)) for each in questions),
        "swapped",
    )


def _seen(run: Run, data: Data, splits: list[str], images: set[str]) -> str | None:
    """Why this score may flatter the run, if it may."""
    if data.spec.name == run.config.dataset and (reason := run.images.seen(images, "run")):
        return reason
    if run.features and run.features.name == run.features.spec.published:
        seen = run.features.spec.seen.get(data.spec.name, ())
        if any(split.partition("-")[0] in seen for split in splits):
            return f"the encoder {run.features.name} was trained on this split's images"
    return None
