"""All that comes before a model's first update.

Each step is done when first needed, and mostly comes from the cache.
"""

from collections.abc import Collection
from functools import cached_property, partial
from typing import Generic

from nmn_core.base.cache import is_cached
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import Flat, build_config, refuse_unused, settings_of
from nmn_core.base.weights import load_weights
from nmn_core.data.data import Data, find_dataset
from nmn_core.data.feature_statistics import odd_split
from nmn_core.data.fingerprints import picture_fingerprints
from nmn_core.data.pictures import required_picture
from nmn_core.data.questions import Questions
from nmn_core.data.regions import RegionSource
from nmn_core.data.splits import split_questions
from nmn_core.data.training_set import TrainingSet
from nmn_core.features.encoder import EncoderPreview
from nmn_core.features.extraction import Extraction
from nmn_core.features.features import Features, locate_encoder
from nmn_core.network.inputs import ImageSource, Inputs
from nmn_core.network.modular import ModularModel
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.image_sources import find_image_source
from nmn_core.runs.new_records import runnable_modules
from nmn_core.runs.parsed_questions import training_questions
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import load_parser
from nmn_core.runs.run_folder import RunFolder
from nmn_core.scores.scoring import require_answers
from nmn_core.teaching.agreement import require_agreement
from nmn_core.teaching.guide import DetectorLabels, Guide
from nmn_core.teaching.targets import Supervision, Targets
from nmn_core.training.callbacks import Callbacks
from nmn_core.training.configuration import asked_layers, base_folder, resolve
from nmn_core.training.new_run import RunKind, input_digests, new_run
from nmn_core.training.preflight import (
    LOCAL_SIZE,
    PlannedStep,
    Sizes,
    check_encoder,
    check_regions,
    check_splits,
    is_published,
    require_fitting_regions,
)
from nmn_core.training.resuming import require_same_inputs
from nmn_core.training.unused_settings import unused_on_data, unused_settings
from nmn_schemas import LOCAL, FeatureSpec, NmnError
from nmn_schemas.run_record import RunRecord


class Preparation(Generic[RunKind]):
    def __init__(
        self,
        kind: type[RunKind],
        folder: RunFolder,
        request: Flat,
        record: RunRecord | None,
        optional: Collection[str] = (),
    ) -> None:
        """It makes only the quick checks. `record` is that of a run which is resumed."""
        self.kind, self.folder, self.record = kind, folder, record
        self.insisted = {} if record else {key: value for key, value in request.items() if key not in optional}
        stated = record.config if record else build_config(request)
        self.hardware = Hardware(stated.device, stated.precision)
        self.layers = [] if record else asked_layers(request, self.hardware)
        self.asked = record.config if record else build_config(*self.layers)
        refuse_unused(unused_settings(self.insisted, self.asked, complete=False))
        Callbacks(self.asked, self.hardware)
        find_dataset(self.asked)
        if record is None and is_published(self.asked):
            # Its name says enough to refuse the wrong regions before a large download.
            data = Data(self.asked)
            check_regions(data, check_splits(data), EncoderPreview(published=True))
        self.encoder = EncoderPreview() if record else check_encoder(self.asked)
        self.asked_data = Data(self.asked)
        self.split_groups = check_splits(self.asked_data)
        self.region_previews = check_regions(self.asked_data, self.split_groups, self.encoder)

    def plan(self) -> list[PlannedStep]:
        """Looking also makes every check whose inputs are cached."""
        data, config = self.asked_data, self.asked
        sizes = Sizes(data, self.split_groups, self.encoder, self.region_previews)
        names = " and ".join(" + ".join(splits) for splits in self.split_groups)
        steps = []
        if config.encoder not in (None, LOCAL):
            steps.append(
                PlannedStep(
                    f"Load the encoder {config.encoder}", is_cached(self._load_encoder), self.encoder.cache_bytes
                )
            )
        steps.append(PlannedStep(f"Read {names}", is_cached(self._read), sizes.reading))
        if self.region_previews:
            extracts = data.extracts(data.train_splits)
            done = is_cached(
                lambda: self.image_source if extracts else list(map(data.dataset.regions, self.split_groups))
            )
            steps.append(PlannedStep("Extract the regions" if extracts else "Import the regions", done, sizes.regions))
        if config.encoder == LOCAL and not config.init:
            steps.append(PlannedStep(f"Pre-train a compact {config.features} encoder", is_cached(lambda: self.run)))
        steps.append(PlannedStep("Encode", is_cached(lambda: self.inputs), sizes.encoding))
        if "program" in model_spec(config.model).reads:
            steps.append(PlannedStep("Teach", is_cached(lambda: self.guide), sizes.teaching))
        return steps

    def _load_encoder(self) -> None:
        """Before the data is read, since weights can be damaged in ways that only loading shows."""
        if self.record or self.asked.init:
            _ = self.stored or self.base
        elif (name := self.asked.encoder) and name != LOCAL:
            spec = registry().get(FeatureSpec, self.asked.features)
            _ = Features(spec, name, locate_encoder(spec, name), settings_of(spec, self.asked), self.hardware).probe

    def _read(self) -> None:
        for splits in self.split_groups:
            self.asked_data.questions(*splits)
            self.asked_data.scenes(*splits)

    @cached_property
    def stored(self) -> RunKind | None:
        if self.record is None:
            return None
        run = self.kind.open(self.folder.path, self.hardware)
        run.record.config = self.record.config
        return run

    @cached_property
    def base(self) -> FrozenRun | None:
        """The run that a new one starts from."""
        if self.record or not self.asked.init:
            return None
        return FrozenRun.open(base_folder(self.asked, self.hardware).path, self.hardware)

    @cached_property
    def data(self) -> Data:
        """With the complete configuration."""
        self._load_encoder()
        if self.record:
            return self.asked_data
        self._read()
        config = resolve(self.layers, self.asked_data, self._feature_size())
        refuse_unused(unused_settings(self.insisted, config, complete=True))
        data = Data(config)
        refuse_unused(unused_on_data(self.insisted, has_scenes=len(data.scenes(*data.train_splits)) > 0))
        return data

    def _feature_size(self) -> int:
        """Of the vectors that the model will receive, which its defaults may scale with."""
        if self.base:
            return max(0, self.base.record.region_size - 4)
        if not self.region_previews:
            return 0
        spec = registry().get(FeatureSpec, self.asked.features)
        if self.asked.encoder and spec.cross_modal:
            return self.encoder.size or LOCAL_SIZE
        data = self.asked_data
        source = self._find_images(data, data.questions(*data.train_splits).images[:1]).regions
        return source.feature_size if source else 0

    def _find_images(self, data: Data, images: list[str]) -> ImageSource:
        if run := self.stored or self.base:
            return run.image_source(data, data.train_splits, images)
        return find_image_source(
            data, data.train_splits, lambda: images, model_spec(self.asked.model), lambda: self._extraction
        )

    @cached_property
    def _extraction(self) -> Extraction | None:
        name = self.asked.extractor
        return Extraction(name, self.asked.settings.get(name, {}), self.hardware) if name else None

    @cached_property
    def parser(self) -> Parser | None:
        if self.stored:
            return self.stored.parser
        return load_parser(self.data.config.parser, self.hardware) if self.data.config.parser else None

    @cached_property
    def parsed(self) -> tuple[Questions, dict[str, str]]:
        """The training questions, and by id why the parser's declined ones are left out."""
        data, config = self.data, self.data.config
        given = data.questions(*data.train_splits)
        if self.parser is None or given.step_counts.all():
            return given, {}
        rewrites = load(model_spec(config.model).network).rewrite
        return training_questions(self.parser, data, None if rewrites else runnable_modules(config, data.installed))

    @cached_property
    def training(self) -> TrainingSet:
        training = TrainingSet(self.data, self.parsed[0])
        training.require_answers()
        return training

    @cached_property
    def image_source(self) -> ImageSource:
        training, data = self.training, self.data
        found = self._find_images(data, training.questions.images)
        if found.regions:
            found.regions.require(training.questions.images)
            require_fitting_regions(self.asked, self.encoder, found.regions.extractor, found.regions.feature_size)
            if len(data.train_splits) > 1 and not self.record:
                parts = {split: (found.regions, data.questions(split).images) for split in data.train_splits}
                if problem := odd_split(parts):
                    raise NmnError(f"{data.location}: {problem}.")
        if self.record:
            require_same_inputs(self.folder, self.record, training, input_digests(training, found))
        require_agreement(
            data, training.splits, data.questions(*training.splits), lambda: training.ontology, found.regions
        )
        return found

    @cached_property
    def run(self) -> RunKind:
        found = self.image_source
        self._check_report_split()
        if self.stored:
            return self.stored
        run = new_run(self.kind, self.folder, self.training, found, self.base, self.hardware)
        run.parser = self.parser
        if self.base and self.base.extraction:
            run.extraction = self.base.extraction
        refuse_unused(unused_on_data(self.insisted, has_scenes=True, has_labels=bool(run.vocabulary.labels)))
        return run

    def _check_report_split(self) -> None:
        """What is needed only at the end should fail now."""
        data, split = self.data, self.data.config.report_split
        if split is None:
            return
        questions, splits, rows = split_questions(data, split, self.training.heldout_images)
        require_answers(questions, rows, f"{data.location}, split {split}")
        source = None
        if self.region_previews and not data.extracts(splits) and (source := data.dataset.regions(splits)):
            source.require(questions.images)
        if splits != data.train_splits:
            require_agreement(data, splits, questions, lambda: self.training.ontology, source)

    @cached_property
    def inputs(self) -> Inputs:
        run, data = self.run, self.data
        tables = [rewritten(self.training.questions, run.config)]
        if split := run.config.report_split:
            reported, splits, _ = split_questions(data, split, self.training.heldout_images)
            tables.append(rewritten(reported, run.config))
            found = run.image_source(data, splits)
            if found.picture_key:
                picture_fingerprints(
                    partial(required_picture, found.picture), reported.images, [found.picture_key, "all"]
                )
        if isinstance(run.model, ModularModel):
            run.model.require_bodies([name for table in tables for name in table.modules])
        return run.inputs(tables[0], self.image_source)

    @cached_property
    def guide(self) -> Guide:
        questions = rewritten(self.training.questions, self.run.config)
        return training_guide(self.run, self.training, questions, self.image_source.regions)

    def start_weights(self) -> None:
        """Gives the model the weights that its first update meets."""
        model, config = self.run.model, self.run.config
        if config.init:
            load_weights(model, base_folder(config, self.hardware).require_weights(), growing=True)
        model.prepare(self.inputs, self.training.rows)


def training_guide(run: FrozenRun, training: TrainingSet, questions: Questions, regions: RegionSource | None) -> Guide:
    config, blueprint = run.config, run.model.blueprint
    targets = labels = None
    if isinstance(run.model, ModularModel) and (config.teacher_forcing or config.multi_task or config.losses):
        needs_weak = config.weak_teacher and any(image not in training.scenes for image in questions.images)
        weak = training.answered_ontology if needs_weak else None
        supervision = Supervision(
            blueprint.modules, blueprint.types, training.scenes, training.ontology, regions, run.matcher, weak
        )
        targets = Targets(questions, supervision)
    if regions and run.vocabulary.labels and config.weak_teacher:
        labels = DetectorLabels(questions.images, regions)
    return Guide(questions, run.vocabulary, targets, labels)
