"""The interface of a dataset plugin."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from nmn_core.datasets.regions import RegionSource
from nmn_core.registry import registry
from nmn_schemas import Example, ModuleSpec, NmnError, SceneGraph
from nmn_schemas.errors import explain
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS
from nmn_schemas.program import check_program

# What reading a malformed record raises.
RECORD_ERRORS = (NmnError, KeyError, ValueError, TypeError, AttributeError, IndexError)


def _stop(problem: str) -> None:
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
    report: Callable[[str], None] = _stop


class Dataset(ABC):
    """Only `splits`, `files` and `examples` are required."""

    def __init__(self, options: DatasetOptions) -> None:
        self.options = options
        self.root = options.root
        self._last_checked: Example | None = None
        self.installed = registry().all(ModuleSpec)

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

    def picture(self, image: str) -> Image.Image | None:
        return None

    def scores(self, split: str, predictions: Mapping[str, str]) -> dict[str, Any] | None:
        """The dataset's official scores, where it has more than accuracy."""
        return None

    def checked(self, example: Example) -> Example:
        """Type-checks an example. The core does so too, but a reader that calls this can name the file."""
        if example is self._last_checked:
            return example
        if len(example.question) > MAX_QUESTION_CHARACTERS:
            raise NmnError(f"a question may have {MAX_QUESTION_CHARACTERS:,} characters, not {len(example.question):,}")
        if example.program is not None:
            example.program = check_program(example.program, self.installed)
        self._last_checked = example
        return example

    def problem(self, where: object, record: str, error: Exception) -> None:
        """Reports a bad record. Training stops here, while `nmn data check` notes it and reads on."""
        cause = explain(error).rstrip(".")
        if isinstance(error, TypeError | AttributeError):
            cause = f"a field is null or of the wrong kind, such as text in place of a list ({cause})"
        self.options.report(f"{where}, {record}: {cause}.")
