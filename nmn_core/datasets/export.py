"""Writes datasets in the `jsonl` layout."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from nmn_core.files import inside
from nmn_schemas import Example, SceneGraph
from nmn_schemas.example import QuestionRecord

QUESTIONS_SUFFIX = ".questions.jsonl"
SCENES_SUFFIX = ".scenes.jsonl"
REGIONS_NAME = "regions.h5"
PICTURES_NAME = "images"


def write_split(folder: Path, split: str, examples: Iterable[Example], graphs: Iterable[SceneGraph]) -> int:
    """Returns the number of questions."""
    _write_lines(inside(folder, split + SCENES_SUFFIX), graphs)
    return _write_lines(inside(folder, split + QUESTIONS_SUFFIX), map(QuestionRecord.of, examples))


def _write_lines(path: Path, records: Iterable[BaseModel]) -> int:
    with path.open("w", encoding="utf-8") as file:
        return sum(bool(file.write(record.model_dump_json(exclude_defaults=True) + "\n")) for record in records)
