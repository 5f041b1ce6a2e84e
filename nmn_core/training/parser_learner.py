"""A parser in training. In its request, `parser` names the plugin."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch

from nmn_core.base.console import say
from nmn_core.base.files import atomic, remove, write_text
from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import load, registry
from nmn_core.base.seeds import seed_for
from nmn_core.base.settings import Flat, build_config, normal_key, recorded_settings, refuse_unused, settings_of
from nmn_core.base.weights import named_weights, write_tensors
from nmn_core.data.data import Data
from nmn_core.data.finding import find_dataset
from nmn_core.data.fingerprints import question_fingerprints
from nmn_core.data.training_set import TrainingSet
from nmn_core.network.losses import Losses
from nmn_core.runs.folders import ParserFolder, ParserRecord, TrainingFolder
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import build_parser, load_parser, parser_blueprint
from nmn_core.runs.run_images import RunImages
from nmn_core.runs.unsaid_words import MOST_EXAMPLES, UnsaidWords
from nmn_core.scores.parser_evaluation import evaluate_parser, question_hash
from nmn_core.training.callback_runner import callback_specs, check_callbacks
from nmn_core.training.configuration import absolute_paths
from nmn_core.training.data_checks import CheckedSplits, cached_findings, stop_at
from nmn_core.training.learner import Learner
from nmn_core.training.preflight import check_splits
from nmn_core.training.resuming import require_same_inputs
from nmn_core.training.sampler import Sampler, program_difficulty
from nmn_core.training.unused_settings import unused_by_parsers, unused_on_data
from nmn_schemas import MAX_STEPS, NmnError, ParserSpec, RunConfig, has_words

FEWEST_STEPS = 20
# Half of what a run holds out, since a parser's mistakes are mostly words that it has not met.
DEFAULTS = {"heldout": 0.05}
POOL = 16  # batches whose questions are sorted by length together
MOST_HELDOUT = 5000


class ParserLearner(Learner):
    folder_kind = ParserFolder
    terms = {"the parser": "program"}

    def prepare(self, request: Flat, record: ParserRecord | None, may_be_unused: Collection[str] = ()) -> None:
        folder = self.folder
        spec = registry().get(ParserSpec, record.parser if record else request.get("parser", RunConfig.default_parser))
        kind: type[Parser] = load(spec.parser)
        layers = [] if record else [DEFAULTS, find_dataset(build_config(request)).defaults, request]
        data = Data(record.config if record else build_config(*layers))
        check_splits(data)
        data.refuse_unused({} if record else request)
        self.training = training = TrainingSet(data)
        if not kind.needs_programs:
            splits = CheckedSplits(data, training.splits, training.given, training.scenes, data.ontology)
            stop_at(cached_findings("answers", splits))
        rows, heldout = (_usable(training, part, kind) for part in (training.rows, training.heldout))
        if record is None:
            defaults = kind.defaults(training, settings_of(spec, data.config))
            record = _new_record(spec, build_config(defaults, *layers), training, request)
        require_same_inputs(folder, record, training, _input_digests(training, kind))
        self.config = config = record.config
        self.hardware = hardware = Hardware(config.device, config.precision)
        check_callbacks(config)
        if config.report_split:
            data.split_questions(config.report_split, training.heldout_images)
        hardware.gather(None)
        if hardware.is_main and not folder.started:
            _freeze(folder, record, kind, training, hardware)
        hardware.gather(None)
        self.parser = build_parser(record, parser_blueprint(folder, record, hardware))
        self.parser.prepare(training)
        self.networks = {"parser.": self.parser}
        questions = training.questions
        self.heldout = list(self.parser.blueprint.examples(questions, heldout[:: -(-len(heldout) // MOST_HELDOUT)]))
        self.lengths = np.array([len(example.question) for example in questions])
        self.sampler = Sampler(
            rows, config, program_difficulty(questions) if config.curriculum else None, questions.image
        )
        training.announce(rows, heldout)
        encoder = f", encoder {config.encoder}" if config.encoder else ""
        size = sum(each.numel() for each in self.parser.parameters())
        say(f"Parser: {spec.name}{encoder}, {size:,} parameters, on {hardware.device} in {hardware.precision}")

    @classmethod
    def normal_request(cls, request: Flat) -> Flat:
        given = {normal_key(key): value for key, value in request.items()}
        name = given.pop("parser", None)
        return absolute_paths(given) | ({"parser": registry().get(ParserSpec, name).name} if name else {})

    @classmethod
    def folder_name(cls, asked: RunConfig) -> str:
        return "parser"

    @classmethod
    def require_same_data(cls, folder: TrainingFolder[Any], record: Any) -> None:
        require_same_inputs(folder, record, TrainingSet(Data(record.config)), {})

    def batches(self, epoch: int, first: int) -> Iterator[np.ndarray | None]:
        """Questions of like length go together, so that little of a batch is padding."""
        drawn = self.sampler.batches(epoch)
        batches: list[np.ndarray] = []
        for start in range(0, len(drawn), POOL):
            rows = np.concatenate(pool := drawn[start : start + POOL])
            batches += np.array_split(rows[np.argsort(self.lengths[rows], kind="stable")], len(pool))
        for at in np.random.default_rng(seed_for(self.config.seed, "batches", epoch)).permutation(len(batches))[first:]:
            share = batches[at][self.hardware.rank :: self.hardware.processes]
            yield share if share.size else None

    def losses(self, batch: np.ndarray) -> Losses:
        with self.hardware.autocast():
            mean = self.parser.loss(list(self.parser.blueprint.examples(self.training.questions, batch)))
        count = mean.new_full((1,), len(batch), dtype=torch.float32)
        return Losses(mean * count, count)

    def validate(self, epoch: int, families: dict[str, float]) -> tuple[float, dict[str, Any], str]:
        score = self.parser.score(self.heldout)
        return score, {"heldout_score": score}, f"held-out score {score:.1%}"

    def keep_weights(self) -> None:
        write_tensors(self.folder.weights, named_weights(self.parser))

    def report(self) -> dict[str, Any]:
        if not self.hardware.is_main:
            return {}
        return evaluate_parser(load_parser(self.folder.path, self.hardware), self.config.data, required=False)


def _usable(training: TrainingSet, rows: np.ndarray, kind: type[Parser]) -> np.ndarray:
    questions = training.questions
    programmed = rows[questions.step_counts[rows] > 0] if kind.needs_programs else rows
    usable = programmed[[has_words(questions[row].question) for row in programmed]]
    if not usable.size:
        part = "training" if rows is training.rows else "held-out"
        needs = "both a text and a program" if kind.needs_programs else "a text"
        raise NmnError(
            f"{training.data.location}: no {part} question has {needs}, "
            "so this parser cannot learn from it. Pick another split with --train-split."
        )
    if len(usable) < len(rows):
        say(f"{len(rows) - len(usable):,} question(s) lack a text or a program, and are left out.")
    return usable


def _input_digests(training: TrainingSet, kind: type[Parser]) -> dict[str, str]:
    return {} if kind.needs_programs else {"scene graphs": training.scenes.digest()}


def _new_record(spec: ParserSpec, config: RunConfig, training: TrainingSet, request: Flat) -> ParserRecord:
    data = training.data
    used = [spec, data.spec, *callback_specs(config)]
    refuse_unused(unused_by_parsers(request, config, used) | unused_on_data(request, len(training.scenes) > 0))
    found = {
        "parser": spec.name,
        "data": data.location,
        "dataset": data.spec.name,
        "train_splits": tuple(data.train_splits),
        "report_split": data.report_split,
        "settings": recorded_settings(used, config),
    }
    modules = registry().modules([*data.modules, *training.questions.modules])
    return ParserRecord(
        parser=spec.name,
        config=config.model_copy(update=found),
        origins=[registry().origin(each) for each in (spec, *modules.values())],
        modules={name: module.signature for name, module in modules.items()},
        max_steps=min(MAX_STEPS, max(FEWEST_STEPS, 2 * int(training.questions.step_counts.max()))),
        training_questions=training.questions.digest,
        training_inputs=_input_digests(training, load(spec.parser)),
    )


def _freeze(
    folder: ParserFolder, record: ParserRecord, kind: type[Parser], training: TrainingSet, hardware: Hardware
) -> None:
    """Writes all that training never changes. The record comes last, and vouches for the rest."""
    blueprint, questions = parser_blueprint(folder, record, hardware), training.questions
    remove(folder.own)
    with atomic(folder.own) as blueprint.files:
        blueprint.files.mkdir()
        kind.freeze(blueprint, training)
    hashes = np.unique(np.array([question_hash(questions[row].question) for row in training.rows], np.int64))
    write_tensors(folder.texts, {"hashes": torch.from_numpy(hashes)})
    sample = training.rows[:: -(-len(training.rows) // MOST_EXAMPLES)]
    write_text(folder.unsaid, UnsaidWords.learn(map(questions.__getitem__, sample)).model_dump_json())
    images = RunImages(trained=training.trained, heldout=training.heldout_images)
    images.add(*(question_fingerprints(questions, rows) for rows in (training.given_rows, training.heldout)))
    write_text(folder.images, images.model_dump_json())
    write_text(folder.record, record.model_dump_json(indent=1))
