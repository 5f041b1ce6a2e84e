"""One pass over a table, which finds its splits, or cuts them where it names none."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from pydantic import BaseModel

from nmn_core.kit import text_hash
from nmn_plugins.datasets.table.cells import image_of, split_of
from nmn_plugins.datasets.table.sheet import Sheet
from nmn_schemas import NmnError

_SPLIT = re.compile(r"(train|val|test|testdev)\d*([-_]\w+)*")  # A slip must not take rows out of training.
_HASHES = 1 << 63


class Survey(BaseModel):
    questions: dict[str, int]  # per split
    test_images: set[str] | None = None  # where the splits are cut
    unanswered: bool = False  # and so all for testing

    def split_of_row(self, image: str, given: str) -> str:
        if not given and self.test_images is not None:
            return "test" if image in self.test_images else "train"
        if not given:
            raise NmnError("it has no split, while other rows have. Fill in train, val or test")
        if not _SPLIT.fullmatch(given):
            raise NmnError(f"its split is {given!r}. Write train, val or test, or a name like test-hard")
        return given


def survey(sheet: Sheet, test_share: float) -> Survey:
    """Bad rows are passed over here, and reported when the questions are read."""
    per_split: Counter[str] = Counter()
    per_image: Counter[str] = Counter()
    answered = False
    for _, row in sheet.rows():
        answered = answered or bool(sheet.cell(row, "answer"))
        with suppress(NmnError):
            per_image[image_of(sheet.cell(row, "image"))] += 1
            per_split[split_of(sheet.cell(row, "split"))] += 1
    if named := {split: count for split, count in per_split.items() if _SPLIT.fullmatch(split)}:
        return Survey(questions=named)
    tested = cut_test_images(per_image, test_share if answered else 1)
    sizes = Counter(test=sum(per_image[image] for image in tested))
    sizes["train"] = per_image.total() - sizes["test"]
    return Survey(questions=+sizes or {"train": 0}, test_images=tested, unanswered=bool(tested) and not answered)


def cut_test_images(images: Collection[str], share: float) -> set[str]:
    """An image's side follows from its id, so new rows move no image. Only to fill an empty side does one cross."""
    places = {image: text_hash(f"test/{image}") for image in images}
    tested = {image for image, place in places.items() if place < share * _HASHES}
    if 0 < share < 1 and places:
        tested.add(min(places, key=places.__getitem__))
        tested.discard(max(places, key=places.__getitem__))
    return tested
