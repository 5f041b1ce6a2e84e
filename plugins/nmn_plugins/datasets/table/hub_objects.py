"""Takes the objects of Hugging Face's `datasets` library."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nmn_core import cached, stamp
from nmn_schemas import NmnError

TRIED_ROWS = 8


def saved_folder(given: Any) -> Path | None:
    """A `Dataset` or `DatasetDict`, saved to the cache with its pictures. None for any other object."""
    if (datasets := sys.modules.get("datasets")) is None or not type(given).__module__.startswith("datasets."):
        return None
    if not isinstance(given, datasets.Dataset | datasets.DatasetDict):
        raise NmnError(
            f"nmn reads its data several times, which a {type(given).__name__} does not allow. "
            "Load it without streaming, or take a part with `Dataset.from_list(list(stream.take(1000)))`."
        )
    if any(map(_transforms_text, given.values() if isinstance(given, dict) else [given])):
        raise NmnError("This dataset's transform changes its text, and would be lost. Apply it with `map` instead.")
    plain = given.with_format(None)
    parts = plain if isinstance(plain, dict) else {None: plain}
    key = [(str(split), part._fingerprint, stamp(_linked_pictures(part))) for split, part in parts.items()]
    return cached("dataset", key, lambda folder: plain.save_to_disk(str(folder)))


def _transforms_text(dataset: Any) -> bool:
    """A transform of the pictures is another model's preprocessing, and is rightly left out."""
    if dataset.format["type"] != "custom" or not len(dataset):
        return False
    shown, stored = dataset[:TRIED_ROWS], dataset.with_format(None)[:TRIED_ROWS]
    texts = [name for name in stored if name in shown and isinstance(stored[name][0], str)]
    return any(isinstance(shown[name][0], str) and list(shown[name]) != stored[name] for name in texts)


def _linked_pictures(dataset: Any) -> Iterator[Path]:
    """The library's fingerprint covers the paths of these files, and not what they hold."""
    for name, feature in dataset.features.items():
        if type(feature).__name__ == "Image":
            paths = {path for chunk in dataset.data.column(name).chunks for path in chunk.field("path").to_pylist()}
            yield from map(Path, sorted(filter(None, paths)))
