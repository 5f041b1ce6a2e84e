from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from nmn_core import Dataset, DatasetOptions
from nmn_core.kit import text_lines
from nmn_plugins.datasets.shapes.queries import query_program
from nmn_schemas import Example, NmnError, cause_of

SUFFIXES = (".input.npy", ".query_str.txt", ".query", ".output")
ANSWERS = {"true": "yes", "false": "no"}
Line = tuple[int, str]


class Shapes(Dataset):
    """Row i of a split is the question `i`, about the image `SPLIT-i`."""

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        self._opened: dict[str, np.ndarray] = {}

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_opened": {}}  # A loader's worker maps the files again, and gets no copy of them.

    def splits(self) -> list[str]:
        return sorted(
            {path.name.removesuffix(suffix) for suffix in SUFFIXES[:2] for path in self.root.glob(f"[!.]*{suffix}")}
        )

    def files(self, split: str) -> list[Path]:
        return [self.root / (split + suffix) for suffix in SUFFIXES]

    def examples(self, split: str) -> Iterator[Example]:
        rows = len(self._pictures(split))
        _, texts, queries, outputs = self.files(split)
        if not texts.exists():
            raise NmnError(f"{texts} is missing. It has the question for each picture.")
        columns = [_lines(path, rows) for path in (texts, queries, outputs)]
        for row in range(rows):
            example = Example(str(row), f"{split}-{row}", "")
            try:
                for path, lines in zip((texts, queries, outputs), columns, strict=True):
                    if lines:
                        number, line = lines[row]
                        self._fill(example, path, line)
            except NmnError as error:
                self.problem(path, f"line {number}", error)
            else:
                yield example

    def _fill(self, example: Example, path: Path, line: str) -> None:
        if path.suffix == ".query":
            example.program = query_program(line)
        elif path.suffix != ".output":
            example.question = line
        elif line.lower() in ANSWERS:
            example.answer = ANSWERS[line.lower()]
        else:
            raise NmnError(f"an answer must be true or false, not {line[:80]!r}")
        self.checked(example)

    def picture(self, image: str) -> Image.Image | None:
        split, _, row = image.rpartition("-")
        known = split in self._opened or split in self.splits()
        if not known or not row.isdecimal() or int(row) >= len(self._pictures(split)):
            return None
        return Image.fromarray(self._pictures(split)[int(row), :, :, ::-1])  # The files hold blue, green, red.

    def _pictures(self, split: str) -> np.ndarray:
        if split not in self._opened:
            path = self.files(split)[0]
            try:
                pictures = np.lib.format.open_memmap(path, mode="r")
            except (OSError, ValueError) as error:
                raise NmnError(f"{path} cannot be read: {cause_of(error).rstrip('.')}. Download it again.") from error
            if pictures.dtype != np.uint8 or pictures.ndim != 4 or pictures.shape[3] != 3:
                raise NmnError(
                    f"{path} holds {pictures.dtype} {pictures.shape}. Save the pictures as uint8 (n, height, width, 3)."
                )
            self._opened[split] = pictures
        return self._opened[split]


def _lines(path: Path, rows: int) -> list[Line]:
    """No lines for a file that is not there: a split may lack its queries or its answers."""
    if not path.exists():
        return []
    lines = list(text_lines(path))
    if len(lines) != rows:
        raise NmnError(f"{path} has {len(lines):,} lines for {rows:,} pictures. It needs one line for each.")
    return lines
