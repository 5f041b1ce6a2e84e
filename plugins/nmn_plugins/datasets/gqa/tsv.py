"""Imports LXMERT's TSV of regions into the cache."""

import base64
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from nmn_core import RegionFiles, Regions, cached, stamp, write_regions
from nmn_core.kit import reserve, say, track
from nmn_schemas import NmnError, cause_of, normal_id, normal_word

TSV = "lxmert-tsv"
SURE_NAME, SURE_ATTRIBUTE = 0.15, 0.1  # the detector's confidence below which a label is left out
SAMPLE_BYTES = 1 << 18
PROBLEMS_SHOWN = 20


def imported(tables: list[Path], root: Path) -> RegionFiles:
    def write(table: Path, vocabularies: list[Path], path: Path) -> None:
        say(f"Importing {table}")
        with _reading(table):
            size = _imported_size(table)
        reserve(size, table.name)
        with _reading(table):
            write_regions(path, TSV, track(read_tsv(table, vocabularies), f"Importing {table.name}"))

    paths = []
    for table in tables:
        pairs = [
            [folder / f"{kind}_vocab.txt" for kind in ("objects", "attributes")] for folder in (table.parent, root)
        ]
        vocabularies = next((pair for pair in pairs if all(map(Path.is_file, pair))), [])
        paths.append(cached("tsv.h5", stamp([table, *vocabularies]), partial(write, table, vocabularies)))
    return RegionFiles(paths, tables)


@contextmanager
def _reading(table: Path) -> Iterator[None]:
    try:
        yield
    except (NmnError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise NmnError(f"{table}: {cause_of(error)}. Download or extract it again.") from error


def _imported_size(table: Path) -> int:
    """Base64 holds three bytes in four. A gzipped table's ratio is estimated from its start."""
    if table.suffix != ".gz":
        return table.stat().st_size * 3 // 4
    with table.open("rb") as file:
        start = file.read(SAMPLE_BYTES)
    return len(zlib.decompressobj(wbits=31).decompress(start)) * table.stat().st_size * 3 // (4 * max(len(start), 1))


def read_tsv(path: Path, vocabularies: list[Path]) -> Iterator[tuple[str, Regions]]:
    """Streams the rows, with labels if there are vocabularies. It reads on after a bad row, to name them all."""
    # Lines are ids, so blank ones must keep their places. A line's first synonym stands for it.
    words = [
        [normal_word(line.partition(",")[0]) for line in each.read_text("utf-8-sig").splitlines()]
        for each in vocabularies
    ]
    if not all(words):
        raise NmnError(f"its vocabulary {vocabularies[words.index([])]} is empty")
    problems, images = list[str](), set[str]()
    with gzip.open(path, "rb") if path.suffix == ".gz" else path.open("rb", buffering=1 << 20) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                image, regions = _row(line.rstrip().split(b"\t"), words)
            except (KeyError, ValueError, TypeError) as error:
                problems.append(f"line {number} is damaged or cut short ({cause_of(error)})")
                continue
            if problem := "it occurs twice" if image in images else regions.problem():
                problems.append(f"line {number}, image {image!r}: {problem}")
            elif not problems:
                yield image, regions
            images.add(image)
    if problems:
        more = f"; and {len(problems) - PROBLEMS_SHOWN:,} more" * (len(problems) > PROBLEMS_SHOWN)
        raise NmnError("; ".join(problems[:PROBLEMS_SHOWN]) + more)


def _row(fields: list[bytes], words: list[list[str]]) -> tuple[str, Regions]:
    if len(fields) != 10:
        raise ValueError(f"it has {len(fields)} columns, not 10")
    image, height, width, names, name_scores, attributes, attribute_scores, count, boxes, features = fields

    def array(field: bytes, dtype: type = np.float32) -> np.ndarray:
        return np.frombuffer(base64.b64decode(field), dtype).reshape(int(count), -1)

    def labels(ids: bytes, scores: bytes, listed: list[str], floor: float) -> list[str]:
        sure = (array(scores)[:, 0] >= floor).tolist()
        return [
            listed[index] if ok and index < len(listed) else ""
            for index, ok in zip(array(ids, np.int64)[:, 0].tolist(), sure, strict=True)
        ]

    regions = Regions(float(width), float(height), array(boxes), array(features))
    if words:
        named = labels(names, name_scores, words[0], SURE_NAME)
        regions.labels = list(zip(named, labels(attributes, attribute_scores, words[1], SURE_ATTRIBUTE), strict=True))
    return normal_id(image.decode("utf-8-sig")), regions
