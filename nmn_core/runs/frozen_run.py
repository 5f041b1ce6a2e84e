"""A model with everything that was frozen around it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from nmn_core.base.cache import cache_folder
from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.files import atomic, files_in, read_record, remove, write_text
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import Flat, settings_of, with_settings
from nmn_core.base.weights import read_table, write_table
from nmn_core.data.data import Data, data_folder, data_request, derived_questions
from nmn_core.data.feature_statistics import FeatureStatistics
from nmn_core.data.finding import with_data
from nmn_core.data.fingerprints import Fingerprints, thumbnail
from nmn_core.data.jsonl_layout import OwnData
from nmn_core.data.questions import Questions
from nmn_core.data.recipe import Recipe, described, same_extractor
from nmn_core.data.regions import RegionSource
from nmn_core.features.encoder import Scaling
from nmn_core.features.extraction import Extraction
from nmn_core.features.features import Features, locate_encoder
from nmn_core.network.blueprint import make_blueprint, make_matcher
from nmn_core.network.calibration import Calibration
from nmn_core.network.inputs import ImageSource, Inputs, InputSpec
from nmn_core.network.matching import Matcher
from nmn_core.network.model import Model, build_model
from nmn_core.runs.blind import BlindBaseline
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.image_sources import find_image_source
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import built_in_parser, default_parser, load_parser
from nmn_core.runs.run_images import RunImages
from nmn_schemas import (
    LOCAL,
    CallbackSpec,
    DatasetSpec,
    ExtractorSpec,
    FeatureSpec,
    ForcingSpec,
    LossSpec,
    ModelSpec,
    NmnError,
    RunConfig,
    Vocabulary,
)
from nmn_schemas.run_record import RunRecord

TRIED_PICTURES = 20
PROBE_TOLERANCE = 0.1  # bfloat16 moves the probe vector a little


@dataclass(repr=False)
class FrozenRun:
    folder: RunFolder
    record: RunRecord
    vocabulary: Vocabulary
    images: RunImages
    blind: BlindBaseline | None  # None for a run that was never trained
    scaling: Scaling | None
    statistics: FeatureStatistics | None
    features: Features | None
    hardware: Hardware
    any_regions: bool = False  # accept regions from another extractor
    unfinished: str | None = None  # how far its training got, if that has not ended
    data_settings: Flat = field(default_factory=dict)  # the user's, for the data that it reads

    @classmethod
    def open(cls, path: Path, hardware: Hardware, encoder: str | None = None) -> Self:
        """The frozen parts of a run, with the model's first weights."""
        folder = RunFolder(path)
        record = folder.read_record()
        registry().require(origin for origin in record.origins if origin.kind not in OF_TRAINING_ALONE)
        features = _recorded_features(folder, record, hardware, encoder)
        scaled = record.extractor and is_standardised(model_spec(record.config.model), features)
        images = read_record(folder.images, RunImages)
        return cls(
            folder,
            record,
            read_record(folder.vocabulary, Vocabulary),
            images,
            read_table(folder.blind, BlindBaseline) if images.trained else None,
            read_table(folder.scaling, Scaling) if scaled else None,
            read_table(folder.statistics, FeatureStatistics) if folder.statistics.exists() else None,
            features,
            hardware,
        )

    def freeze(self, folder: RunFolder) -> None:
        """Writes all that training never changes. The record comes last, and vouches for the rest."""
        write_text(folder.vocabulary, self.vocabulary.model_dump_json())
        write_text(folder.images, self.images.model_dump_json())
        for path, table in {
            folder.blind: self.blind,
            folder.scaling: self.scaling,
            folder.statistics: self.statistics,
        }.items():
            if table:
                write_table(path, table)
        if self.features and self.features.name == LOCAL:
            _copy(self.features.path, folder.encoder)
        if self.parser and not built_in_parser(self.config.parser or ""):
            _copy(self.parser.folder.path, folder.parser)
        write_text(folder.record, self.record.model_dump_json(indent=1))

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def name(self) -> str:
        """Its folder's, or that of the built-in run that it is."""
        path = self.path.resolve()
        return path.name.rpartition("-")[0] if path.parent == cache_folder() else path.name

    @property
    def config(self) -> RunConfig:
        return self.record.config

    @cached_property
    def spec(self) -> ModelSpec:
        return model_spec(self.config.model)

    @cached_property
    def matcher(self) -> Matcher:
        return make_matcher(self.config)

    @cached_property
    def extraction(self) -> Extraction | None:
        """What made its regions, if nmn did."""
        recipe = Recipe.parse(self.record.extractor or "")
        return Extraction.of(recipe, self.hardware) if recipe else None

    @cached_property
    def parser(self) -> Parser | None:
        """The one that writes the programs that questions lack."""
        place = self.folder.parser if self.folder.parser.exists() else self.config.parser
        return load_parser(place, self.hardware) if place else None

    @cached_property
    def asking_parser(self) -> Parser | None:
        """Its own, or else one that comes trained."""
        if self.parser is not None or (name := default_parser()) is None:
            return self.parser
        return load_parser(name, self.hardware)

    @cached_property
    def model(self) -> Model:
        record = self.record
        modules = registry().recorded_modules(record.modules, self.folder.record)
        extractor = self.extraction.extractor if self.spec.extractor and self.extraction else None
        blueprint = make_blueprint(
            self.config, modules, self.vocabulary, record.region_size, record.text_size, extractor
        )
        return build_model(blueprint).to(self.hardware.device)

    @cached_property
    def input_spec(self) -> InputSpec:
        modules = self.model.blueprint.modules
        return InputSpec(
            self.spec.reads, modules, self.vocabulary, self.features, self.scaling, self.model.picture_size
        )

    @property
    def untrained(self) -> bool:
        """Whether training kept its first weights, since no epoch did as well."""
        return self.folder.report.exists() and self.folder.read_report().get("untrained", False)

    @property
    def calibration(self) -> Calibration:
        """A run of format 1 or 2 has only one bound, and an unfinished one has nothing yet."""
        report = self.folder.read_report() if self.folder.report.exists() else {}
        return Calibration.model_validate(report.get("calibration", report))

    def data(
        self, data: Any = None, dataset: str | None = None, regions: str | Path | None = None, whole: bool = True
    ) -> Data:
        """The run's own data, or other data read with its settings.

        With `whole`, data that has no splits of its own is all one test, unless the run has trained on it.
        """
        if regions and "regions" not in self.spec.reads:
            raise NmnError(f"The model {self.spec.name!r} of {self.path} reads no regions. Leave out --regions.")
        if data is None and not dataset:
            registry().require(origin for origin in self.record.origins if origin.kind == DatasetSpec.kind)
        changes: Flat = {"device": str(self.hardware.device)} | ({"regions": str(regions)} if regions else {})
        config = with_data(self.config, data_folder(data), dataset).model_copy(update=changes)
        if self.data_settings:
            config = with_settings(
                config, data_request(self.data_settings | config.model_dump(include={"data", "dataset"}))
            )
        opened = Data(config, extractor=self.record.extractor)
        opened.refuse_unused(self.data_settings)
        if not whole or self._has_trained_on(opened):
            return opened
        one_test = Data(config, extractor=self.record.extractor, all_for_testing=True)
        asks_for_splits = one_test.unused(self.data_settings)
        return opened if asks_for_splits else one_test

    def _has_trained_on(self, data: Data) -> bool:
        """Also where the data has moved. Ids such as 1.jpg may be those of other pictures."""
        known = self.images
        if not known.trained or data.spec.name != self.config.dataset or data.location == self.config.data:
            return bool(known.trained) and data.location == self.config.data
        if not known.trained_thumbnails:
            source = data.dataset.regions(data.splits) if isinstance(data.dataset, OwnData) else None
            return source is None or not source.counts.keys().isdisjoint(known.trained)
        pictures = filter(None, map(data.dataset.picture, known.trained[:: len(known.trained) // TRIED_PICTURES + 1]))
        return any(known.was_trained_on(Fingerprints(np.zeros((0, 1)), thumbnail(each)[None]))[0] for each in pictures)

    def image_source(self, data: Data, splits: Sequence[str], images: list[str] | None = None) -> ImageSource:
        """Of these images, which are by default those of the splits' questions."""
        asked = data.questions(*splits).images if images is None else images
        found = find_image_source(data, splits, asked, self.spec, self.extraction)
        if found.regions:
            self.check_regions(found.regions, asked)
        return found

    def takes_regions_of(self, extractor: str) -> bool:
        """Also where its extractor has had a fix, or where a run that was never trained can do with other detail."""
        if self.any_regions or same_extractor(extractor, self.record.extractor or ""):
            return True
        if not (own := self.extraction) or not (recipe := Recipe.parse(extractor)) or recipe.extractor != own.spec.name:
            return False
        if self.blind is None:
            return same_extractor(extractor, own.with_detail_of(recipe).recipe.name)
        is_revised = any(registry().is_revised(each) for each in self.record.origins if each.kind == ExtractorSpec.kind)
        return is_revised and same_extractor(extractor, own.recipe.name)

    def check_regions(self, source: RegionSource, images: list[str]) -> None:
        trained = self.record.extractor or ""
        consequence = "Another extractor's features mean other things, so the answers would be wrong with no sign of it"
        remedy = "Give --regions the right file, or --any-regions if they are the same"
        if not self.takes_regions_of(source.extractor):
            raise NmnError(
                f"The regions in {source} come from {described(source.extractor)}, but {self.path} was trained on "
                f"regions from {described(trained)}. {consequence}. {remedy}."
            )
        if source.feature_size != self.record.feature_size:
            raise NmnError(
                f"The regions in {source} have {source.feature_size} features each, and {self.path} was trained on "
                f"{self.record.feature_size}."
            )
        # A recipe's fingerprint is proof, whatever the pictures show.
        present = [image for image in images if image in source.counts]
        in_doubt = present and not self.any_regions and not Recipe.parse(trained)
        if in_doubt and self.statistics and (difference := self.statistics.difference(source, present)):
            raise NmnError(
                f"The features in {source} are not from the extractor that {self.path} was trained on, as their "
                f"statistics show: {difference}. {consequence}. {remedy}."
            )

    def inputs(self, questions: Questions, image_source: ImageSource) -> Inputs:
        """`questions` are as `rewritten` returns them. A table in memory is encoded live."""
        on_disk = self.config.cache_features and questions.arrays.path is not None
        return Inputs(questions, image_source, self.input_spec, on_disk)


OF_TRAINING_ALONE = {each.kind for each in (DatasetSpec, ForcingSpec, LossSpec, CallbackSpec)}


def is_standardised(model: ModelSpec, features: Features | None) -> bool:
    """Whether the model receives the detector's features, scaled."""
    return not model.extractor and not (features and features.spec.cross_modal)


def _copy(source: Path, target: Path) -> None:
    """Of the contents alone, since the source may be read-only."""
    remove(target)
    with atomic(target) as scratch:
        for file in files_in(source):
            copy = scratch / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _recorded_features(folder: RunFolder, record: RunRecord, hardware: Hardware, moved: str | None) -> Features | None:
    if record.encoder is None:
        if moved:
            raise NmnError(f"{folder.path} has no encoder. Leave out --encoder.")
        return None
    spec, name = registry().get(FeatureSpec, record.config.features), moved or record.encoder.name
    place = folder.encoder if name == LOCAL else locate_encoder(spec, name)
    features = Features(spec, name, place, settings_of(spec, record.config), hardware)
    probe = torch.tensor(record.encoder.probe)
    if probe.shape != features.probe.shape or (probe - features.probe).norm() > PROBE_TOLERANCE * probe.norm():
        origins = [origin for origin in record.origins if origin.kind == FeatureSpec.kind]
        if moved or probe.shape != features.probe.shape or not any(map(registry().is_revised, origins)):
            raise NmnError(
                f"The encoder {name!r} is not the one that {folder.path} was trained with. Give --encoder that one's "
                f"path. If the code of {spec.name!r} was edited, put it back, or raise its `revision` for a fix."
            )
    return features


def rewritten(questions: Questions, config: RunConfig) -> Questions:
    """The same rows with the model's own programs, if it has its own."""
    spec = model_spec(config.model)
    rewrite, settings = load(spec.network).rewrite, settings_of(spec, config)
    if rewrite is None:
        return questions
    if questions.arrays.path is None:
        return Questions.of(rewrite(example, settings) for example in questions)
    key = [questions.digest, spec.name, code_stamp(spec.network), settings]
    return derived_questions(key, lambda: (rewrite(example, settings) for example in questions), spec.name)
