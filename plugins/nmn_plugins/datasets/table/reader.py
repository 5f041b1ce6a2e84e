from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from PIL import Image

from nmn_core import cached, find_picture, stamp
from nmn_core.kit import OwnData, image_id, read_record, say
from nmn_plugins.datasets.table.cells import answer_of, image_of, question_of, split_of, text_of, value_of
from nmn_plugins.datasets.table.folder import WHOLE, find_sheets
from nmn_plugins.datasets.table.rows import Row
from nmn_plugins.datasets.table.sheet import Sheet
from nmn_plugins.datasets.table.survey import Survey, survey
from nmn_schemas import Example, NmnError, parse_program


class Table(OwnData):
    @cached_property
    def _sheets(self) -> dict[str, Sheet]:
        return find_sheets(self.root)

    @cached_property
    def _survey(self) -> Survey | None:
        """None where each split has a table of its own."""
        if (sheet := self._sheets.get(WHOLE)) is None:
            return None
        share = self.options.settings.test_share

        def write(path: Path) -> None:
            path.write_text(survey(sheet, share).model_dump_json(), encoding="utf-8")

        found = read_record(cached("table-splits.json", [stamp([sheet.path]), share], write), Survey)
        if found.unanswered:
            say(f"{sheet} has nothing in a column `answer`, so all its questions are in the split test.")
        return found

    def _sheet(self, split: str) -> Sheet:
        return self._sheets.get(WHOLE) or self._sheets[split]

    def splits(self) -> list[str]:
        return sorted(self._survey.questions if self._survey else self._sheets)

    def files(self, split: str) -> list[Path]:
        return [self._sheet(split).path]

    def estimate(self, split: str) -> int:
        if split not in self.splits():
            return 0
        return self._survey.questions[split] if self._survey else sum(1 for _ in self._sheets[split].rows())

    def examples(self, split: str) -> Iterator[Example]:
        sheet = self._sheet(split)
        rows = ((f"row {number}", row) for number, row in sheet.rows())
        return filter(None, self.records(sheet, rows, partial(self._example, sheet, split, Counter())))

    def _example(self, sheet: Sheet, split: str, asked: Counter[str], row: Row) -> Example | None:
        """None for a row of another split. `asked` counts each image's rows so far, which numbers its questions."""
        cell = partial(sheet.cell, row)
        sheet.check_width(row)
        image = image_of(cell("image"))
        asked[image] += 1
        given = split_of(cell("split"))
        if self._survey is None and given not in ("", split):
            raise NmnError(f"its split is {given}, in a table that is named for {split}. Change either")
        if self._survey and self._survey.split_of_row(image, given) != split:
            return None
        program = text_of(cell("program"))
        return Example(
            id=value_of(cell("id")) or f"{image}-{asked[image]}",
            image=image,
            question=question_of(cell("question")),
            program=parse_program(program) if program else None,
            answer=answer_of(cell("answer")),
        )

    def picture(self, image: str) -> Image.Image | None:
        if (found := super().picture(image)) is not None:
            return found
        if (similar := self._loosely_named.get(_loosely(image))) is None:
            return None
        if similar.parent == self.layout.pictures and image_id(similar.name) == image:
            return find_picture(similar.parent, similar.name)
        raise NmnError(
            f"{self.layout.pictures} has no picture {image!r}, though there is {similar}. Keep the pictures in "
            "images/, and name them in the table with their case and suffix, as a spreadsheet drops leading zeros."
        )

    @cached_property
    def _loosely_named(self) -> dict[str, Path]:
        """The pictures that a name which is not found may have meant."""
        paths = [*self.root.glob("*.*"), *self.root.glob("*/*.*"), *self.layout.pictures.glob("*.*")]
        return {_loosely(image_id(path.name)): path for path in paths if image_id(path.name) != path.name}


def _loosely(image: str) -> str:
    return image.casefold().lstrip("0")
