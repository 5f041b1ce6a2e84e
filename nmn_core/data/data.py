"""An opened dataset, whose splits are read once and then come from the cache."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import cache_folder, cached, derived_for
from nmn_core.base.code_stamps import code_stamp, file_stamp
from nmn_core.base.console import track
from nmn_core.base.files import files_in, read_record
from nmn_core.base.registry import load, plugin_fault, registry
from nmn_core.base.settings import build_config, flatten, settings_of
from nmn_core.base.stamps import stamp
from nmn_core.data.dataset import Dataset, DatasetOptions
from nmn_core.data.ontology import learn_ontology
from nmn_core.data.questions import Questions
from nmn_core.data.recipe import Recipe
from nmn_core.data.scene_store import SceneStore
from nmn_schemas import (
    DatasetSpec,
    Example,
    FeatureSpec,
    ModuleSpec,
    NmnError,
    Ontology,
    OperationSpec,
    ProgramBuilder,
    RunConfig,
)
from nmn_schemas.program import check_program, sorted_options

HELDOUT = "heldout"
# What nmn itself may write into a folder of data.
_NO_PICTURES = (".html", ".md", ".tex", ".partial", ".log", ".xlsx", ".pdf", ".svg")


def find_dataset(config: RunConfig) -> DatasetSpec:
    named = registry().find(DatasetSpec, config.data)
    if named and not named.files and config.dataset in (None, named.name):
        return named
    root = Path(config.data).expanduser()
    if named and not named.files and not root.is_dir():
        raise NmnError(
            f"{named.name} is a dataset of its own, which {config.dataset} cannot read. Leave out --dataset."
        )
    specs = registry().all(DatasetSpec)
    if not root.is_dir():
        built_in = ", ".join(name for name, spec in specs.items() if not spec.files)
        raise NmnError(f"{root} is not a folder. Give --data a dataset's unpacked folder, or one of: {built_in}.")
    if config.dataset:
        chosen = registry().get(DatasetSpec, config.dataset)
        if not chosen.files:
            raise NmnError(
                f"The dataset {chosen.name} reads no folder, so it cannot read {root}. Use --data {chosen.name}."
            )
        return chosen
    claims = [spec for spec in specs.values() if any(any(root.glob(pattern)) for pattern in spec.files)]
    claims = [spec for spec in claims if not spec.fallback] or claims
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


def location_of(config: RunConfig) -> str:
    """A folder's whole path, or the name of a dataset that needs none."""
    spec = find_dataset(config)
    return os.path.abspath(Path(config.data).expanduser()) if spec.files else spec.name  # noqa: PTH100


def with_data(config: RunConfig, data: str | Path | None, dataset: str | None) -> RunConfig:
    """A stored configuration, pointed at other data. Its choice of splits and regions holds for its own data alone."""
    named = dataset and registry().get(DatasetSpec, dataset).name
    own_folder = data is None or config.data in (str(data), os.path.abspath(Path(data).expanduser()))  # noqa: PTH100
    if own_folder and named in (None, config.dataset):
        return config
    other = {
        "data": str(data or config.data),
        "dataset": named,
        "regions": None,
        "train_splits": (),
        "report_split": None,
    }
    moved = config.model_copy(update=other)
    return moved.model_copy(update={"dataset": find_dataset(moved).name})


class Data:
    def __init__(
        self, config: RunConfig, report: Callable[[str], None] | None = None, extractor: str | None = None
    ) -> None:
        """`report` collects bad records, where they would otherwise stop the reading."""
        self.config, self.spec = config, find_dataset(config)
        self.location = location_of(config)
        self.installed = registry().all(ModuleSpec)
        own_modules = registry().modules(self.spec.modules)
        self.modules = registry().modules([*self.spec.modules, *config.modules])
        operations = {
            spec.operation: spec
            for spec in registry().all(OperationSpec).values()
            if spec.dataset == self.spec.name and spec.module in registry().modules(config.modules)
        }
        if config.regions and not Path(config.regions).exists():
            raise NmnError(f"{config.regions} does not exist. Give --regions a file of region features.")
        options = DatasetOptions(
            Path(self.location),
            settings_of(self.spec, config),
            self.modules,
            {name: partial(_converted, spec, self.installed) for name, spec in operations.items()},
            Path(config.regions) if config.regions else None,
            extractor or registry().get(FeatureSpec, config.features).extractor,
            config.device,
            self.spec.noisy,
            [name for name in self.modules if name not in own_modules],
        )
        options.report = report or options.report
        derived_for.set(self.location)
        self.dataset: Dataset = load(self.spec.reader)(options)
        signatures = [
            (spec.signature, spec.answers, [slot.option for slot in spec.slots]) for spec in self.modules.values()
        ]
        taken_over = {name: code_stamp(spec.convert) for name, spec in operations.items()}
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

    def scored_split(self, split: str | None = None) -> str:
        return split or self.report_split or HELDOUT

    def splits_behind(self, split: str) -> list[str]:
        """The split itself, or for `heldout` the training splits that it is a part of."""
        return self.train_splits if split == HELDOUT and split not in self.splits else [split]

    def key(self, splits: Sequence[str]) -> object:
        """Changes whenever these splits' questions or scenes may have."""
        for split in splits:
            if split not in self.splits:
                present = ", ".join(self.splits) or "no question files"
                raise NmnError(f"{self.location} has no split {split!r}. It has: {present}.")
        return [self._key, [(split, stamp(self.dataset.files(split))) for split in splits]]

    def picture_key(self) -> object:
        """Changes whenever any picture may have."""
        files = files_in(self.dataset.root, _is_our_output) if self.spec.files else ()
        inputs = [file for file in files if not file.name.startswith(".") and file.suffix not in _NO_PICTURES]
        return [self.key(self.splits), stamp(inputs)]

    def extracts(self, splits: Sequence[str]) -> bool:
        """Whether the regions are made from the pictures, since the data has none from `config.extractor`."""
        if self.config.regions or not self.config.extractor:
            return False
        there = self.dataset.preview_regions(list(splits))
        recipe = Recipe.parse(there.extractor) if there and there.extractor else None
        return recipe is None or recipe.extractor != self.config.extractor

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
        def write(path: Path) -> None:
            sizes: Counter[str] = Counter()

            def read() -> Iterator[Example]:
                for split in splits:
                    for example in track(self.examples(split), f"Reading {split}"):
                        sizes[split] += 1
                        yield example

            table = write_questions(path, read(), f"{self.location}, split {' + '.join(splits)}")
            for split, rows in zip(
                splits, np.split(np.arange(len(table)), np.cumsum([sizes[each] for each in splits])), strict=False
            ):
                for problem in self.repeated_ids(split, table, rows):
                    raise NmnError(problem)

        return Questions(Arrays.open(cached("questions.h5", self.key(splits), write)))

    def repeated_ids(self, split: str, table: Questions, rows: np.ndarray) -> list[str]:
        return [
            f"{self.location}, split {split}: the question id {each!r} occurs twice. Rename one."
            for each in table.repeated_ids(rows)
        ]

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
            cached("ontology.json", [self.key(splits), sorted(unused), from_answers], write),
            Ontology,
        )


def _is_our_output(folder: Path) -> bool:
    """A run, a parser or the cache inside the data changes all the time, and holds none of its pictures."""
    return folder.name.startswith(".") or folder == cache_folder() or any(folder.glob("*request.json"))


def _converted(spec: OperationSpec, modules: dict[str, ModuleSpec], builder: ProgramBuilder, *given: Any) -> int:
    """Runs a plugin's converter. It may refuse a record with `NmnError`; any other failure is its own."""
    check_program(tuple(builder.steps), modules, final=())
    try:
        last = load(spec.convert)(builder, *given)
    except NmnError:
        raise
    except Exception as error:
        raise plugin_fault(spec, error) from error
    try:
        if not isinstance(last, int):
            raise NmnError(f"It returned {last!r}, and must return what `builder.add` gave for its last step.")
        check_program(tuple(builder.steps), modules, final=())
    except NmnError as error:
        raise plugin_fault(spec, error) from error
    return last


def write_questions(path: Path, examples: Iterable[Example], where: str) -> Questions:
    Questions.write(path, examples)
    if not len(table := Questions(Arrays.open(path))):
        raise NmnError(f"{where} has no questions.")
    return table


def derived_questions(key: object, examples: Callable[[], Iterable[Example]], where: str) -> Questions:
    """A cached table of these examples. `where` names them in errors."""
    path = cached("questions.h5", [key, file_stamp(examples)], lambda path: write_questions(path, examples(), where))
    return Questions(Arrays.open(path))


def load_data(data: str | Path | None = None, settings: dict[str, Any] | None = None, **options: Any) -> Data:
    """Opens a dataset, by default the demo. `options` and `settings` are those of `train`."""
    return Data(build_config(flatten({**options, **(settings or {}), **({} if data is None else {"data": data})})))
