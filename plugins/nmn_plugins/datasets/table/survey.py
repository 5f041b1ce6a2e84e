"""One pass over a table that is named for no split. It finds the splits, or cuts them where the table has none."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress

from pydantic import BaseModel

from nmn_core.kit import text_hash
from nmn_plugins.datasets.table.cells import text_of, values_in
from nmn_plugins.datasets.table.columns import heading_of
from nmn_plugins.datasets.table.pictures import Pictures
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_plugins.datasets.table.split_names import USUAL_SPLITS, is_split, split_of
from nmn_schemas import NmnError

_HASHES = 1 << 63
_LONGEST_SPLIT = 40  # characters
_SPLIT_HEADING = re.compile(r".*split.*|train.*test.*|test.*train.*|(data|sub)?set|partition|fold|phase|usage")
_OTHER = "?"  # stands for any value that is no split


class Survey(BaseModel):
    """The splits follow from a column, from the pictures' folders, or from a cut."""

    questions: dict[str, int]  # per split
    heading: str | None = None  # of the column
    test_images: set[str] | None = None  # where they are cut
    unanswered: bool = False  # and so all for testing

    def split_of_row(self, sheet: Sheet, row: Row, source: str, image: str) -> str:
        if self.test_images is not None:
            if stray := text_of(sheet.cell(row, "split")):
                raise NmnError(f"its split is {stray!r}. Write train, val or test, or a name like test-hard")
            return "test" if image in self.test_images else "train"
        if self.heading is None:
            if not (given := _split_of_folder(source)):
                raise NmnError("its picture is in no split's folder, while others are. Move it to train/ or test/")
            return given
        place = sheet.header.index(self.heading) if self.heading in sheet.header else None
        if not (given := split_of(text_of(sheet.cell_at(row, place)))):
            raise NmnError(f"it has no split in the column {self.heading!r}, while other rows have. Fill it in")
        if not is_split(given):
            raise NmnError(f"its split is {given!r}. Write train, val or test, or a name like test-hard")
        return given


def survey(sheets: list[Sheet], pictures: Pictures, test_share: float) -> Survey:
    """Bad rows are passed over here, and reported when the questions are read."""
    per_column: defaultdict[str, Counter[str]] = defaultdict(Counter)
    per_source: Counter[str] = Counter()
    answered = False
    for sheet in sheets:
        taken = {place for column, place in sheet.columns.items() if column != "split"} | set(sheet.option_columns)
        free = [place for place, heading in enumerate(sheet.header) if isinstance(heading, str) and place not in taken]
        for number, row in sheet.rows():
            for place in free:
                if place < len(row) and isinstance(cell := row[place], str) and cell.strip():
                    per_column[sheet.header[place]][_split_or_other(cell)] += 1
            with suppress(NmnError):
                per_source[pictures.source(sheet, number, row)] += 1
            answered = answered or _is_answered(sheet, row)
    if (heading := _column_of_splits(per_column, per_source.total())) is not None:
        del per_column[heading][_OTHER]
        return Survey(questions=per_column[heading], heading=heading)
    if per_folder := Counter(filter(None, map(_split_of_folder, per_source.elements()))):
        return Survey(questions=per_folder)
    per_image = Counter(map(pictures.image, per_source.elements()))
    tested = cut_test_images(per_image, test_share if answered else 1)
    sizes = Counter(test=sum(per_image[image] for image in tested))
    sizes["train"] = per_image.total() - sizes["test"]
    return Survey(questions=+sizes or {"train": 0}, test_images=tested, unanswered=bool(tested) and not answered)


def _is_answered(sheet: Sheet, row: Row) -> bool:
    try:
        return any(values_in(sheet.cell(row, "answer")))
    except NmnError:
        return True


def _split_or_other(cell: str) -> str:
    return name if len(cell) <= _LONGEST_SPLIT and is_split(name := split_of(cell)) else _OTHER


def _column_of_splits(per_column: dict[str, Counter[str]], rows: int) -> str | None:
    """The less a heading says of splits, the more its values must. A stray value in such a column is then refused."""
    ranks = {}
    for heading, values in per_column.items():
        splits = values.total() - values[_OTHER]
        usual = [values[split] for split in USUAL_SPLITS if values[split]]
        if heading_of(heading) in ("split", "splits") and splits:
            ranks[heading] = 3
        elif _SPLIT_HEADING.fullmatch(heading_of(heading)) and splits > values[_OTHER]:
            ranks[heading] = 2
        elif len(usual) > 1 and sum(usual) > rows / 2:
            ranks[heading] = 1
    return max(ranks, key=ranks.__getitem__, default=None)


def _split_of_folder(source: str) -> str | None:
    return next((split for split in map(split_of, source.split("/")[:-1]) if split in USUAL_SPLITS), None)


def cut_test_images(images: Collection[str], share: float) -> set[str]:
    """An image's side follows from its id, so new rows move no image. Only to fill an empty side does one cross."""
    places = {image: text_hash(f"test/{image}") for image in images}
    tested = {image for image, place in places.items() if place < share * _HASHES}
    if 0 < share < 1 and places:
        tested.add(min(places, key=places.__getitem__))
        tested.discard(max(places, key=places.__getitem__))
    return tested
