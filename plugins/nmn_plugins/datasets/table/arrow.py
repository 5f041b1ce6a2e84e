"""Parquet files, and the Arrow files that `datasets` saves."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from nmn_core.kit import refuse_other_kind
from nmn_plugins.datasets.table.cells import Unreadable
from nmn_plugins.datasets.table.columns import find_columns, heading_of
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_schemas import NmnError, cause_of

ROWS_AT_ONCE = 1024
PICTURES_AT_ONCE = 16
_BUFFER_BYTES = 1 << 20  # Without a buffer, pyarrow reads a whole row group, which may be the whole file.


class ArrowSheet(Sheet):
    """Its columns of pictures count as one, since some sets spread them over image_1, image_2 and so on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_parquet = path.suffix == ".parquet"
        refuse_other_kind(
            path, "a Parquet or Arrow table", ["a Parquet table", "an Arrow table"], "Save it as Parquet."
        )
        with self._opened() as file:
            schema = file.schema_arrow if self.is_parquet else file.schema
        holding = [field.name for field in schema if _holds_bytes(field.type)]
        self._text_columns = [name for name in schema.names if name not in holding]
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        self._labelled = {
            name: features[name] for name in self._text_columns if "ClassLabel" in str(features.get(name))
        }
        named = find_columns(holding).get("image")
        self._picture_columns = [holding[named]] if named is not None else _of_structs(schema, holding)
        header = list(self._text_columns)
        if self._picture_columns:  # A column of text that is headed `image` then gives their names.
            header = ["image name" if heading_of(name) == "image" else name for name in header] + ["image"]
        super().__init__(path, header)

    def rows(self) -> Iterator[tuple[int, Row]]:
        return enumerate(self._read([], ROWS_AT_ONCE), 1)

    def rows_with_pictures(self) -> Iterator[tuple[int, Row]]:
        return enumerate(self._read(self._picture_columns, PICTURES_AT_ONCE), 1)

    def count(self) -> int:
        with self._opened() as file:
            return int(file.metadata.num_rows if self.is_parquet else sum(map(len, file)))

    def _read(self, picture_columns: list[str], at_once: int) -> Iterator[Row]:
        for batch in self._batches(self._text_columns + picture_columns, at_once):
            for record in batch.select(self._text_columns + picture_columns).to_pylist():
                record |= {name: _with_names(record[name], feature) for name, feature in self._labelled.items()}
                yield [*(record[name] for name in self._text_columns), [record[name] for name in picture_columns]]

    def _batches(self, columns: list[str], size: int) -> Iterator[Any]:
        with self._opened() as file:
            if self.is_parquet:
                for group in range(file.num_row_groups):
                    yield from file.iter_batches(size, [group], columns, use_threads=False)
            else:
                yield from (batch.slice(start, size) for batch in file for start in range(0, len(batch), size))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            if self.is_parquet:
                with ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
                    yield file
            else:
                with pa.memory_map(str(self.path)) as mapped:
                    yield pa.ipc.open_stream(mapped)
        except (pa.ArrowException, OSError) as error:
            raise NmnError(f"{self.path} is cut short or damaged ({cause_of(error)}). Download it again.") from error


def _holds_bytes(kind: Any) -> bool:
    inner = (kind.field(place).type for place in range(kind.num_fields))
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or any(map(_holds_bytes, inner))


def _of_structs(schema: Any, names: list[str]) -> list[str]:
    """Bare bytes under another heading may be anything, unless the table has nothing else that could be a picture."""
    structs = [name for name in names if schema.field(name).type.num_fields]
    return structs or ([] if "image" in find_columns(schema.names) else names)


def _with_names(cell: Any, feature: Any) -> Any:
    """A `ClassLabel` is stored as a number, and its name stands in the file's metadata. -1 means unlabelled."""
    if isinstance(feature, list):  # Older versions of `datasets` write a list's feature as [feature].
        return _with_names(cell, feature[0])
    if not isinstance(feature, dict) or cell is None:
        return cell
    if "feature" in feature:
        return _with_names(cell, feature["feature"])
    if isinstance(cell, list):
        return [_with_names(item, feature) for item in cell]
    if isinstance(cell, dict):
        return {key: _with_names(item, feature.get(key)) for key, item in cell.items()}
    if feature.get("_type") != "ClassLabel":
        return cell
    if cell >= len(names := feature["names"]):
        return Unreadable(f"its label {cell} is not among the file's {len(names)} class names")
    return names[cell] if cell >= 0 else None
