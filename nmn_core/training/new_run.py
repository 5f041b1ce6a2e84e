"""Fits what a run freezes before training: vocabularies, the encoder, the scaling and the blind baseline."""

from typing import TypeVar

import numpy as np

from nmn_core.base.cache import digest
from nmn_core.base.console import say
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import settings_of
from nmn_core.data.feature_statistics import FeatureStatistics
from nmn_core.data.questions import Questions
from nmn_core.data.regions import RegionSource
from nmn_core.data.training_set import TrainingSet
from nmn_core.features.encoder import Corpus
from nmn_core.features.features import Features, locate_encoder, pretrained_encoder
from nmn_core.features.scaling import Scaling
from nmn_core.network.answers import indices
from nmn_core.network.inputs import ImageSource
from nmn_core.runs.blind import BlindBaseline
from nmn_core.runs.frozen_run import FrozenRun, is_standardised, rewritten
from nmn_core.runs.image_sources import image_fingerprints
from nmn_core.runs.new_records import extended, package_versions, runnable_modules, with_answers
from nmn_core.runs.run_folder import RunFolder
from nmn_core.runs.run_images import RunImages, content_of
from nmn_core.teaching.guide import DetectorLabels
from nmn_core.training.configuration import declarations
from nmn_schemas import LOCAL, FeatureSpec, ModelSpec, ModuleSpec, NmnError, RunConfig, Vocabulary, question_tokens
from nmn_schemas.run_record import EncoderRecord, RunRecord

RunKind = TypeVar("RunKind", bound=FrozenRun)


def new_run(
    kind: type[RunKind],
    folder: RunFolder,
    training: TrainingSet,
    found: ImageSource,
    base: FrozenRun | None,
    hardware: Hardware,
) -> RunKind:
    """`base` is the run that it starts from."""
    data, config, source = training.data, training.data.config, found.regions
    model = model_spec(config.model)
    questions = rewritten(training.questions, config)
    features = base.features if base else _features(config, training, source, hardware)
    scaling = base.scaling if base else None
    if source and not base and is_standardised(model, features):
        scaling = Scaling.fit(source, training.trained)
    text_size = len(features.probe) if features else 0
    feature_size = source.feature_size if source else 0
    cross_modal = bool(features and features.spec.cross_modal)

    modules = runnable_modules(
        config, [*(model.modules or data.modules), *questions.modules, *(base.record.modules if base else ())]
    )
    used = declarations(config, list(modules))
    fingerprints = image_fingerprints(data, found, questions.images)
    record = RunRecord(
        config=config,
        versions=package_versions(used),
        origins=[registry().origin(spec) for spec in used],
        modules={name: spec.signature for name, spec in modules.items()},
        encoder=features
        and EncoderRecord(name=features.name, probe=features.probe.tolist(), published=features.published),
        extractor=source and source.extractor,
        feature_size=feature_size,
        region_size=(text_size if cross_modal else feature_size) + 4 if source else 0,
        text_size=text_size,
        training_questions=training.questions.digest,
        training_inputs=input_digests(training, found),
    )
    labels = DetectorLabels(questions.images, source) if source and config.weak_teacher else None
    vocabulary = _vocabulary(base.vocabulary if base else Vocabulary(), questions, training, labels, model)
    if features and features.name != LOCAL:
        _require_known_words(features, vocabulary.words)
    given, rows = training.given, training.given_rows
    blind = BlindBaseline.fit(
        given.arrays["blind_keys"][rows], indices(given.answers, vocabulary.answers)[given.answer[rows]]
    )
    statistics = FeatureStatistics.fit(source, training.trained) if source else None
    images = _images(training, fingerprints, base)
    return kind(folder, record, vocabulary, images, blind, scaling, statistics, features, hardware)


def _require_known_words(features: Features, words: list[str]) -> None:
    unknown = [word for word in words if not features.encoder.knows(word)]
    if unknown and len(unknown) == len(words):
        raise NmnError(
            f"The encoder {features.name} knows none of the programs' words, such as {unknown[0]!r}. "
            "Give one for their language, whose keys are plain words."
        )
    if unknown:
        say(
            f"The encoder has no vector for {len(unknown):,} of the programs' {len(words):,} words, "
            f"such as {unknown[0]!r}."
        )


def input_digests(training: TrainingSet, found: ImageSource) -> dict[str, str]:
    """By what an error calls them. Regions that are extracted again count as the same while their pictures are."""
    ways = image_fingerprints(training.data, found, training.questions.images)
    is_extracted = found.regions and not training.data.config.regions and training.data.extracts(training.splits)
    name = "pictures" if is_extracted or not found.regions else "regions"
    content = ways[-1:] if name == "pictures" else ways[: 2 if found.picture_key else 1]
    return {"scene graphs": training.scenes.digest(), name: digest(content.tolist())}


def _images(training: TrainingSet, fingerprints: np.ndarray, base: FrozenRun | None) -> RunImages:
    before = base.images if base else RunImages(trained=[], heldout=[])
    # Ids mean something within one dataset alone. Those of a base in format 1 are all that is known of its images.
    same_ids = base and (base.config.data == training.data.location or before.trained_content is None)
    return RunImages(
        trained=extended(before.trained if same_ids else [], training.trained),
        heldout=training.heldout_images,
        trained_content=content_of(fingerprints[:, training.trained_images], before.trained_content),
        heldout_content=content_of(fingerprints[:, ~training.trained_images], before.heldout_content),
    )


def _features(
    config: RunConfig, training: TrainingSet, source: RegionSource | None, hardware: Hardware
) -> Features | None:
    if config.encoder is None:
        return None
    spec = registry().get(FeatureSpec, config.features)
    settings = settings_of(spec, config)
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
    used: dict[str, set[str]] = {domain: set(words) for domain, words in base.domains.items()}
    for module, name in enumerate(questions.modules):
        steps = np.flatnonzero(trained_steps & (questions.arrays["module"] == module))
        for place, slot in enumerate(registry().get(ModuleSpec, name).slots):
            filled = np.unique(questions.arrays["arguments"][steps, place])
            used.setdefault(slot.domain, set()).update(questions.words[word] for word in filled)
    texts = (questions[row].question for row in rows) if "tokens" in model.reads else ()
    answers = sorted(questions.answers[index] for index in np.unique(questions.answer[rows]))
    own_answers = load(model.network).answers(settings_of(model, training.data.config))
    words = Vocabulary(
        answers=base.answers,
        words=extended(base.words, sorted(set().union(*used.values()))),
        domains={domain: sorted(words) for domain, words in used.items()},
        tokens=extended(base.tokens, sorted({token for text in texts for token in question_tokens(text)})),
        labels=extended(base.labels, labels.words(training.trained_images) if labels else []),
    )
    return with_answers(words, [*answers, *own_answers], model)
