"""The metadata.jsonl of an image folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nmn_core.kit import refuse_other_kind, text_lines
from nmn_plugins.datasets.table.cells import Unreadable
from nmn_plugins.datasets.table.sheet import Row, Sheet


class JsonLines(Sheet):
    row_word = "line"

    def __init__(self, path: Path) -> None:
        refuse_other_kind(path, "JSON Lines", ["JSON Lines", "a JSON object"])
        records = (_record(line) for _, line in text_lines(path))
        keys = (key for record in records if isinstance(record, dict) for key in record)
        super().__init__(path, list(dict.fromkeys(keys)))

    def rows(self) -> Iterator[tuple[int, Row]]:
        for number, line in text_lines(self.path):
            record = _record(line)
            yield number, [record.get(key) if isinstance(record, dict) else record for key in self.header]


def _record(line: str) -> dict[str, Any] | Unreadable:
    try:
        record = json.loads(line)
    except ValueError as error:
        return Unreadable(f"it is not JSON ({error}). Write one whole object on each line")
    return record if isinstance(record, dict) else Unreadable("it is not a JSON object. Write one on each line")
