"""A run: a model with everything that was frozen around it."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from nmn_core.datasets.data import Data, derived_questions
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.regions import RegionSource
from nmn_core.encoding.feature_store import Scaling
from nmn_core.encoding.features import LOCAL, Features, locate_encoder
from nmn_core.encoding.inputs import Imagery, Inputs, Senses
from nmn_core.files import atomic, read_record, write_text
from nmn_core.hardware import Hardware
from nmn_core.network.model import Blueprint, Model
from nmn_core.registry import code_stamp, load, registry
from nmn_core.run_folder import RunFolder, RunImages
from nmn_core.scores.blind import BlindBaseline
from nmn_core.seeds import seeded
from nmn_core.settings import settings_of
from nmn_core.teaching.matching import Matcher
from nmn_core.weights import load_weights, read_tensors, write_tensors
from nmn_schemas import FeatureSpec, MatcherSpec, ModelSpec, ModuleSpec, NmnError, Program, RunConfig, ValueTypeSpec
from nmn_schemas.run_record import RunRecord, Vocabulary

if TYPE_CHECKING:
    from nmn_core.explaining.explanation import Explanation
    from nmn_core.explaining.inspection import Inspection
    from nmn_core.parsers.parsing import Parser

PROBE_TOLERANCE = 0.1  # bfloat16 moves the probe vector a little


@dataclass(repr=False)
class Run:
    folder: RunFolder
    record: RunRecord
    vocabulary: Vocabulary
    images: RunImages
    blind: BlindBaseline
    scaling: Scaling | None
    features: Features | None
    hardware: Hardware
    any_regions: bool = False  # accept regions from another extractor

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def config(self) -> RunConfig:
        return self.record.config

    @cached_property
    def spec(self) -> ModelSpec:
        return registry().get(ModelSpec, self.config.model)

    @cached_property
    def matcher(self) -> Matcher:
        spec = registry().get(MatcherSpec, self.config.matching)
        return load(spec.matcher)(settings_of(spec, self.config))

    @cached_property
    def model(self) -> Model:
        modules = registry().recorded_modules(self.record.modules, self.folder.record)
        for name, spec in modules.items():
            if replacement := self.config.replace.get(name):
                modules[name] = spec.model_copy(
                    update={"symbolic": registry().get(ModuleSpec, replacement).symbolic or spec.symbolic}
                )
        names = sorted({name for spec in modules.values() for name in (*spec.inputs, spec.output)})
        types = {name: load(registry().get(ValueTypeSpec, name).handler)(self.matcher) for name in names}
        sizes = (self.record.region_size, self.record.text_size)
        blueprint = Blueprint(self.config, settings_of(self.spec, self.config), modules, types, self.vocabulary, *sizes)
        with seeded(self.config.seed, "model"):
            return load(self.spec.network)(blueprint).to(self.hardware.device)

    @cached_property
    def senses(self) -> Senses:
        modules = self.model.blueprint.modules
        return Senses(self.spec.reads, modules, self.vocabulary, self.features, self.scaling, self.model.picture_size)

    def data(
        self, data: str | Path | None = None, dataset: str | None = None, regions: str | Path | None = None
    ) -> Data:
        """The run's own data, or other data read with its settings."""
        if not data:
            registry().require(origin for origin in self.record.origins if origin.kind == "dataset")
        changes: dict[str, Any] = {"data": str(data), "dataset": None, "regions": None} if data else {}
        opened = Data(self.config.model_copy(update=changes | ({"dataset": dataset} if dataset else {})))
        if opened.location == self.config.data:
            changes = {}
        elif data:
            changes |= {"dataset": opened.spec.name, "train_splits": (), "report_split": None}
        changes |= {"device": str(self.hardware.device)} | ({"regions": str(regions)} if regions else {})
        return Data(self.config.model_copy(update=changes), extractor=self.record.extractor)

    def imagery(self, data: Data, splits: Sequence[str]) -> Imagery:
        imagery = find_imagery(data, splits, self.spec)
        if imagery.regions:
            self.check_regions(imagery.regions)
        return imagery

    def check_regions(self, source: RegionSource) -> None:
        if source.extractor != self.record.extractor and not self.any_regions:
            raise NmnError(
                f"The regions in {source} come from {source.extractor!r}, but {self.path} was trained on regions from "
                f"{self.record.extractor!r}. Another extractor's features mean other things, so the answers would be "
                "wrong with no sign of it. Give --regions the right file, or --any-regions if they are the same."
            )
        size, trained = source.read([next(iter(source.counts))])[0].features.shape[1], self.record.feature_size
        if size != trained:
            raise NmnError(
                f"The regions in {source} have {size} features each, and {self.path} was trained on {trained}."
            )

    def inputs(self, questions: Questions, imagery: Imagery) -> Inputs:
        """`questions` are as `rewritten` returns them. A table in memory is encoded live."""
        return Inputs(questions, imagery, self.senses, self.config.cache_features and questions.arrays.path is not None)

    def evaluate(
        self, split: str | None = None, data: Data | str | Path | None = None, **options: Any
    ) -> dict[str, Any]:
        """The figures of `nmn eval --json`."""
        from nmn_core.scores.evaluation import evaluate

        return evaluate(self, self._opened(data), split, **options)

    def predict(
        self, split: str | None = None, data: Data | str | Path | None = None, parser: "Parser | None" = None
    ) -> Iterator[tuple[str, str]]:
        """(question id, answer) for each question of a split."""
        from nmn_core.scores.prediction import predict

        return predict(self, self._opened(data), split, parser)

    def execute(
        self, program: Program | str, image: str, question: str | None = None, data: Data | str | Path | None = None
    ) -> "Inspection":
        """Runs one program on one image of the data, and returns every step's value."""
        from nmn_core.explaining.inspection import inspect_program

        return inspect_program(self, self._opened(data), program, image, question)

    def ask(
        self,
        image: str | Path,
        question: str | None = None,
        parser: "Parser | str | Path | None" = None,
        program: Program | str | None = None,
        data: Data | str | Path | None = None,
        boxes: str | Path | None = None,
    ) -> "Inspection":
        """Answers one question about an image of the data or a picture file, as `nmn ask` does."""
        from nmn_core.explaining.asking import ask

        return ask(self, image, question, program, parser, lambda: self._opened(data), Path(boxes) if boxes else None)

    def explain(self, split: str | None = None, data: Data | str | Path | None = None, **options: Any) -> "Explanation":
        """The traces of `nmn explain`. The options are `questions`, `wrong`, `modules`, `limit` and `parser`."""
        from nmn_core.explaining.explanation import explain

        return explain(self, self._opened(data), split, **options)

    def _opened(self, data: Data | str | Path | None) -> Data:
        return data if isinstance(data, Data) else self.data(data)

    def freeze(self) -> None:
        """Writes all that training never changes."""
        folder = self.folder
        write_text(folder.vocabulary, self.vocabulary.model_dump_json())
        write_text(folder.images, self.images.model_dump_json())
        write_tensors(folder.blind, {name: torch.from_numpy(each) for name, each in self.blind._asdict().items()})
        if self.scaling:
            write_tensors(
                folder.scaling, {name: torch.from_numpy(each) for name, each in self.scaling._asdict().items()}
            )
        if self.features and self.features.name == LOCAL:
            shutil.rmtree(folder.encoder, ignore_errors=True)
            with atomic(folder.encoder) as scratch:
                shutil.copytree(self.features.path, scratch)
        write_text(folder.record, self.record.model_dump_json(indent=1))


def find_imagery(data: Data, splits: Sequence[str], model: ModelSpec) -> Imagery:
    source = data.dataset.regions(list(splits)) if "regions" in model.reads else None
    if source is None and "regions" in model.reads:
        raise NmnError(
            f"{data.location} has no region features for {' + '.join(splits)}. Give --regions a file of them."
        )
    return Imagery(source, data.dataset.picture, data.picture_key() if "pixels" in model.reads else None)


def rewritten(questions: Questions, config: RunConfig) -> Questions:
    """The same rows with the model's own programs, if it has its own."""
    spec = registry().get(ModelSpec, config.model)
    rewrite, settings = load(spec.network).rewrite, settings_of(spec, config)
    if rewrite is None:
        return questions
    if questions.arrays.path is None:
        return Questions.of(rewrite(example, settings) for example in questions)
    key = [questions.digest, spec.name, code_stamp(spec.network), settings]
    return derived_questions(key, lambda: (rewrite(example, settings) for example in questions), spec.name)


def open_run(path: Path, hardware: Hardware, encoder: str | None = None) -> Run:
    """The frozen parts of a run, with the model's first weights."""
    folder = RunFolder(path)
    record = folder.read_record()
    registry().require(origin for origin in record.origins if origin.kind != "dataset")
    features = None
    if record.encoder:
        spec, name = registry().get(FeatureSpec, record.config.features), encoder or record.encoder.name
        place = folder.encoder if name == LOCAL else locate_encoder(spec, name)
        features = Features(spec, name, place, settings_of(spec, record.config), hardware)
        probe = torch.tensor(record.encoder.probe)
        if probe.shape != features.probe.shape or (probe - features.probe).norm() > PROBE_TOLERANCE * probe.norm():
            raise NmnError(
                f"The encoder {name!r} is not the one that {path} was trained with. Give --encoder that one's path."
            )

    def arrays(file: Path) -> dict[str, Any]:
        return {name: tensor.numpy() for name, tensor in read_tensors(file)[0].items()}

    scaled = record.extractor and not (features and features.spec.cross_modal)
    return Run(
        folder,
        record,
        read_record(folder.vocabulary, Vocabulary),
        read_record(folder.images, RunImages),
        BlindBaseline(**arrays(folder.blind)),
        Scaling(**arrays(folder.scaling)) if scaled else None,
        features,
        hardware,
    )


def load_run(
    path: str | Path,
    device: str = "auto",
    precision: str = "auto",
    encoder: str | None = None,
    any_regions: bool = False,
) -> Run:
    """A trained run, with the weights of its best epoch. `encoder` says where its encoder has moved to."""
    run = open_run(Path(path), Hardware(device, precision), encoder)
    load_weights(run.model, run.folder.require_weights())
    run.any_regions = any_regions
    return run
