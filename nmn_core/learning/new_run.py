"""Fits what a run freezes before training: vocabularies, the encoder, the scaling and the blind baseline."""

import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from nmn_core.datasets.questions import Questions
from nmn_core.datasets.regions import RegionSource
from nmn_core.encoding.encoder import Corpus
from nmn_core.encoding.feature_store import Scaling
from nmn_core.encoding.features import LOCAL, Features, locate_encoder, pretrained_encoder
from nmn_core.encoding.inputs import question_tokens
from nmn_core.hardware import Hardware
from nmn_core.learning.recipe import declarations
from nmn_core.learning.training_set import TrainingSet
from nmn_core.network.modular import ModularModel, neural_body
from nmn_core.registry import load, registry
from nmn_core.run import Run, find_imagery, open_run, rewritten
from nmn_core.run_folder import RunFolder, RunImages
from nmn_core.scores.blind import BlindBaseline
from nmn_core.settings import settings_of
from nmn_core.teaching.guide import DetectorLabels, indices
from nmn_schemas import FeatureSpec, ModelSpec, ModuleSpec, NmnError, RunConfig
from nmn_schemas.run_record import EncoderRecord, RunRecord, Vocabulary


def new_run(folder: RunFolder, training: TrainingSet, hardware: Hardware) -> Run:
    data, config = training.data, training.data.config
    model = registry().get(ModelSpec, config.model)
    base = open_run(Path(config.init), hardware) if config.init else None
    questions = rewritten(training.questions, config)
    source = (base.imagery(data, training.splits) if base else find_imagery(data, training.splits, model)).regions
    if source:
        source.require(questions.images)
    trained = training.trained

    features = base.features if base else _features(config, training, source, hardware)
    cross_modal = bool(features and features.spec.cross_modal)
    scaling = base.scaling if base else Scaling.fit(source, trained) if source and not cross_modal else None
    feature_size = source.read(trained[:1])[0].features.shape[1] if source else 0
    text_size = len(features.probe) if features else 0

    names = [*(model.modules or data.modules), *questions.modules, *(base.record.modules if base else ())]
    modules = registry().modules(names if "program" in model.reads else ())
    if issubclass(load(model.network), ModularModel):
        # A body that is installed later must not change this run.
        modules = {
            name: spec
            for name, spec in modules.items()
            if neural_body(model.name, registry().get(ModuleSpec, config.replace.get(name, name)))
        }
    origins = [registry().origin(spec) for spec in declarations(config, list(modules))]
    packages = {"nmn-toolkit", "torch", "transformers", *(origin.package for origin in origins if origin.package)}
    record = RunRecord(
        config=config,
        versions={"python": platform.python_version()} | {name: version(name) for name in sorted(packages)},
        origins=origins,
        modules={name: spec.signature for name, spec in modules.items()},
        encoder=features and EncoderRecord(name=features.name, probe=features.probe.tolist()),
        extractor=source and source.extractor,
        feature_size=feature_size,
        region_size=(text_size if cross_modal else feature_size) + 4 if source else 0,
        text_size=text_size,
        training_questions=training.questions.digest,
    )
    labels = DetectorLabels(questions.images, source) if source and config.weak_teacher else None
    vocabulary = _vocabulary(base.vocabulary if base else Vocabulary(), questions, training, labels, model)
    given, rows = training.given, training.given_rows
    blind = BlindBaseline.fit(
        given.arrays["blind_keys"][rows], indices(given.answers, vocabulary.answers)[given.answer[rows]]
    )
    images = RunImages(trained=_extended(base.images.trained if base else [], trained), heldout=training.heldout_images)
    return Run(folder, record, vocabulary, images, blind, scaling, features, hardware)


def _features(
    config: RunConfig, training: TrainingSet, source: RegionSource | None, hardware: Hardware
) -> Features | None:
    if config.encoder is None:
        return None
    spec = registry().get(FeatureSpec, config.features)
    settings = settings_of(spec, config)
    if config.encoder == spec.published != LOCAL and spec.extractor and source and source.extractor != spec.extractor:
        raise NmnError(
            f"{spec.published} was trained on regions from {spec.extractor!r}, and those in {source} come from "
            f"{source.extractor!r}. Download {spec.extractor_download}, or use --encoder local."
        )
    if config.encoder == LOCAL:
        path = pretrained_encoder(spec, Corpus(training.given, training.given_rows, source), settings, hardware)
    else:
        path = locate_encoder(spec, config.encoder)
    return Features(spec, config.encoder, path, settings, hardware)


def _vocabulary(
    base: Vocabulary, questions: Questions, training: TrainingSet, labels: DetectorLabels | None, model: ModelSpec
) -> Vocabulary:
    rows = training.rows
    trained_steps = np.repeat(training.trained_images[questions.image], questions.step_counts)
    used = np.zeros(len(questions.words) + 1, bool)
    for slot in questions.arrays["arguments"].T:  # All at once would take gigabytes on ten million questions.
        used[slot[trained_steps & (slot >= 0)]] = True
    texts = (questions[row].question for row in rows) if "tokens" in model.reads else ()
    answers = sorted(questions.answers[index] for index in np.unique(questions.answer[rows]))
    return Vocabulary(
        answers=_extended(base.answers, ["no", "yes", *answers]),
        words=_extended(base.words, sorted(word for word, seen in zip(questions.words, used, strict=False) if seen)),
        tokens=_extended(base.tokens, sorted({token for text in texts for token in question_tokens(text)})),
        labels=_extended(base.labels, labels.words(training.trained_images) if labels else []),
    )


def _extended(words: list[str], more: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*words, *more]))
