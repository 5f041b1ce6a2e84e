from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from PIL import Image

from nmn_core import Dataset, RegionFiles, RegionSource
from nmn_core.datasets.dataset import RECORD_ERRORS
from nmn_core.datasets.export import PICTURES_NAME, QUESTIONS_SUFFIX, REGIONS_NAME, SCENES_SUFFIX
from nmn_core.datasets.pictures import find_picture
from nmn_core.files import text_lines
from nmn_schemas import Example, SceneGraph
from nmn_schemas.example import QuestionRecord

Record = TypeVar("Record")


class Jsonl(Dataset):
    def splits(self) -> list[str]:
        suffixes = (QUESTIONS_SUFFIX, SCENES_SUFFIX)
        return sorted(
            {path.name.removesuffix(suffix) for suffix in suffixes for path in self.root.glob(f"[!.]*{suffix}")}
        )

    def files(self, split: str) -> list[Path]:
        return [self.root / (split + suffix) for suffix in (QUESTIONS_SUFFIX, SCENES_SUFFIX)]

    def examples(self, split: str) -> Iterator[Example]:
        return self._read(self.files(split)[0], self._example)

    def scenes(self, split: str) -> Iterator[SceneGraph]:
        return self._read(self.files(split)[1], SceneGraph.model_validate_json)

    def regions(self, splits: list[str]) -> RegionSource | None:
        path = self.options.regions or self.root / REGIONS_NAME
        return RegionFiles([path]) if path.exists() else None

    def picture(self, image: str) -> Image.Image | None:
        return find_picture(self.root / PICTURES_NAME, image)

    def _example(self, line: str) -> Example:
        record = QuestionRecord.model_validate_json(line)
        try:
            return self.checked(record.example())
        except RECORD_ERRORS as error:
            raise ValueError(f"question {record.id!r}: {error}") from error

    def _read(self, path: Path, parse: Callable[[str], Record]) -> Iterator[Record]:
        for number, line in text_lines(path) if path.exists() else ():
            try:
                record = parse(line)
            except RECORD_ERRORS as error:
                self.problem(path, f"line {number}", error)
            else:
                yield record
