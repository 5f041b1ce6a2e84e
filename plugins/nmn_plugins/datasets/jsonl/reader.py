from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from nmn_core.kit import OwnData, text_lines
from nmn_schemas import Example, NmnError, QuestionRecord, SceneGraph, vqa_accuracy

Record = TypeVar("Record")


class Jsonl(OwnData):
    def splits(self) -> list[str]:
        return self.layout.splits()

    def files(self, split: str) -> list[Path]:
        return [self.layout.questions(split), self.layout.scenes(split)]

    def estimate(self, split: str) -> int:
        if not (path := self.layout.questions(split)).exists():
            return 0
        with path.open("rb") as file:
            start = file.readlines(1 << 16)
        return path.stat().st_size * len(start) // max(1, sum(map(len, start)))

    def examples(self, split: str) -> Iterator[Example]:
        return self._read(self.layout.questions(split), self._example)

    def scenes(self, split: str) -> Iterator[SceneGraph]:
        wanted = self.layout.scenes(split)
        others = {path.name: path for path in self.root.glob("*.json*") if path.name.startswith(f"{split}.")}
        for name in [] if wanted.exists() else get_close_matches(wanted.name, others, cutoff=0.85):
            if "question" not in name:
                self.problem(others[name], "its name", NmnError(f"scene graphs are read from {wanted.name}. Rename it"))
        return self._read(wanted, SceneGraph.model_validate_json)

    def credit(self, example: Example, prediction: str) -> float:
        return vqa_accuracy(example.answers, prediction)

    def _example(self, line: str) -> Example:
        record = QuestionRecord.model_validate_json(line)
        try:
            return self.checked(record.example())
        except NmnError as error:
            raise NmnError(f"question {record.id!r}: {error}") from error

    def _read(self, path: Path, parse: Callable[[str], Record]) -> Iterator[Record]:
        lines = text_lines(path) if path.exists() else ()
        return self.records(path, ((f"line {number}", line) for number, line in lines), parse)
