"""Fits what a run freezes before training: vocabularies, the encoder, the scaling and the blind baseline."""

import numpy as np

from nmn_core.base.cache import digest
from nmn_core.base.console import say
from nmn_core.base.files import content_hash
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import settings_of
from nmn_core.data.feature_statistics import FeatureStatistics
from nmn_core.data.fingerprints import Fingerprints
from nmn_core.data.questions import Questions
from nmn_core.data.training_set import TrainingSet
from nmn_core.features.encoder import Scaling
from nmn_core.features.features import Features, locate_encoder
from nmn_core.network.answers import indices
from nmn_core.network.inputs import ImageSource
from nmn_core.runs.blind import BlindBaseline
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.frozen_run import FrozenRun, is_standardised, rewritten
from nmn_core.runs.identity import stamped_origin
from nmn_core.runs.image_sources import image_fingerprints
from nmn_core.runs.new_records import extended, package_versions, runnable_modules, with_answers
from nmn_core.runs.run_images import RunImages
from nmn_core.teaching.guide import DetectorLabels
from nmn_core.training.configuration import declarations
from nmn_schemas import LOCAL, FeatureSpec, ModelSpec, ModuleSpec, NmnError, RunConfig, Vocabulary, question_tokens
from nmn_schemas.run_record import EncoderRecord, RunRecord


def new_run(
    kind: type[FrozenRun],
    folder: RunFolder,
    training: TrainingSet,
    found: ImageSource,
    features: Features | None,
    base: FrozenRun | None,
    hardware: Hardware,
) -> FrozenRun:
    """`base` is the run that it starts from."""
    data, config, source = training.data, training.data.config, found.regions
    model = model_spec(config.model)
    questions = rewritten(training.questions, config)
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
        origins=list(map(stamped_origin, used)),
        modules={name: spec.signature for name, spec in modules.items()},
        encoder=features
        and EncoderRecord(name=features.name, probe=features.probe.tolist(), published=features.published),
        extractor=source and source.extractor,
        feature_size=feature_size,
        region_size=(text_size if cross_modal else feature_size) + 4 if source else 0,
        text_size=text_size,
        training_questions=training.questions.digest,
        training_inputs=input_digests(training, found)
        | ({"first weights": content_hash(base.folder.require_weights())} if base else {}),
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
    ways = image_fingerprints(training.data, found, training.questions.images).exact
    is_extracted = found.regions and not training.data.config.regions and training.data.extracts(training.splits)
    name = "pictures" if is_extracted or not found.regions else "regions"
    content = ways[-1:] if name == "pictures" else ways[: 2 if found.picture_key else 1]
    return {"scene graphs": training.scenes.digest(), name: digest(content.tolist())}


def _images(training: TrainingSet, fingerprints: Fingerprints, base: FrozenRun | None) -> RunImages:
    images = base.images.model_copy() if base else RunImages(trained=[], heldout=[])
    # Ids mean something within one dataset alone. Those of a base in format 1 are all that is known of its images.
    same_ids = base and (base.config.data == training.data.location or images.trained_content is None)
    images.trained = extended(images.trained if same_ids else [], training.trained)
    images.heldout = training.heldout_images
    images.add(fingerprints.of(training.trained_images), fingerprints.of(~training.trained_images))
    return images


def published_features(config: RunConfig, hardware: Hardware) -> Features | None:
    """The run's encoder, unless it has none or pre-trains its own."""
    if config.encoder in (None, LOCAL):
        return None
    spec, name = registry().get(FeatureSpec, config.features), str(config.encoder)
    return Features(spec, name, locate_encoder(spec, name), settings_of(spec, config), hardware)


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
    if questions.has_options:
        answers += sorted({option for row in rows for option in questions[row].options})
    own_answers = load(model.network).answers(settings_of(model, training.data.config))
    words = Vocabulary(
        answers=base.answers,
        words=extended(base.words, sorted(set().union(*used.values()))),
        domains={domain: sorted(words) for domain, words in used.items()},
        tokens=extended(base.tokens, sorted({token for text in texts for token in question_tokens(text)})),
        labels=extended(base.labels, labels.words(training.trained_images) if labels else []),
    )
    return with_answers(words, [*answers, *own_answers], model)
