"""The interface of a dataset plugin."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from PIL import Image

from nmn_core.base.console import percent
from nmn_core.base.files import files_in
from nmn_core.base.registry import load, registry
from nmn_core.data.pictures import decode_picture
from nmn_core.data.region_files import RegionFiles
from nmn_core.data.regions import RegionSource
from nmn_schemas import Example, ModuleSpec, NmnError, RegionFormatSpec, SceneGraph, cause_of
from nmn_schemas.errors import PluginError
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS
from nmn_schemas.program import check_program, possible_answer
from nmn_schemas.program_text import format_step
from nmn_schemas.words import answer_key, bare_answer

BYTES_PER_QUESTION = 400
Parsed = TypeVar("Parsed")
# What reading a malformed record raises.
RECORD_ERRORS = (NmnError, KeyError, ValueError, TypeError, AttributeError, IndexError)


def stop_at_problem(problem: str) -> None:
    raise NmnError(f"{problem} (`nmn data check` lists all such problems.)")


@dataclass
class DatasetOptions:
    root: Path  # the folder given to --data; meaningless for a dataset that needs none
    settings: Any
    modules: dict[str, ModuleSpec]  # its own, and those that --modules names
    operations: dict[str, Callable[..., int]] = field(default_factory=dict)  # taken over by plugins
    regions: Path | None = None  # the file given to --regions
    extractor: str | None = None  # the regions to prefer, where there are several
    device: str = "auto"  # for a reader that computes its regions
    noisy: bool = False  # as its declaration says
    added_modules: list[str] = field(default_factory=list)  # those that --modules alone names
    all_for_testing: bool = False  # It is read by a run that trained on none of it.
    report: Callable[[str], None] = stop_at_problem


class RegionPreview(NamedTuple):
    """What can be told of some splits' regions in a moment. What is unknown is None."""

    extractor: str | None = None
    feature_size: int | None = None
    per_image: float | None = None
    images: int | None = None
    cache_bytes: int = 0  # that `Dataset.regions` would still write

    @classmethod
    def of(cls, source: RegionSource) -> Self:
        """For regions that are quick to open."""
        counts = source.counts.values()
        return cls(source.extractor, source.feature_size, sum(counts) / len(counts), len(counts))


class Dataset(ABC):
    """Only `splits`, `files` and `examples` are required."""

    def __init__(self, options: DatasetOptions) -> None:
        self.options = options
        self.root = options.root
        self._last_checked: Example | None = None
        self.installed = registry().all(ModuleSpec)
        self._final_types = registry().final_types()

    @abstractmethod
    def splits(self) -> list[str]:
        """The names of the splits that are there."""

    @abstractmethod
    def files(self, split: str) -> list[Path]:
        """The files behind a split's questions and scenes. What is cached from them is dropped when they change."""

    @abstractmethod
    def examples(self, split: str) -> Iterator[Example]:
        """Every question of the split."""

    def scenes(self, split: str) -> Iterator[SceneGraph]:
        return iter(())

    def regions(self, splits: list[str]) -> RegionSource | None:
        """The regions of at least these splits' images."""
        return None

    def preview_regions(self, splits: list[str]) -> RegionPreview | None:
        """What a moment tells of the regions, so that a mistake shows before any long step. None without regions."""
        return None if type(self).regions is Dataset.regions else RegionPreview()

    def estimate(self, split: str) -> int:
        """About how many questions the split has, without reading it. The plan of a training uses that."""
        return sum(file.stat().st_size for path in self.files(split) for file in files_in(path)) // BYTES_PER_QUESTION

    def picture_file(self, image: str) -> Path | bytes | None:
        """The picture as it is stored, so that it can be decoded at the size that is needed."""
        return None

    def picture(self, image: str) -> Image.Image | None:
        """A reader whose pictures are no files overrides this in place of `picture_file`."""
        file = self.picture_file(image)
        return None if file is None else decode_picture(file, image=image)[0]

    def unused_settings(self) -> dict[str, str]:
        """Its own settings that cannot change this data, each with the reason. Giving one is refused."""
        return {}

    def scores(self, split: str, predictions: Mapping[str, str]) -> dict[str, Any] | None:
        """The dataset's official scores, where it has more than accuracy."""
        return None

    def format_scores(self, scores: dict[str, Any]) -> str:
        """The result of `scores`, for people."""
        others = {name: value for name, value in scores.items() if value is not None}
        lines = []
        if {"accuracy", "questions"} <= others.keys():
            lines.append(f"Accuracy: {percent(others.pop('accuracy'), 2)} of {others.pop('questions'):,} questions")
        return "\n".join([*lines, *(f"{name}: {value}" for name, value in others.items())])

    def question_types(self, split: str) -> Mapping[str, str] | None:
        """Each question's type, by id, where the dataset has types of its own. `nmn compare` breaks down by them."""
        return None

    def credit(self, example: Example, prediction: str) -> float:
        """From 0 to 1, for a question with several `answers`. Accuracy is its mean."""
        return float(answer_key(prediction) in map(answer_key, example.answers))

    def prediction_record(self, question: str, answer: str) -> dict[str, Any]:
        """One entry of the file that `nmn predict` writes."""
        return {"questionId": question, "prediction": answer}

    def records(
        self, path: object, records: Iterable[tuple[str, Any]], parse: Callable[[Any], Parsed]
    ) -> Iterator[Parsed]:
        """Parses (label, record) pairs, such as ("line 3", text), and reports each bad one as a `problem`."""
        for label, record in records:
            try:
                parsed = parse(record)
                if isinstance(parsed, Example):
                    parsed.place = f"{path}, {label}"
                    self.checked(parsed)
            except RECORD_ERRORS as error:
                self.problem(path, label, error)
            else:
                yield parsed

    def checked(self, example: Example) -> Example:
        """Type-checks an example. The core does so too, but a reader that calls this can name the file."""
        if example is self._last_checked:
            return example
        if len(example.question) > MAX_QUESTION_CHARACTERS:
            raise NmnError(f"a question may have {MAX_QUESTION_CHARACTERS:,} characters, not {len(example.question):,}")
        if example.program is not None:
            example.program = check_program(example.program, self.installed, self._final_types, self.options.noisy)
        if example.answer is not None:
            example.answer = self._checked_answer(example, bare_answer(example.answer))
        example.options = tuple(map(bare_answer, example.options))
        if example.options and example.answer not in (None, *example.options):
            raise NmnError(f"the answer {example.answer!r} is none of its options")
        self._last_checked = example
        return example

    def _checked_answer(self, example: Example, answer: str) -> str:
        if not example.program:
            return answer
        last = example.program[-1]
        fitting = possible_answer(answer, last, self.installed[last.module], check_options=not self.options.noisy)
        if fitting is None and not example.answers:  # One labeller of several may well answer off the point.
            raise NmnError(f"the answer {answer!r} is not one that its last step, {format_step(last)}, can give")
        return fitting or answer

    def problem(self, where: object, record: str, error: Exception) -> None:
        """Reports a bad record. Training stops here, while `nmn data check` notes it and reads on."""
        if isinstance(error, PluginError):
            raise error
        cause = cause_of(error).rstrip(".")
        if isinstance(error, TypeError | AttributeError):
            cause = f"a field is null or of the wrong kind, such as text in place of a list ({cause})"
        self.options.report(f"{where}, {record}: {cause}.")


class FoundRegions(ABC):
    """Region features that were found on the disk, and may not have been read yet."""

    @abstractmethod
    def open(self) -> RegionSource:
        """It may take long the first time."""

    @abstractmethod
    def preview(self) -> RegionPreview:
        """It takes a moment, and raises `NmnError` for files that are plainly not whole."""

    @abstractmethod
    def lacks(self, images: Collection[str]) -> bool:
        """Whether it surely has none of these images."""


class ReadInPlace(FoundRegions):
    def __init__(self, source: RegionSource) -> None:
        self.source = source

    def open(self) -> RegionSource:
        return self.source

    def preview(self) -> RegionPreview:
        return RegionPreview.of(self.source)

    def lacks(self, images: Collection[str]) -> bool:
        return self.source.counts.keys().isdisjoint(images)

    def __str__(self) -> str:
        return str(self.source)


def regions_in(paths: list[Path], root: Path) -> FoundRegions:
    """Files in a format that a plugin declares, or else in our own. `root` is the dataset's folder."""
    for spec in registry().all(RegionFormatSpec).values():
        if spec.suffix in paths[0].suffixes:
            return load(spec.reader)(paths, root)
    return ReadInPlace(RegionFiles(paths))
