"""The files of a dataset in the `jsonl` layout."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from nmn_core.base.files import inside
from nmn_core.data.dataset import Dataset, RegionPreview, regions_in
from nmn_core.data.pictures import picture_path
from nmn_core.data.regions import RegionSource
from nmn_schemas import Example, QuestionRecord, SceneGraph

_SUFFIXES = {"questions": ".questions.jsonl", "scenes": ".scenes.jsonl"}


class JsonlLayout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.regions = folder / "regions.h5"
        self.pictures = folder / "images"

    def splits(self) -> list[str]:
        names = ((path.name, suffix) for suffix in _SUFFIXES.values() for path in self.folder.glob(f"[!.]*{suffix}"))
        return sorted({name.removesuffix(suffix) for name, suffix in names})

    def questions(self, split: str) -> Path:
        return inside(self.folder, split + _SUFFIXES["questions"])

    def scenes(self, split: str) -> Path:
        return inside(self.folder, split + _SUFFIXES["scenes"])

    def write(self, split: str, examples: Iterable[Example], graphs: Iterable[SceneGraph]) -> int:
        """Returns the number of questions."""
        _write_lines(self.scenes(split), graphs)
        return _write_lines(self.questions(split), map(QuestionRecord.of, examples))


def _write_lines(path: Path, records: Iterable[BaseModel]) -> int:
    with path.open("w", encoding="utf-8") as file:
        return sum(bool(file.write(record.model_dump_json(exclude_defaults=True) + "\n")) for record in records)


class OwnData(Dataset):
    """The base of a reader whose folder has `images/`, `regions.h5` or both."""

    @property
    def layout(self) -> JsonlLayout:
        return JsonlLayout(self.root)

    def regions(self, splits: list[str]) -> RegionSource | None:
        path = self.options.regions or self.layout.regions
        return regions_in([path], self.root).open() if path.exists() else None

    def preview_regions(self, splits: list[str]) -> RegionPreview | None:
        path = self.options.regions or self.layout.regions
        return regions_in([path], self.root).preview() if path.exists() else None

    def picture_file(self, image: str) -> Path | bytes | None:
        return picture_path(self.layout.pictures, image)
