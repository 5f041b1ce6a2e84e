"""The one list of checks on data. `nmn data check` prints all findings, and `nmn train` stops at those that matter."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from nmn_core.base.cache import Entry
from nmn_core.base.cache_keys import core_entry
from nmn_core.base.console import listed
from nmn_core.base.files import write_text
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load
from nmn_core.data.data import Data
from nmn_core.data.dataset import stop_at_problem
from nmn_core.data.feature_statistics import odd_split
from nmn_core.data.fingerprints import picture_fingerprints, region_fingerprints
from nmn_core.data.pictures import read_each
from nmn_core.data.questions import Questions
from nmn_core.data.regions import Regions, RegionSource
from nmn_core.data.scene_store import SceneStore
from nmn_core.data.training_set import heldout_images
from nmn_core.network.modular import ModularModel
from nmn_core.runs.parsed_questions import refusal
from nmn_core.runs.parser_loading import default_parser, load_parser
from nmn_core.teaching.agreement import SAMPLED_IMAGES, Agreement, measure_agreement, unused_graphs
from nmn_schemas import NmnError, Ontology, RunConfig, has_words

LISTED_ROWS = PARSED_ROWS = 1000


@dataclass
class CheckedSplits:
    """One split, or the training splits together, as the checks see them."""

    data: Data
    names: list[str]
    questions: Questions
    scenes: SceneStore
    ontology: Callable[[], Ontology]
    regions: RegionSource | None = None  # those that come with the data

    @property
    def where(self) -> str:
        return f"{self.data.location}, split {' + '.join(self.names)}"

    def findings(self, rows: np.ndarray, problem: str) -> Iterator[str]:
        """One for each of these questions, with its file and row."""
        images = {each.id: each.image for each in map(self.questions.__getitem__, rows[:LISTED_ROWS])}
        for each, place in self.data.places(self.names, images):
            yield f"{place}: the question {each!r} {problem.format(image=images[each])}"
        if len(rows) > LISTED_ROWS:
            yield f"{self.where}: so do {len(rows) - LISTED_ROWS:,} more."

    def agreement(self, most_images: int | None = None) -> Agreement:
        def boxes(image: str) -> Regions | None:
            with suppress(NmnError):  # Another check reports those that are missing or damaged.
                return self.regions.read([image], features=False)[0] if self.regions else None
            return None

        return measure_agreement(self.questions, self.scenes, self.ontology(), boxes, most_images)


def blank_answers(splits: CheckedSplits) -> Iterator[str]:
    questions = splits.questions
    rows = np.flatnonzero(questions.answer < 0)
    if len(rows) == len(questions) > 0:
        yield (
            f"{splits.where}: its {len(rows):,} question(s), such as {questions[0].id!r}, have no answer. Add the "
            "answers, or choose another split with --train-split or --set report_split=NAME."
        )
    else:
        yield from splits.findings(rows, "has no answer. Add it, or remove the question.")


def wordless_questions(splits: CheckedSplits) -> Iterator[str]:
    unparsed = np.flatnonzero(splits.questions.step_counts == 0)
    rows = unparsed[[not has_words(splits.questions[row].question) for row in unparsed]]
    yield from splits.findings(rows, "has no words for a parser to read, and no program. Add either, or remove it.")


def bad_pictures(splits: CheckedSplits) -> Iterator[str]:
    data, images = splits.data, splits.questions.images
    try:
        fingerprints = picture_fingerprints(data.dataset.picture, images, data.picture_key())  # Training needs these.
    except NmnError:
        yield from read_each(images, lambda image: bool(data.dataset.picture(image)))[1]
        has_picture = [data.has_picture(image) for image in images]
    else:
        has_picture = (fingerprints["exact"] != 0).tolist()
    if images and not any(has_picture):
        lack = "no pictures" if data.dataset.preview_regions(splits.names) else "neither region features nor pictures"
        yield f"{splits.where} has {lack}, such as one for the image {images[0]!r}. Add them, or give --regions."
        return
    first_rows = np.unique(splits.questions.image, return_index=True)[1]
    rows = first_rows[np.logical_not(has_picture)]
    yield from splits.findings(rows, "is about the image {image!r}, which has no picture. Add it.")


def bad_regions(splits: CheckedSplits) -> Iterator[str]:
    if (source := splits.regions) is None:
        return
    images = splits.questions.images
    try:
        region_fingerprints(source, images)  # Training needs these too.
    except NmnError:
        present = [image for image in images if image in source.counts]
        yield from read_each(present, lambda image: bool(source.read([image])))[1]
        yield from read_each([images], source.require)[1]


def unfitting_graphs(splits: CheckedSplits) -> Iterator[str]:
    """A noisy dataset is judged by a sample, since only a mistake in much of it would count."""
    if not len(splits.scenes):
        return
    noisy = splits.data.spec.noisy
    agreement = _with_programs(splits).agreement(SAMPLED_IMAGES if noisy else None)
    for problem in filter(None, [unused_graphs(splits.questions, splits.scenes), *agreement.problems(noisy)]):
        yield f"{splits.where}: {problem}."


def _parser_name(splits: CheckedSplits) -> str | None:
    """The parser that will write all the programs that the teacher runs on these scene graphs, if one will."""
    config, model = splits.data.config, model_spec(splits.data.config.model)
    if "program" not in model.reads or splits.questions.step_counts.any() or not len(splits.scenes):
        return None
    return config.parser or (None if load(model.network).rewrite else default_parser())


def _with_programs(splits: CheckedSplits) -> CheckedSplits:
    """Questions without programs are judged by the parser's for a sample, since parsing them all may take long."""
    if not (name := _parser_name(splits)):
        return splits
    questions, config = splits.questions, splits.data.config
    sample = map(questions.__getitem__, range(0, len(questions), len(questions) // PARSED_ROWS + 1))
    examples = [each for each in sample if has_words(each.question)]
    parser = load_parser(name, Hardware(config.device, config.precision))
    pairs = zip(examples, parser.parse([each.question for each in examples]), strict=True)
    parsed = [replace(each, program=program) for each, program in pairs if not refusal(parser, each.question, program)]
    return replace(splits, questions=Questions.of(parsed)) if parsed else splits


# Each under what a run must read for the check to affect it.
CHECKS: dict[str, Callable[[CheckedSplits], Iterator[str]]] = {
    "answers": blank_answers,
    "words": wordless_questions,
    "pictures": bad_pictures,
    "regions": bad_regions,
    "scene graphs": unfitting_graphs,
}


def mixed_extractors(data: Data, splits: Mapping[str, tuple[RegionSource, list[str]]]) -> list[str]:
    """The one check that sets splits against each other. Each comes with its regions and its images."""
    return [f"{data.location}: {problem}." for problem in filter(None, [odd_split(splits)])]


def findings_entry(check: str, splits: CheckedSplits) -> Entry:
    images = splits.data.picture_key() if check == "pictures" else splits.regions and splits.regions.key
    parser = _parser_name(splits) if check == "scene graphs" else None
    return core_entry("findings.json", [check, splits.data.key(splits.names), images, parser])


def cached_findings(check: str, splits: CheckedSplits) -> list[str]:
    path = findings_entry(check, splits).get(lambda path: write_text(path, json.dumps(list(CHECKS[check](splits)))))
    return json.loads(path.read_bytes())


def stop_at(findings: list[str]) -> None:
    if findings:
        stop_at_problem(
            findings[0] if len(findings) == 1 else listed(f"The data has {len(findings):,} problems:", findings)
        )


def question_checks(data: Data, groups: list[list[str]], extracted: list[list[str]]) -> list[tuple[str, CheckedSplits]]:
    """Those that can affect a run with this configuration and need no regions. `extracted` are some of the `groups`."""
    reads = model_spec(data.config.model).reads
    return [
        (check, _checked(data, splits, None))
        for splits in groups
        for check in ("answers", "words", "pictures")
        if check != "pictures" or splits in extracted or "pixels" in reads
    ]


def image_checks(data: Data, groups: list[list[str]], extracted: list[list[str]]) -> list[tuple[str, CheckedSplits]]:
    """The others that can affect it."""
    reads = model_spec(data.config.model).reads
    checks = []
    for splits in groups:
        regions = data.dataset.regions(splits) if "regions" in reads and splits not in extracted else None
        wanted = ["regions", "scene graphs"] if "program" in reads or data.config.synthesize else ["regions"]
        checks += [(check, _checked(data, splits, regions)) for check in wanted]
    return checks


def reads_graphs(config: RunConfig) -> bool:
    """Whether scene graphs shape what the run learns."""
    is_modular = issubclass(load(model_spec(config.model).network), ModularModel)
    return bool(config.synthesize or is_modular and (config.teacher_forcing or config.multi_task or config.losses))


def _checked(data: Data, splits: list[str], regions: RegionSource | None) -> CheckedSplits:
    def ontology() -> Ontology:
        images = data.questions(*data.train_splits).images
        return data.ontology(heldout_images(images, data.config.heldout, data.config.heldout_limit))

    return CheckedSplits(data, splits, data.questions(*splits), data.scenes(*splits), ontology, regions)
