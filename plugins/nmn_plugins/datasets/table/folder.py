"""Which of a folder's tables hold its questions, and of which split."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

from nmn_core.kit import say
from nmn_plugins.datasets.table import HUB_DEPTH, HUB_FILES, SPREADSHEETS
from nmn_plugins.datasets.table.delimited import delimited_sheets
from nmn_plugins.datasets.table.json_lines import JsonLines
from nmn_plugins.datasets.table.sheet import Sheet
from nmn_plugins.datasets.table.split_names import (
    SHARD,
    USUAL_SPLITS,
    WHOLE,
    split_of_hub_file,
    split_of_table,
    split_within,
)
from nmn_schemas import NmnError

FAILURES_SHOWN = 10
_HUB_FILE = re.compile("|".join(map(translate, HUB_FILES)))


class Found(NamedTuple):
    sheet: Sheet
    split: str
    table: object  # The shards of one table have it in common.


def find_sheets(folder: Path) -> dict[str, list[Sheet]]:
    """By split. Tables of other things, such as results, are passed over."""
    by_split: defaultdict[str, list[Found]] = defaultdict(list)
    for each in _with_splits(_tables_of_questions(folder)):
        by_split[each.split].append(each)
    if WHOLE in by_split and (usual := [by_split[split][0] for split in USUAL_SPLITS if split in by_split]):
        raise _rivals(by_split[WHOLE][0].sheet, usual[0].sheet)
    return {split: _one_table(found) for split, found in by_split.items()}


def is_hub_file(path: Path) -> bool:
    return bool(_HUB_FILE.match(path.name))


def _with_splits(found: list[Found]) -> list[Found]:
    """A spreadsheet's name is its split only where the folder is laid out by split."""
    splits = {each.split for each in found}
    if not splits.isdisjoint(USUAL_SPLITS) or all(is_hub_file(each.sheet.path) for each in found):
        return found
    if named := [each for each in found if each.split == WHOLE and not is_hub_file(each.sheet.path)]:
        return named
    within = [split_within(each.split) for each in found]
    if len(set(within) - {None}) == len(found) > 1:
        return [each._replace(split=str(split)) for each, split in zip(found, within, strict=True)]
    return [each._replace(split=WHOLE) for each in found]


def _tables_of_questions(folder: Path) -> list[Found]:
    spreadsheets = [path for pattern in SPREADSHEETS for path in sorted(folder.glob(pattern)) if path.is_file()]
    read: dict[Path, Path] = {}  # by name without suffix
    found: list[Found] = []
    failures: dict[Path, NmnError] = {}
    for path in dict.fromkeys([*spreadsheets, *sorted(_hub_files(folder, HUB_DEPTH))]):
        if same_name := read.get(path.with_suffix("")):
            say(f"Reading {same_name}, and not {path.name} beside it.")
            continue
        try:
            sheets = _sheets_in(path)
        except NmnError as error:
            failures[path] = error
        else:
            read[path.with_suffix("")] = path
            if is_hub_file(path):
                found += [Found(sheet, *split_of_hub_file(path.relative_to(folder))) for sheet in sheets]
            else:
                found += _named_sheets(sheets)
    for path, failure in failures.items():
        if _must_hold_questions(path.relative_to(folder), found):
            raise failure
    if not found:
        heading = f"{folder} has no table of questions, such as questions.csv."
        raise NmnError("\n  ".join([heading, *map(str, list(failures.values())[:FAILURES_SHOWN])]))
    return found


def _must_hold_questions(path: Path, found: list[Found]) -> bool:
    """Passing over such a file would lose questions with no sign of it."""
    if len(path.parts) == 1 and split_of_table(path.stem) in (WHOLE, *USUAL_SPLITS):
        return True
    split, table = split_of_hub_file(path)
    others = [each for each in found if is_hub_file(each.sheet.path)]
    return is_hub_file(path) and any(split != WHOLE or each.table == table for each in others)


def _hub_files(folder: Path, depth: int) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if _HUB_FILE.match(entry.name) and entry.is_file():
                yield Path(entry)
            elif depth and entry.is_dir() and not entry.name.startswith(".") and os.access(entry, os.R_OK | os.X_OK):
                yield from _hub_files(Path(entry), depth - 1)


def _sheets_in(path: Path) -> list[Sheet]:
    """pyarrow and openpyxl are slow to load, so each is imported only for its own format."""
    match path.suffix.lower():
        case ".parquet" | ".arrow":
            from nmn_plugins.datasets.table.arrow import ArrowSheet

            return [ArrowSheet(path)]
        case ".xlsx":
            from nmn_plugins.datasets.table.workbook import workbook_sheets

            return workbook_sheets(path)
        case ".jsonl":
            return [JsonLines(path)]
    return delimited_sheets(path)


def _named_sheets(sheets: list[Sheet]) -> list[Found]:
    """A sheet goes by its file's name, unless its workbook has one per split."""
    per_split = len(sheets) > 1 and any(split_of_table(sheet.title or "") in USUAL_SPLITS for sheet in sheets)
    return [Found(sheet, split_of_table(str(sheet.title) if per_split else sheet.path.stem), sheet) for sheet in sheets]


def _one_table(found: list[Found]) -> list[Sheet]:
    for other in found:
        if other.table != found[0].table:
            raise _rivals(found[0].sheet, other.sheet)
    first = found[0].sheet.path
    if (shard := SHARD.fullmatch(first.stem)) and len(found) != int(shard["count"]):
        say(f"{first.parent} has only {len(found)} of the {int(shard['count'])} shards of {shard['split']}.")
    return [each.sheet for each in found]


def _rivals(first: Sheet, second: Sheet) -> NmnError:
    remedy = f"Keep one table named {WHOLE}, or one file or sheet per split, named train, val and test."
    if first.path.parent != second.path.parent:
        remedy = "Give --data the folder that has only one of them."
    return NmnError(f"{first} and {second} both hold questions. {remedy}")
