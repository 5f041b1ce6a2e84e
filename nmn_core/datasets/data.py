"""An opened dataset, whose splits are read once and then come from the cache."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.arrays import Arrays
from nmn_core.cache import cached
from nmn_core.console import track
from nmn_core.datasets.dataset import Dataset, DatasetOptions
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.scene_store import SceneStore
from nmn_core.files import read_record, stamp
from nmn_core.registry import code_stamp, load, registry
from nmn_core.settings import build_config, flatten, settings_of
from nmn_core.teaching.ontology import learn_ontology
from nmn_schemas import DatasetSpec, Example, FeatureSpec, ModuleSpec, NmnError, Ontology, OperationSpec, RunConfig
from nmn_schemas.program import sorted_options


def find_dataset(config: RunConfig) -> DatasetSpec:
    named = registry().find(DatasetSpec, config.data)
    if named and not named.files and config.dataset in (None, named.name):
        return named
    root = Path(config.data).expanduser()
    specs = registry().all(DatasetSpec)
    if not root.is_dir():
        built_in = ", ".join(name for name, spec in specs.items() if not spec.files)
        raise NmnError(f"{root} is not a folder. Give --data a dataset's unpacked folder, or one of: {built_in}.")
    if config.dataset:
        return registry().get(DatasetSpec, config.dataset)
    claims = [spec for spec in specs.values() if any(any(root.glob(pattern)) for pattern in spec.files)]
    if len(claims) > 1:
        raise NmnError(
            f"{root} fits the datasets {' and '.join(spec.name for spec in claims)}. Pick one with --dataset."
        )
    if not claims:
        expected = "; ".join(f"{spec.name} has {spec.files[0]}" for spec in specs.values() if spec.files)
        raise NmnError(
            f"{root} holds no dataset that a plugin knows ({expected}). Point --data at the folder with those."
        )
    return claims[0]


class Data:
    def __init__(
        self, config: RunConfig, report: Callable[[str], None] | None = None, extractor: str | None = None
    ) -> None:
        """`report` collects bad records, where they would otherwise stop the reading."""
        self.config, self.spec = config, find_dataset(config)
        self.location = os.path.abspath(Path(config.data).expanduser()) if self.spec.files else self.spec.name  # noqa: PTH100
        self.installed = registry().all(ModuleSpec)
        self.modules = registry().modules([*self.spec.modules, *config.modules])
        operations = {
            spec.operation: spec.convert
            for spec in registry().all(OperationSpec).values()
            if spec.dataset == self.spec.name and spec.module in registry().modules(config.modules)
        }
        if config.regions and not Path(config.regions).exists():
            raise NmnError(f"{config.regions} does not exist. Give --regions a file of region features.")
        options = DatasetOptions(
            Path(self.location),
            settings_of(self.spec, config),
            self.modules,
            {name: load(convert) for name, convert in operations.items()},
            Path(config.regions) if config.regions else None,
            extractor or registry().get(FeatureSpec, config.features).extractor,
            config.device,
        )
        options.report = report or options.report
        self.dataset: Dataset = load(self.spec.reader)(options)
        signatures = [spec.signature for spec in self.modules.values()]
        taken_over = {name: code_stamp(convert) for name, convert in operations.items()}
        self._key = [self.spec.name, code_stamp(self.spec.reader), options.settings, signatures, taken_over]

    @property
    def splits(self) -> list[str]:
        return self.dataset.splits()

    @property
    def train_splits(self) -> list[str]:
        present = [split for split in self.spec.train_splits if split in self.splits]
        return list(self.config.train_splits or present or self.spec.train_splits)

    @property
    def report_split(self) -> str | None:
        return self.config.report_split or next(
            (split for split in self.spec.report_splits if split in self.splits), None
        )

    def key(self, splits: Sequence[str]) -> object:
        """Changes whenever these splits' questions or scenes may have."""
        for split in splits:
            if split not in self.splits:
                present = ", ".join(self.splits) or "no question files"
                raise NmnError(f"{self.location} has no split {split!r}. It has: {present}.")
        return [self._key, [(split, stamp(self.dataset.files(split))) for split in splits]]

    def picture_key(self) -> object:
        """Changes whenever any picture may have."""
        return [self.key(self.splits), stamp([self.dataset.root]) if self.spec.files else None]

    def examples(self, split: str) -> Iterator[Example]:
        """Streams a split from its files."""
        self.key([split])
        for example in self.dataset.examples(split):
            try:
                self.clean(example)
            except NmnError as error:
                self.dataset.problem(f"{self.location}, split {split}", f"question {example.id!r}", error)
            else:
                yield example

    def clean(self, example: Example) -> Example:
        """Type-checks an example, and puts its options in alphabetical order."""
        program = self.dataset.checked(example).program
        example.program = program and tuple([sorted_options(step, self.installed[step.module]) for step in program])
        return example

    def questions(self, *splits: str) -> Questions:
        def read() -> Iterator[Example]:
            for split in splits:
                hashes = array("q")
                for example in track(self.examples(split), f"Reading {split}"):
                    hashes.append(hash(example.id))
                    yield example
                distinct, counts = np.unique(hashes, return_counts=True)
                if repeated := set(distinct[counts > 1].tolist()):
                    twice = next(each.id for each in self.examples(split) if hash(each.id) in repeated)
                    raise NmnError(
                        f"{self.location}, split {split}: the question id {twice!r} occurs twice. Rename one."
                    )

        where = f"{self.location}, split {' + '.join(splits)}"
        return derived_questions(self.key(splits), read, where)

    def scenes(self, *splits: str) -> SceneStore:
        def write(split: str, path: Path) -> None:
            SceneStore.write(
                path, track(self.dataset.scenes(split), f"Reading {split} scenes"), f"{self.location}, split {split}"
            )

        return SceneStore([cached("scenes.h5", self.key([split]), partial(write, split)) for split in splits])

    def ontology(self, left_out: Iterable[str] = (), from_answers: bool = False) -> Ontology:
        """Learned from the training splits that are there, less the images `left_out`."""
        splits, unused = [split for split in self.train_splits if split in self.splits], set(left_out)
        if not splits:
            return Ontology()

        def write(path: Path) -> None:
            questions, scenes = self.questions(*splits), self.scenes(*splits)
            learned = learn_ontology(questions, scenes, self.installed, lambda image: image not in unused, from_answers)
            path.write_text(learned.model_dump_json(), encoding="utf-8")

        return read_record(
            cached(
                "ontology.json", [self.key(splits), sorted(unused), from_answers, code_stamp(learn_ontology)], write
            ),
            Ontology,
        )


def derived_questions(key: object, examples: Callable[[], Iterable[Example]], where: str) -> Questions:
    """A cached table of these examples. `where` names them in errors."""

    def write(path: Path) -> None:
        Questions.write(path, examples())
        if not len(Questions(Arrays.open(path))):
            raise NmnError(f"{where} has no questions.")

    return Questions(Arrays.open(cached("questions.h5", key, write)))


def load_data(data: str | Path = "demo", settings: dict[str, Any] | None = None, **options: Any) -> Data:
    """Opens a dataset. `options` and `settings` are those of `train`."""
    return Data(build_config(flatten({**options, **(settings or {}), "data": data})))
