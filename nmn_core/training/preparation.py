"""All that comes before a model's first update. `stages_of` lists it in order."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from nmn_core.base.cache import Entry
from nmn_core.base.console import say
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import Flat, refuse_unused, settings_of
from nmn_core.base.weights import load_weights
from nmn_core.data.data import Data
from nmn_core.data.dataset import RegionPreview
from nmn_core.data.finding import find_dataset
from nmn_core.data.questions import Questions
from nmn_core.data.training_set import TrainingSet
from nmn_core.features.encoder import Corpus, EncoderPreview
from nmn_core.features.extraction import Extraction
from nmn_core.features.features import PROBE, Features, local_encoder_entry, pretrained_encoder
from nmn_core.network.inputs import ImageSource, Inputs, store_entries
from nmn_core.network.modular import ModularModel
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.image_sources import find_image_source, no_regions
from nmn_core.runs.new_records import runnable_modules
from nmn_core.runs.parsed_questions import parsed_entry, training_questions
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import load_parser
from nmn_core.teaching.guide import Guide
from nmn_core.training.callback_runner import check_callbacks
from nmn_core.training.configuration import base_folder, resolve, with_defaults
from nmn_core.training.data_checks import (
    cached_findings,
    findings_entry,
    image_checks,
    mixed_extractors,
    question_checks,
    reads_graphs,
    stop_at,
)
from nmn_core.training.guided_batches import training_guide, training_supervision
from nmn_core.training.new_run import input_digests, new_run, published_features
from nmn_core.training.preflight import (
    LOCAL_SIZE,
    Sizes,
    check_encoder_and_its_regions,
    check_regions,
    check_splits,
    require_fitting_regions,
)
from nmn_core.training.resuming import require_same_inputs
from nmn_core.training.stages import Stage
from nmn_core.training.unused_settings import unused_by_teacher, unused_on_data, unused_settings
from nmn_schemas import LOCAL, FeatureSpec, RunConfig
from nmn_schemas.run_record import RunRecord


def stages_of(job: "Preparation") -> list[Stage]:
    config, sizes = job.config, Sizes(job.data, job.split_groups, job.encoder_preview, job.region_previews)
    reads = model_spec(config.model).reads
    names = " and ".join(" + ".join(splits) for splits in job.split_groups)
    is_new = job.earlier is None
    imports = any(not job.data.extracts(splits) for splits in job.split_groups) and "regions" in reads
    return [
        Stage(
            f"Load the encoder {config.encoder}",
            job.load_encoder,
            job.encoder_key,
            job.encoder_preview.cache_bytes,
            is_new and config.encoder not in (None, LOCAL),
        ),
        Stage(f"Read {names}", job.read, job.read_key, sizes.reading),
        Stage(
            "Check the questions and pictures",
            job.check_questions_and_pictures,
            job.questions_and_pictures_key,
            listed=False,
        ),
        Stage("Import the regions", job.import_regions, job.import_key, sizes.regions, imports),
        Stage("Settle the defaults that follow the data's size", job.settle_defaults, listed=False),
        Stage("Check the data", job.check_regions_and_graphs, job.regions_and_graphs_key),
        Stage("Extract the regions", job.extract, job.extract_key, listed=bool(job.extracted_splits)),
        Stage("Parse the questions", job.parse, job.parse_key, listed="program" in reads and job.seems_unparsed),
        Stage("Hold out images, and synthesize questions", job.choose_questions, listed=False),
        Stage(
            f"Pre-train a compact {config.features} encoder",
            job.pretrain,
            job.pretrain_key,
            listed=is_new and config.encoder == LOCAL,
        ),
        Stage("Fit the vocabularies, and build the model", job.build_run, listed=False),
        Stage("Encode", job.encode, job.encode_key, sizes.encoding),
        Stage("Teach", job.teach, job.teach_key, sizes.teaching if "program" in reads else 0, "program" in reads),
    ]


@dataclass
class Preparation:
    """The stages' methods, in their order. Each fills in the fields that the later ones read."""

    folder: RunFolder
    request: Flat  # what the user asked for; empty when a run is resumed
    may_be_unused: Collection[str]  # its keys that need not have an effect
    run_class: type[FrozenRun]
    data: Data  # It holds the configuration.
    hardware: Hardware
    split_groups: list[list[str]]  # the splits to train on, and then those to report on
    encoder_preview: EncoderPreview
    region_previews: list[RegionPreview]
    resumed: FrozenRun | None
    base: FrozenRun | None  # the run that a new one starts from
    extraction: Extraction | None

    features: Features | None = None
    parser: Parser | None = None
    given: Questions = field(init=False)  # the dataset's training questions, each with a program
    declined: dict[str, str] = field(default_factory=dict)  # by id, why the parser's refusals are left out
    training: TrainingSet = field(init=False)
    images: ImageSource = field(init=False)
    run: FrozenRun = field(init=False)
    questions: Questions = field(init=False)  # as the model runs them
    inputs: Inputs = field(init=False)
    guide: Guide = field(init=False)

    @classmethod
    def begin(
        cls,
        folder: RunFolder,
        request: Flat,
        record: RunRecord | None = None,
        may_be_unused: Collection[str] = (),
        run_class: type[FrozenRun] = FrozenRun,
    ) -> Self:
        """Resolves the request, and makes the checks that take a moment. `record` is that of a run which is resumed."""
        request = {} if record else request
        config = record.config if record else resolve(request)
        hardware = Hardware(config.device, config.precision)
        refuse_unused(unused_settings(request, config, complete=False), may_be_unused)
        check_callbacks(config)
        find_dataset(config)
        encoder = EncoderPreview() if record else check_encoder_and_its_regions(config)
        data = Data(config)
        data.refuse_unused(request)
        splits = check_splits(data)
        regions = check_regions(data, splits, encoder)
        resumed = base = None
        if record:
            resumed = run_class.open(folder.path, hardware)
            resumed.record.config = config
        elif config.init:
            base = FrozenRun.open(base_folder(config, hardware).path, hardware)
        extraction = earlier.extraction if (earlier := resumed or base) else None
        if config.extractor and not extraction:
            extraction = Extraction(config.extractor, config.settings.get(config.extractor, {}), hardware)
        return cls(
            folder,
            request,
            may_be_unused,
            run_class,
            data,
            hardware,
            splits,
            encoder,
            regions,
            resumed,
            base,
            extraction,
        )

    @property
    def config(self) -> RunConfig:
        return self.data.config

    @property
    def earlier(self) -> FrozenRun | None:
        """The run that has settled the encoder and the regions already, if one has."""
        return self.resumed or self.base

    @property
    def extracted_splits(self) -> list[list[str]]:
        return [splits for splits in self.split_groups if self.region_previews and self.data.extracts(splits)]

    @property
    def seems_unparsed(self) -> bool:
        """The plan may come before the reading, and then goes by the first training question."""
        if self.data.questions_entry(self.data.train_splits).exists:
            return not self.data.questions(*self.data.train_splits).step_counts.all()
        first = next(self.data.examples(self.data.train_splits[0]), None)
        return first is not None and first.program is None

    def encoder_key(self) -> list[Entry]:
        features = None if self.earlier else published_features(self.config, self.hardware)
        return [features.words_entry([PROBE])] if features else []

    def load_encoder(self) -> None:
        """It comes first, since weights can be damaged in ways that only loading shows."""
        self.features = self.earlier.features if self.earlier else published_features(self.config, self.hardware)
        if self.features:
            self.features.words([PROBE])

    def read_key(self) -> list[Entry]:
        scenes = [self.data.scenes_entry(split) for splits in self.split_groups for split in splits]
        return [*map(self.data.questions_entry, self.split_groups), *scenes]

    def read(self) -> None:
        for splits in self.split_groups:
            self.data.questions(*splits)
            self.data.scenes(*splits)

    def questions_and_pictures_key(self) -> list[Entry]:
        return [findings_entry(*each) for each in question_checks(self.data, self.split_groups, self.extracted_splits)]

    def check_questions_and_pictures(self) -> None:
        checks = question_checks(self.data, self.split_groups, self.extracted_splits)
        stop_at([finding for each in checks for finding in cached_findings(*each)])

    def import_key(self) -> list[Entry]:
        """A reader keeps its imports itself. Its preview tells of any that it lacks."""
        imported = [
            splits for splits in self.split_groups if self.region_previews and splits not in self.extracted_splits
        ]
        previews = [(self.data.key(splits), self.data.dataset.preview_regions(splits)) for splits in imported]
        return [Entry("imported.txt", [self.config.regions, each]) for each in previews]

    def import_regions(self) -> None:
        for splits in self.split_groups if self.region_previews else ():
            if splits not in self.extracted_splits and self.data.dataset.regions(splits) is None:
                raise no_regions(self.data, splits)
        for entry in self.import_key():
            entry.get(Path.touch)

    def settle_defaults(self) -> None:
        if not self.resumed:
            self.data = Data(with_defaults(self.request, self.data, self._feature_size(), self.hardware))
            has_scenes = len(self.data.scenes(*self.data.train_splits)) > 0
            refuse_unused(unused_settings(self.request, self.config, complete=True), self.may_be_unused)
            refuse_unused(unused_on_data(self.request, has_scenes), self.may_be_unused)
        if self.config.parser:
            self.parser = self.resumed.parser if self.resumed else load_parser(self.config.parser, self.hardware)

    def _feature_size(self) -> int:
        """Of the vectors that the model will receive, which its defaults may scale with."""
        if self.earlier:
            return max(0, self.earlier.record.region_size - 4)
        if self.config.encoder and registry().get(FeatureSpec, self.config.features).cross_modal:
            return (self.encoder_preview.size or LOCAL_SIZE) if self.region_previews else 0
        source = self._find_images(
            self.data.train_splits, self.data.questions(*self.data.train_splits).images[:1]
        ).regions
        return source.feature_size if source else 0

    def _find_images(self, splits: list[str], images: list[str]) -> ImageSource:
        if self.earlier:
            return self.earlier.image_source(self.data, splits, images)
        return find_image_source(self.data, splits, images, model_spec(self.config.model), self.extraction)

    def regions_and_graphs_key(self) -> list[Entry]:
        return [findings_entry(*each) for each in image_checks(self.data, self.split_groups, self.extracted_splits)]

    def check_regions_and_graphs(self) -> None:
        """Scene graphs that no teacher reads can still mislead the modules' scores, so the run is told of them."""
        for check, splits in image_checks(self.data, self.split_groups, self.extracted_splits):
            findings = cached_findings(check, splits)
            if check == "scene graphs" and not reads_graphs(self.config):
                for finding in findings:
                    say(f"This run has no teacher, so only its scores by module suffer from this: {finding}")
            else:
                stop_at(findings)
            if check == "regions" and splits.regions and len(splits.names) > 1 and not self.resumed:
                parts = {name: (splits.regions, self.data.questions(name).images) for name in splits.names}
                stop_at(mixed_extractors(self.data, parts))

    def extract_key(self) -> list[Entry]:
        data, extraction = self.data, self.extraction
        if extraction is None:
            return []
        images = [data.questions(*splits).images for splits in self.extracted_splits]
        return [extraction.index(extraction.names(each, data.stored_picture, data.picture_key())) for each in images]

    def extract(self) -> None:
        for splits in self.extracted_splits:
            self._find_images(splits, self.data.questions(*splits).images)

    def _parsed_modules(self) -> Collection[str] | None:
        rewrites = load(model_spec(self.config.model).network).rewrite
        return None if rewrites else runnable_modules(self.config, self.data.installed)

    def parse_key(self) -> list[Entry]:
        given = self.data.questions(*self.data.train_splits)
        if self.parser is None or given.step_counts.all():
            return []
        return [parsed_entry(self.parser, given, self._parsed_modules())]

    def parse(self) -> None:
        self.given = self.data.questions(*self.data.train_splits)
        if self.parser is not None and not self.given.step_counts.all():
            self.given, self.declined = training_questions(self.parser, self.data, self._parsed_modules())

    def choose_questions(self) -> None:
        self.training = TrainingSet(self.data, self.given)
        self.images = self._find_images(self.data.train_splits, self.training.questions.images)
        if source := self.images.regions:
            require_fitting_regions(self.config, self.encoder_preview, source.extractor, source.feature_size)
        if self.resumed:
            require_same_inputs(
                self.folder, self.resumed.record, self.training, input_digests(self.training, self.images)
            )

    def _local_encoder(self) -> tuple[FeatureSpec, Corpus, Any, Hardware] | None:
        if self.earlier or self.config.encoder != LOCAL:
            return None
        spec = registry().get(FeatureSpec, self.config.features)
        corpus = Corpus(self.training.given, self.training.given_rows, self.images.regions)
        return spec, corpus, settings_of(spec, self.config), self.hardware

    def pretrain_key(self) -> list[Entry]:
        return [local_encoder_entry(*wanted)] if (wanted := self._local_encoder()) else []

    def pretrain(self) -> None:
        if wanted := self._local_encoder():
            spec, _, settings, _ = wanted
            self.features = Features(spec, LOCAL, pretrained_encoder(*wanted), settings, self.hardware)

    def build_run(self) -> None:
        if self.resumed:
            self.run = self.resumed
        else:
            parts = (self.training, self.images, self.features, self.base, self.hardware)
            self.run = new_run(self.run_class, self.folder, *parts)
            self.run.parser = self.parser
            if self.extracted_splits:
                self.run.extraction = self.extraction
        self.questions = rewritten(self.training.questions, self.config)
        modules = list(self.questions.modules)
        if split := self.config.report_split:  # What is needed only at the end should fail now.
            reported, splits, _ = self.data.split_questions(split, self.training.heldout_images)
            self.run.image_source(self.data, splits)
            modules += rewritten(reported, self.config).modules
        if isinstance(self.run.model, ModularModel):
            self.run.model.require_bodies(modules)

    def encode_key(self) -> list[Entry]:
        return store_entries(self.questions, self.images, self.run.input_spec) if self.config.cache_features else []

    def encode(self) -> None:
        self.inputs = self.run.inputs(self.questions, self.images)

    def teach_key(self) -> list[Entry]:
        supervision = training_supervision(self.run, self.training, self.images.regions)
        return [supervision.entry(self.questions)] if supervision else []

    def teach(self) -> None:
        self.guide = training_guide(self.run, self.training, self.questions, self.images.regions)
        refuse_unused(unused_by_teacher(self.request, self.guide, self.run.vocabulary), self.may_be_unused)

    def start_weights(self) -> None:
        """Gives the model the weights that its first update meets."""
        if self.config.init:
            load_weights(self.run.model, base_folder(self.config, self.hardware).require_weights(), growing=True)
        self.run.model.prepare(self.inputs, self.training.rows)
