from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from nmn_core import Dataset, RegionPreview, RegionSource
from nmn_core.kit import FoundRegions, json_items, picture_path, regions_in
from nmn_plugins.datasets.vqa.files import SplitFiles, find_splits
from nmn_plugins.datasets.vqa.records import Annotated, Annotations, annotated, annotation_of, question_of
from nmn_plugins.datasets.vqa.regions import ByPictureName, number_of, region_files
from nmn_plugins.datasets.vqa.scores import format_scores, official_scores
from nmn_schemas import Example, NmnError, vqa_accuracy

Parsed = TypeVar("Parsed")
SAMPLE_BYTES = 1 << 18
SAMPLED_QUESTIONS = 50


class Vqa(Dataset):
    """An image's id is its picture's name, such as COCO_val2014_000000262148, as in published region features."""

    @cached_property
    def _splits(self) -> dict[str, SplitFiles]:
        return find_splits(self.root, self.options.settings.release)

    def splits(self) -> list[str]:
        return sorted(self._splits)

    def files(self, split: str) -> list[Path]:
        return [path for path in (self._splits[split].questions, self._splits[split].annotations) if path]

    def estimate(self, split: str) -> int:
        if split not in self._splits:
            return 0
        path = self._splits[split].questions
        with path.open("rb") as file:
            start = file.read(SAMPLE_BYTES)
        return start.count(b'"question_id"') * path.stat().st_size // max(1, len(start))

    def examples(self, split: str) -> Iterator[Example]:
        return (each.example for each in self._annotated(split))

    def _annotated(self, split: str) -> Iterator[Annotated]:
        files = self._splits[split]
        questions = self._read(files.questions, "questions", partial(question_of, files.image_prefix))
        if files.annotations is None:
            return map(Annotated, questions)
        annotations = Annotations(self._read(files.annotations, "annotations", annotation_of))
        pairs = ((f"question {each.id}", (each, annotations.take(each.id))) for each in questions)
        return self.records(files.annotations, pairs, annotated)

    def _read(self, path: Path, key: str, parse: Callable[[Any], Parsed]) -> Iterator[Parsed]:
        if next(json_items(path, f"{key}.item"), None) is None:
            raise NmnError(f'{path} has no {key}. VQA lists them as {{"{key}": [...]}}.')
        records = ((f"{key}[{place}]", record) for place, record in enumerate(json_items(path, f"{key}.item")))
        return self.records(path, records, parse)

    def picture_file(self, image: str) -> Path | None:
        owners = (files for files in self._splits.values() if image.startswith(files.image_prefix))
        folders = (folder for files in owners for folder in files.picture_folders)
        return next(filter(None, (picture_path(folder, image) for folder in folders)), None)

    def regions(self, splits: list[str]) -> RegionSource | None:
        if (found := self._find_regions(splits)) is None:
            return None
        return ByPictureName(found.open(), [self._splits[split].image_prefix for split in splits])

    def preview_regions(self, splits: list[str]) -> RegionPreview | None:
        if (found := self._find_regions(splits)) is None:
            return None
        preview = found.preview()
        for split in splits:
            images = self._first_images(split)
            if images and found.lacks([*images, *map(number_of, images)]):
                raise NmnError(
                    f"{found} has no regions for the images of {split}, such as {images[0]!r}, under that name or as "
                    f"{number_of(images[0])}. Add their features, or pick the right file or folder with --regions."
                )
        return preview

    def _first_images(self, split: str) -> list[str]:
        """Bad records are left to `examples`, which names them."""
        files, images = self._splits[split], []
        for record in islice(json_items(files.questions, "questions.item"), SAMPLED_QUESTIONS):
            with suppress(NmnError, KeyError, TypeError, ValueError, AttributeError):
                images.append(question_of(files.image_prefix, record).image)
        return images

    def _find_regions(self, splits: list[str]) -> FoundRegions | None:
        """--regions names a file or their folder. Each set of pictures may have its own, such as val2014_obj36.tsv."""
        place = self.options.regions or self.root
        names = sorted({self._splits[split].picture_set for split in splits})
        if paths := [place] if place.is_file() else region_files(place, names):
            return regions_in(paths, self.root)
        if self.options.regions:
            raise NmnError(
                f"{place} has no {names[0]}_regions.h5, no {names[0]}_obj36.tsv, and none of bottom-up-attention's "
                "tables for those pictures. Give --regions their folder."
            )
        return None

    def credit(self, example: Example, prediction: str) -> float:
        return vqa_accuracy(example.answers, prediction)

    def scores(self, split: str, predictions: Mapping[str, str]) -> dict[str, Any] | None:
        return official_scores(self._annotated(split), predictions) if self._splits[split].annotations else None

    def format_scores(self, scores: dict[str, Any]) -> str:
        return format_scores(scores)

    def question_types(self, split: str) -> Mapping[str, str] | None:
        """Yes/no, number and other, which are the columns of published tables."""
        return {each.example.id: each.answer_type for each in self._annotated(split) if each.answer_type} or None

    def prediction_record(self, question: str, answer: str) -> dict[str, Any]:
        return {"question_id": int(question), "answer": answer}
