"""Writes a region file whose features take hours to compute, so that a stop loses only the part in hand."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import TypeVar

from nmn_core.cache import cached, digest
from nmn_core.datasets.region_files import RegionFiles, write_regions
from nmn_core.datasets.regions import Regions

Item = TypeVar("Item")
PICTURES_PER_PART = 64


def write_regions_in_parts(
    path: Path, extractor: str, key: object, items: Iterable[Item], extract: Callable[[Item], tuple[str, Regions]]
) -> None:
    """`key` changes whenever the items or their regions may have. Finished parts wait in the cache until all are."""
    remaining, parts, job = iter(items), list[Path](), digest(extractor, key, PICTURES_PER_PART)
    for number in count():
        if not (chunk := list(islice(remaining, PICTURES_PER_PART))):
            break
        write = partial(write_regions, extractor=extractor, regions=map(extract, chunk))
        parts.append(cached("region-part.h5", [job, number], write))
    write_regions(path, extractor, _joined(parts))
    for part in parts:
        part.unlink(missing_ok=True)


def _joined(parts: list[Path]) -> Iterator[tuple[str, Regions]]:
    for part in parts:
        source = RegionFiles([part])
        yield from zip(source.counts, source.read(list(source.counts)), strict=True)
