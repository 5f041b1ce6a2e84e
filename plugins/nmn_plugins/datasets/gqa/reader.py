import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from nmn_core import Dataset, RegionPreview, RegionSource
from nmn_core.kit import FoundRegions, estimated_count, json_entries, picture_path
from nmn_plugins.datasets.gqa.programs import convert
from nmn_plugins.datasets.gqa.regions import find_regions, refuse_unread_features
from nmn_plugins.datasets.gqa.scores import format_scores, official_scores
from nmn_schemas import Example, NmnError, SceneGraph, normal_answer, normal_id, normal_word

_QUESTIONS = re.compile(r"([a-z]+)_(balanced|all)_questions(?:_\d+)?\.json")
_OUT_OF_DISTRIBUTION = re.compile(r"ood_([a-z]+)_(all|head|tail)\.json")
_PICTURE_FOLDERS = ("images", "allImages/images")
SAMPLED_QUESTIONS = 50


class Gqa(Dataset):
    @cached_property
    def _question_files(self) -> dict[str, list[Path]]:
        files: dict[str, dict[str, Path]] = {}
        for pattern in ("*.json", "*questions*/*.json", "*questions*/*questions*/*.json", "*ood*/*.json"):
            for path in sorted(self.root.glob(pattern)):
                if found := _QUESTIONS.fullmatch(path.name):
                    split = f"{found[1]}-all" if found[2] == "all" else found[1]
                    files.setdefault(split, {}).setdefault(path.name, path)
                elif found := _OUT_OF_DISTRIBUTION.fullmatch(path.name):
                    files.setdefault(f"{found[1]}-ood-{found[2]}", {}).setdefault(path.name, path)
        if "submission-all" in files:
            files["submission"] = files.pop("submission-all")  # It has no balanced part.
        return {split: list(paths.values()) for split, paths in sorted(files.items())}

    def _beside(self, split: str, suffix: str) -> list[Path]:
        name = f"{split.partition('-')[0]}_{suffix}.json"
        return [*self.root.glob(name), *sorted(self.root.glob(f"*/{name}"))][:1]

    def splits(self) -> list[str]:
        graphs_only = [split for split in ("train", "val") if self._beside(split, "sceneGraphs")]
        return list(dict.fromkeys([*self._question_files, *graphs_only]))

    def files(self, split: str) -> list[Path]:
        return self._question_files.get(split, []) + self._beside(split, "sceneGraphs")

    def examples(self, split: str) -> Iterator[Example]:
        for path in self._question_files.get(split, []):
            entries = ((f"question {key!r}", (key, record)) for key, record in json_entries(path))
            yield from self.records(path, entries, lambda entry: self._example(*entry))

    def _example(self, identifier: str, record: dict[str, Any]) -> Example:
        answer = record.get("answer")
        example = Example(identifier.strip(), normal_id(record["imageId"]), (record.get("question") or "").strip())
        example.answer = None if answer is None else normal_answer(answer) or None
        if record.get("semantic"):
            example.program, example.objects, example.attribute_types = convert(
                record["semantic"], self.options.operations, lambda name: self.installed[name].output
            )
        elif not example.question:
            raise ValueError("it has neither `question` nor `semantic`")
        return example

    def scenes(self, split: str) -> Iterator[SceneGraph]:
        for path in self._beside(split, "sceneGraphs"):
            entries = ((f"image {key!r}", (key, record)) for key, record in json_entries(path))
            yield from self.records(path, entries, lambda entry: _scene_graph(*entry))

    def estimate(self, split: str) -> int:
        return sum(estimated_count(path, "imageId") for path in self._question_files.get(split, []))

    def question_types(self, split: str) -> Mapping[str, str] | None:
        """The structural types: query, verify, choose, logical and compare."""
        types = {key.strip(): (record.get("types") or {}).get("structural") for key, record in self._entries(split)}
        return {key: kind for key, kind in types.items() if kind} or None

    def _entries(self, split: str) -> Iterator[tuple[str, Any]]:
        return (entry for path in self._question_files.get(split, []) for entry in json_entries(path))

    def regions(self, splits: list[str]) -> RegionSource | None:
        found = self._find_regions(splits)
        return found.open() if found else None

    def preview_regions(self, splits: list[str]) -> RegionPreview | None:
        if (found := self._find_regions(splits)) is None:
            return None
        preview = found.preview()
        for split in splits:
            images = self._first_images(split)
            if images and found.lacks(images):
                if self._has_pictures and not self.options.regions:
                    return None
                raise NmnError(
                    f"{found} has no regions for the images of {split}, such as {images[0]!r}. "
                    "Add their features, or pick the right file or folder with --regions."
                )
        return preview

    def _find_regions(self, splits: list[str]) -> FoundRegions | None:
        found = find_regions(self.root, splits, self.options.regions, self.options.extractor)
        if found is None and not self._has_pictures:  # With pictures, an extractor can do without the features.
            refuse_unread_features(self.root)
        return found

    def _first_images(self, split: str) -> list[str]:
        """Bad records are left to `examples`, which names them."""
        images = []
        for _, record in islice(self._entries(split), SAMPLED_QUESTIONS):
            with suppress(KeyError, TypeError, ValueError):
                images.append(normal_id(record["imageId"]))
        return images

    @property
    def _has_pictures(self) -> bool:
        return any((self.root / folder).is_dir() for folder in _PICTURE_FOLDERS)

    def picture_file(self, image: str) -> Path | None:
        return next(filter(None, (picture_path(self.root / folder, image) for folder in _PICTURE_FOLDERS)), None)

    def scores(self, split: str, predictions: Mapping[str, str]) -> dict[str, Any]:
        choices = self._beside(split, "choices")
        return official_scores(self._question_files.get(split, []), choices[0] if choices else None, predictions)

    def format_scores(self, scores: dict[str, Any]) -> str:
        return format_scores(scores)


def _scene_graph(image: str, record: dict[str, Any]) -> SceneGraph:
    objects = []
    ids = set(map(str.strip, record["objects"]))
    for identifier, each in sorted(record["objects"].items()):
        edges = each.get("relations") or []
        relations: dict[str, list[str]] = {}
        for edge in edges.values() if isinstance(edges, dict) else edges:
            if (other := normal_id(edge["object"])) in ids:  # A few published edges lead to no object.
                relations.setdefault(normal_word(edge["name"]), []).append(other)
        x, y, w, h = (float(each[key]) for key in "xywh")
        # Some published boxes reach past the image, or were drawn backwards and have a negative side.
        corners = (min(x, x + w), min(y, y + h), max(x, x + w), max(y, y + h))
        limits = (float(record["width"]), float(record["height"])) * 2
        box = [min(max(edge, 0), limit) for edge, limit in zip(corners, limits, strict=True)]
        objects.append(
            {
                "id": identifier,
                "name": each["name"],
                "box": box,
                "attributes": each.get("attributes") or [],
                "relations": relations,
            }
        )
    # A few published graphs give the weather as an object with a name.
    listed = {key: record.get(key) for key in ("location", "weather")}
    attributes = {key: value["name"] if isinstance(value, dict) else value for key, value in listed.items() if value}
    return SceneGraph.model_validate(
        {
            "image": image,
            "width": record["width"],
            "height": record["height"],
            "objects": objects,
            "attributes": attributes,
        }
    )
