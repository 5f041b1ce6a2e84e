"""An opened dataset, whose splits are read once and then come from the cache."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import Entry, cache_folder, derived_for
from nmn_core.base.cache_keys import cached, core_entry, stamp
from nmn_core.base.code_stamps import code_stamp, file_stamp
from nmn_core.base.console import track
from nmn_core.base.files import files_in, read_record
from nmn_core.base.registry import load, plugin_fault, registry
from nmn_core.base.settings import Flat, build_config, flatten, normal_key, refuse_unused, settings_of
from nmn_core.data.dataset import Dataset, DatasetOptions
from nmn_core.data.finding import find_dataset, location_of
from nmn_core.data.ontology import learn_ontology
from nmn_core.data.pictures import StoredPicture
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
_OF_DATA = ("data", "dataset", "regions", "modules", "train_splits", "report_split", "extractor", "device")
# What nmn itself may write into a folder of data.
_NO_PICTURES = (".html", ".md", ".tex", ".partial", ".log", ".xlsx", ".pdf", ".svg")


class Data:
    def __init__(
        self,
        config: RunConfig,
        report: Callable[[str], None] | None = None,
        extractor: str | None = None,
        all_for_testing: bool = False,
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
            all_for_testing,
        )
        options.report = report or options.report
        derived_for.set(self.location)
        self.dataset: Dataset = load(self.spec.reader)(options)
        signatures = [
            (spec.signature, spec.answers, [slot.option for slot in spec.slots]) for spec in self.modules.values()
        ]
        taken_over = {name: code_stamp(spec.convert) for name, spec in operations.items()}
        self._key = [self.spec.name, code_stamp(self.spec.reader), options.settings, signatures, taken_over]
        self.is_one_test = all_for_testing and len(self.splits) == 1

    @property
    def request(self) -> Flat:
        """The settings that open this data again."""
        given = self.config.model_dump(include=set(_OF_DATA) - {"device"}, exclude_defaults=True)
        changed = settings_of(self.spec, self.config).model_dump(exclude_defaults=True)
        return flatten(given | {f"{self.spec.name}.{key}": value for key, value in changed.items()})

    @property
    def splits(self) -> list[str]:
        return self.dataset.splits()

    @property
    def train_splits(self) -> list[str]:
        present = [split for split in self.spec.train_splits if split in self.splits]
        return list(self.config.train_splits or present or self.spec.train_splits)

    @property
    def report_split(self) -> str | None:
        usual = self.splits if self.is_one_test else [each for each in self.spec.report_splits if each in self.splits]
        return self.config.report_split or next(iter(usual), None)

    def scored_split(self, split: str | None = None) -> str:
        return split or self.report_split or HELDOUT

    def refuse_unused(self, request: Flat) -> None:
        """Refuses those of the dataset's own settings in the request that cannot change this data."""
        refuse_unused(self.unused(request))

    def unused(self, request: Flat) -> dict[str, str]:
        unused = {normal_key(f"{self.spec.name}.{field}"): why for field, why in self.dataset.unused_settings().items()}
        return {key: unused[key] for key in map(normal_key, request) if key in unused}

    def splits_behind(self, split: str) -> list[str]:
        """The split itself, or for `heldout` the training splits that it is a part of."""
        return self.train_splits if split == HELDOUT and split not in self.splits else [split]

    def split_questions(self, split: str | None, heldout: list[str]) -> tuple[Questions, list[str], np.ndarray]:
        """A split's table, the dataset's splits behind it, and its rows."""
        if split is None:
            raise NmnError(
                f"{self.location} has no split to report on. Choose one with --split: {', '.join(self.splits)}."
            )
        splits = self.splits_behind(split)
        questions = self.questions(*splits)
        if splits == [split]:
            return questions, splits, np.arange(len(questions))
        rows = np.flatnonzero(np.isin(questions.images, heldout)[questions.image])
        if not rows.size:
            raise NmnError(f"{self.location} has none of the images that this run held out.")
        return questions, splits, rows

    def key(self, splits: Sequence[str]) -> object:
        """Changes whenever these splits' questions or scenes may have."""
        for split in splits:
            if split not in self.splits:
                present = ", ".join(self.splits) or "no question files"
                raise NmnError(f"{self.location} has no split {split!r}. It has: {present}.")
        return [self._key, self.is_one_test, [(split, stamp(self.dataset.files(split))) for split in splits]]

    def picture_key(self) -> object:
        """Changes whenever any picture may have."""
        files = files_in(self.dataset.root, _is_our_output) if self.spec.files else ()
        inputs = [file for file in files if not file.name.startswith(".") and file.suffix not in _NO_PICTURES]
        return [self.key(self.splits), stamp(inputs)]

    def stored_picture(self, image: str) -> StoredPicture | None:
        """Its file, unless the reader makes its pictures itself."""
        is_own = type(self.dataset).picture is not Dataset.picture
        return self.dataset.picture(image) if is_own else self.dataset.picture_file(image)

    def has_picture(self, image: str) -> bool:
        """Also where it is damaged."""
        try:
            return self.stored_picture(image) is not None
        except NmnError:
            return Path(image).name == image  # A reader may refuse a path as an id.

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

        return Questions(Arrays.open(self.questions_entry(splits).get(write)))

    def questions_entry(self, splits: Sequence[str]) -> Entry:
        return core_entry("questions.h5", self.key(splits))

    def scenes_entry(self, split: str) -> Entry:
        return core_entry("scenes.h5", self.key([split]))

    def places(self, splits: Sequence[str], ids: Collection[str]) -> Iterator[tuple[str, str]]:
        """Where these questions stand, each time that they do. It reads the files again, so it is for findings."""
        for split in splits if ids else ():
            examples = (each for each in self.examples(split) if each.id in ids)
            yield from ((each.id, each.place or f"{self.location}, split {split}") for each in examples)

    def repeated_ids(self, split: str, table: Questions, rows: np.ndarray) -> list[str]:
        last_places = dict(self.places([split], set(table.repeated_ids(rows))))
        return [f"{place}: the question id {each!r} occurs twice. Rename one." for each, place in last_places.items()]

    def scenes(self, *splits: str) -> SceneStore:
        def write(split: str, path: Path) -> None:
            SceneStore.write(
                path, track(self.dataset.scenes(split), f"Reading {split} scenes"), f"{self.location}, split {split}"
            )

        return SceneStore([self.scenes_entry(split).get(partial(write, split)) for split in splits])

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
    check_program(tuple(builder.steps), modules, final=(), noisy=True)
    try:
        last = load(spec.convert)(builder, *given)
    except NmnError:
        raise
    except Exception as error:
        raise plugin_fault(spec, error) from error
    try:
        if not isinstance(last, int):
            raise NmnError(f"It returned {last!r}, and must return what `builder.add` gave for its last step.")
        check_program(tuple(builder.steps), modules, final=(), noisy=True)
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


def data_folder(data: Any) -> str | Path | None:
    """A folder or a name as it is. Any other object, such as a `datasets.Dataset`, is for a plugin to write out."""
    if data is None or isinstance(data, str | Path):
        return data
    if isinstance(data, Data):
        return data.location
    for spec in registry().all(DatasetSpec).values():
        if spec.from_object and (folder := load(spec.from_object)(data)):
            return folder
    raise NmnError(f"No dataset plugin reads a {type(data).__name__}. Give `data` a folder.")


def as_request(settings: Mapping[str, Any] | None, options: Mapping[str, Any]) -> Flat:
    """The arguments of a call from Python, by their `--set` keys."""
    given = {**(settings or {}), **options}
    own = given["data"].request if isinstance(given.get("data"), Data) else {}
    return own | flatten(given | ({"data": data_folder(given["data"])} if "data" in given else {}))


def load_data(data: Any = None, settings: dict[str, Any] | None = None, **options: Any) -> Data:
    """Opens a dataset, by default the demo. `options` and `settings` are those of `train`."""
    request = as_request(settings, options | ({} if data is None else {"data": data}))
    opened = Data(build_config(request))
    opened.refuse_unused(request)
    return opened


def data_request(request: Flat) -> Flat:
    """For a command that only reads data. It refuses the settings that could not change that."""
    config = build_config(request)
    dataset = find_dataset(config)
    own = {dataset.name.lower(), *map(str.lower, registry().modules(config.modules)), *_OF_DATA}
    stray = [key for key in map(normal_key, request) if key.partition(".")[0].lower() not in own]
    refuse_unused(dict.fromkeys(stray, f"this command only reads the dataset {dataset.name!r}"))
    return request
