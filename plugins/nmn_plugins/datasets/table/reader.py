from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from nmn_core import cached
from nmn_core.kit import OwnData, read_record, say
from nmn_plugins.datasets.table import Notation
from nmn_plugins.datasets.table.cells import question_of, text_of, value_of, values_in
from nmn_plugins.datasets.table.choices import (
    NO_OPTIONS,
    choice_of,
    chosen_option,
    is_letter_without_options,
    likely_notations,
)
from nmn_plugins.datasets.table.folder import find_sheets, is_hub_file
from nmn_plugins.datasets.table.pictures import Pictures
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_plugins.datasets.table.split_names import WHOLE, split_of
from nmn_plugins.datasets.table.survey import Survey, survey
from nmn_schemas import Example, NmnError, parse_program, vqa_accuracy


class Table(OwnData):
    @cached_property
    def _by_split(self) -> dict[str, list[Sheet]]:
        return find_sheets(self.root)

    @cached_property
    def _sheets(self) -> list[Sheet]:
        return [sheet for sheets in self._by_split.values() for sheet in sheets]

    @cached_property
    def _pictures(self) -> Pictures:
        return Pictures(self.root, self._sheets)

    @cached_property
    def _survey(self) -> Survey | None:
        """None where each split has a table of its own."""
        if (sheets := self._by_split.get(WHOLE)) is None:
            return None
        share = 1 if self.options.all_for_testing else self.options.settings.test_share

        def write(path: Path) -> None:
            path.write_text(survey(sheets, self._pictures, share).model_dump_json(), encoding="utf-8")

        found = read_record(cached("table-splits.json", [self._pictures.key, share], write), Survey)
        if found.unanswered:
            say(f"{sheets[0]} has nothing in a column `answer`, so all its questions are in the split test.")
        return found

    @cached_property
    def _notations(self) -> list[Notation]:
        given = self.options.settings.answers_as
        return [given] if given else likely_notations(self._sheets)

    def splits(self) -> list[str]:
        return sorted({*self._by_split, *(self._survey.questions if self._survey else ())} - {WHOLE})

    def _sheets_of(self, split: str) -> list[Sheet]:
        return self._by_split.get(split) or self._by_split[WHOLE]

    def files(self, split: str) -> list[Path]:
        """One split's table can bear on another's: on the ids of pictures with one name, and on how options count."""
        linked = any(is_hub_file(sheet.path) or sheet.has_options for sheet in self._sheets) or self._pictures.index.ids
        return [sheet.path for sheet in (self._sheets if linked else self._sheets_of(split))]

    def estimate(self, split: str) -> int:
        if split in self._by_split:
            return sum(sheet.count() for sheet in self._by_split[split])
        return self._survey.questions.get(split, 0) if self._survey else 0

    def unused_settings(self) -> dict[str, str]:
        unused = {}
        if self._survey is None or self._survey.test_images is None:
            unused["test_share"] = "this data names its own splits"
        elif self._survey.unanswered:
            unused["test_share"] = "a table without answers is all for testing"
        elif self.options.all_for_testing:
            unused["test_share"] = "this table is all for testing"
        if self.options.settings.answers_as not in (None, "text") and not likely_notations(self._sheets):
            unused["answers_as"] = "no answer in this data names one of several options"
        return unused

    def examples(self, split: str) -> Iterator[Example]:
        parse = partial(self._example, split, self._pictures, Counter())
        bare_letters: Counter[bool] = Counter()
        for sheet in self._sheets_of(split):
            rows = ((f"{sheet.row_word} {number}", (sheet, number, row)) for number, row in sheet.rows())
            for example in filter(None, self.records(sheet, rows, parse)):
                bare_letters[is_letter_without_options(example)] += bool(example.answer)
                yield example
        if bare_letters[True] > 1 and not bare_letters[False] and self.options.settings.answers_as != "text":
            self.problem(sheet, f"split {split}", NmnError(NO_OPTIONS))

    def _example(
        self, split: str, pictures: Pictures, asked: Counter[str], record: tuple[Sheet, int, Row]
    ) -> Example | None:
        """None for a row of another split. `asked` counts each image's rows so far, which numbers its questions."""
        sheet, number, row = record
        sheet.check(row)
        source = pictures.source(sheet, number, row)
        image = pictures.image(source)
        asked[image] += 1
        if split in self._by_split:
            _require_split(sheet, row, split)
        elif self._survey and self._survey.split_of_row(sheet, row, source, image) != split:
            return None
        question, options = choice_of(sheet, row)
        answers = self._answers(sheet, row, options)
        program = text_of(sheet.cell(row, "program"))
        return Example(
            id=self._given_id(sheet, row) or f"{image}-{asked[image]}",
            image=image,
            question=question_of(question),
            program=parse_program(program) if program else None,
            answer=max(answers, key=answers.count, default=None),
            answers=answers if len(answers) > 1 else (),
            options=tuple(dict.fromkeys(filter(None, options))),
        )

    def _given_id(self, sheet: Sheet, row: Row) -> str:
        """A column `index` counts only in VLMEvalKit's own files. Elsewhere it is often a leftover of pandas."""
        by_index = not is_hub_file(sheet.path) and self._pictures.index.sheets[str(sheet)].by_index
        return value_of(sheet.cell(row, "id")) or (value_of(sheet.cell(row, "index")) if by_index else "")

    def _answers(self, sheet: Sheet, row: Row, options: list[str]) -> tuple[str, ...]:
        """There are several where each labeller gave one."""
        answers = filter(None, values_in(sheet.cell(row, "answer")))
        if not options:
            return tuple(answers)
        return tuple(filter(None, (chosen_option(sheet, each, options, self._notations) for each in answers)))

    def credit(self, example: Example, prediction: str) -> float:
        return vqa_accuracy(example.answers, prediction)

    def picture_file(self, image: str) -> Path | bytes | None:
        return self._pictures.file(image)


def _require_split(sheet: Sheet, row: Row, split: str) -> None:
    """In Hugging Face's files such a column tells where a row once came from, and `datasets` pays it no heed."""
    if not is_hub_file(sheet.path) and (given := split_of(text_of(sheet.cell(row, "split")))) not in ("", split):
        raise NmnError(f"its split is {given}, in a table that is named for {split}. Change either")
