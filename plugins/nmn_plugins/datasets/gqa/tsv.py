"""Reads the two tables of regions: LXMERT's with ten columns, and bottom-up-attention's with six."""

import base64
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from io import SEEK_CUR
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmn_core import Regions
from nmn_core.kit import GZIP_ERRORS, open_unzipped, refuse_other_kind
from nmn_plugins.datasets.gqa.found_regions import CONVERT, WANTED, listed
from nmn_schemas import NmnError, cause_of, normal_id, normal_word

SURE_NAME, SURE_ATTRIBUTE = 0.15, 0.1  # the detector's confidence below which a label is left out
SAMPLED_ROWS = 8
LONGEST_ROW = 1 << 24
ROW_START = 1 << 13  # It holds every column but the features, for a hundred regions.
_NUMBER = re.compile(rb"\s*\d[\d.eE+]*\s*")
_BASE64 = re.compile(rb"(b')?[A-Za-z0-9+/]{21,}=*'?")


class TableLayout(NamedTuple):
    """Both start with the image's id, and end with the number of boxes, the boxes and the features."""

    extractor: str
    columns: int
    width: int  # the place of its column
    height: int

    def fits(self, fields: list[bytes]) -> bool:
        return (
            len(fields) == self.columns
            and all(_NUMBER.fullmatch(fields[place]) for place in (1, 2, -3))
            and bool(_BASE64.fullmatch(fields[-2]))
        )

    def is_header(self, fields: list[bytes]) -> bool:
        return len(fields) == self.columns and fields[self.width].lower().endswith((b"_w", b"width"))


LXMERT = TableLayout("lxmert-tsv", 10, width=2, height=1)
BOTTOM_UP = TableLayout("bottom-up-tsv", 6, width=1, height=2)


class Table:
    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _first_lines(self) -> list[bytes]:
        with self.reading(), open_unzipped(self.path) as file:
            lines = iter(lambda: file.readline(LONGEST_ROW), b"")
            return list(islice(filter(bytes.strip, lines), SAMPLED_ROWS))

    @cached_property
    def layout(self) -> TableLayout | None:
        """None for a file that is no table of regions, such as one of questions."""
        rows = list(map(_fields, self._first_lines))
        return next((layout for row in rows for layout in (LXMERT, BOTTOM_UP) if layout.fits(row)), None)

    def refusal(self) -> NmnError:
        """Says what a file without a `layout` is."""
        refuse_other_kind(self.path, WANTED, ("gzipped",), CONVERT)
        if not self._first_lines:
            return NmnError(f"{self.path} is empty. Download or extract it again.")
        columns = len(_fields(self._first_lines[0]))
        kind = f"a table of something else, with {columns} columns" if columns > 1 else "a file of another kind"
        return NmnError(f"{self.path} seems to be {kind}, and nmn reads {WANTED} here. {CONVERT}")

    @cached_property
    def sample(self) -> list[tuple[Regions, int]]:
        """Its first rows, each with its length in the file."""
        with self.reading():
            rows = [regions for _, regions in self._parsed(iter(self._first_lines), [])]
        return list(zip(rows, map(len, self._first_lines[-len(rows) :]), strict=True))

    def rows(self, vocabularies: list[Path]) -> Iterator[tuple[str, Regions]]:
        """Streams the rows, with labels if there are vocabularies."""
        # Lines are ids, so blank ones must keep their places. A line's first synonym stands for it.
        words = [
            [normal_word(line.partition(",")[0]) for line in each.read_text("utf-8-sig").splitlines()]
            for each in vocabularies
        ]
        if not all(words):
            raise NmnError(f"its vocabulary {vocabularies[words.index([])]} is empty")
        with open_unzipped(self.path, buffer=1 << 20) as file:
            yield from self._parsed(file, words)

    def _parsed(self, lines: Iterator[bytes], words: list[list[str]]) -> Iterator[tuple[str, Regions]]:
        """It reads on after a bad row, to name them all."""
        assert self.layout
        problems: list[str] = []
        images: set[str] = set()
        for number, line in enumerate(lines, 1):
            fields = _fields(line)
            if line.isspace() or self.layout.is_header(fields):
                continue
            try:
                image, regions = _row(fields, self.layout, words)
            except (ValueError, OverflowError) as error:
                problems.append(f"line {number} is damaged or cut short ({cause_of(error)})")
                continue
            if problem := "it occurs twice" if image in images else regions.problem():
                problems.append(f"line {number}, image {image!r}: {problem}")
            elif not problems:
                yield image, regions
            images.add(image)
        if problems:
            raise NmnError(listed(problems))

    def lacks(self, images: Collection[str]) -> bool:
        """Looks at each row's start, and jumps over its features."""
        assert self.layout
        region_bytes = self.sample[0][0].features[0].nbytes
        with self.reading(), open_unzipped(self.path) as file:
            while start := file.readline(ROW_START):
                fields = _fields(start)
                if fields[0].decode("utf-8-sig", "replace").strip() in images:
                    return False
                if start.endswith(b"\n"):
                    continue
                if len(fields) == self.layout.columns and fields[-3].isdigit():
                    file.seek(max(0, int(fields[-3]) * region_bytes * 4 // 3 - len(fields[-1])), SEEK_CUR)
                file.readline()
        return True

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (NmnError, *GZIP_ERRORS) as error:
            raise NmnError(f"{self.path}: {cause_of(error)}. Download or extract it again.") from error


def _fields(line: bytes) -> list[bytes]:
    return [field.strip(b'"') for field in line.rstrip().split(b"\t")]


def _row(fields: list[bytes], layout: TableLayout, words: list[list[str]]) -> tuple[str, Regions]:
    if len(fields) != layout.columns:
        raise ValueError(f"it has {len(fields)} columns, not {layout.columns}")
    if b"\0" in fields[0]:
        raise ValueError("its id holds zero bytes")
    count = int(float(fields[-3]))
    boxes, features = fields[-2:]

    def array(field: bytes, dtype: type = np.float32) -> np.ndarray:
        # bottom-up-attention's script writes b'...' when Python 3 runs it.
        return np.frombuffer(base64.b64decode(field.removeprefix(b"b'")), dtype).reshape(count, -1)

    def labels(ids: bytes, scores: bytes, known: list[str], floor: float) -> list[str]:
        sure = (array(scores)[:, 0] >= floor).tolist()
        return [
            known[index] if ok and index < len(known) else ""
            for index, ok in zip(array(ids, np.int64)[:, 0].tolist(), sure, strict=True)
        ]

    regions = Regions(float(fields[layout.width]), float(fields[layout.height]), array(boxes), array(features))
    if words and layout is LXMERT:
        names, name_scores, attributes, attribute_scores = fields[3:7]
        named = labels(names, name_scores, words[0], SURE_NAME)
        regions.labels = list(zip(named, labels(attributes, attribute_scores, words[1], SURE_ATTRIBUTE), strict=True))
    return normal_id(fields[0].decode("utf-8-sig")), regions
