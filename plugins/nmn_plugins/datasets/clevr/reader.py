import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from nmn_core import (
    Dataset,
    Hardware,
    RegionFiles,
    RegionSource,
    cached,
    code_stamp,
    find_picture,
    stamp,
    write_regions,
)
from nmn_core.kit import extracted, json_items, say, track
from nmn_plugins.datasets.clevr.programs import convert
from nmn_plugins.datasets.clevr.scenes import BOXES, image_id, scene_graph
from nmn_plugins.extractors.backbone import Backbone
from nmn_schemas import Example, NmnError, SceneGraph, normal_answer, normal_id

Record = TypeVar("Record")
HUMANS = "humans-"


class Clevr(Dataset):
    """CLEVR-Humans asks about CLEVR's pictures, so its splits, such as `humans-val`, share their scenes."""

    def _find(self, pattern: str) -> list[Path]:
        """The archives unpack into folders such as CLEVR_v1.0 and CLEVR-Humans, so --data may name their parent."""
        return [*sorted(self.root.glob(pattern)), *sorted(self.root.glob(f"CLEVR*/{pattern}"))]

    def _by_split(self, pattern: str, prefix: str = "") -> dict[str, Path]:
        before, after = map(re.escape, Path(pattern).name.split("*"))
        return {prefix + re.sub(f"^{before}|{after}$", "", path.name): path for path in reversed(self._find(pattern))}

    @cached_property
    def _questions(self) -> dict[str, Path]:
        humans = [self._by_split(f"{folder}CLEVR-Humans-*.json", HUMANS) for folder in ("questions/", "")]
        return self._by_split("questions/CLEVR_*_questions.json") | humans[0] | humans[1]

    @cached_property
    def _scenes(self) -> dict[str, Path]:
        return self._by_split("scenes/CLEVR_*_scenes.json")

    @cached_property
    def _picture_folders(self) -> list[Path]:
        return self._find("images/*/")

    def splits(self) -> list[str]:
        return sorted(self._questions | self._scenes)

    def files(self, split: str) -> list[Path]:
        return [path for path in (self._questions.get(split), self._scenes.get(split.removeprefix(HUMANS))) if path]

    def examples(self, split: str) -> Iterator[Example]:
        return self._read(self._questions.get(split), "questions", self._example)

    def scenes(self, split: str) -> Iterator[SceneGraph]:
        settings, path = self.options.settings, self._scenes.get(split.removeprefix(HUMANS))
        return self._read(path, "scenes", lambda record, _: scene_graph(record, settings.width, settings.height))

    def _read(self, path: Path | None, key: str, parse: Callable[[Any, int], Record]) -> Iterator[Record]:
        if path is None:
            return
        if next(json_items(path, f"{key}.item"), ...) is ...:
            raise NmnError(f'{path} has no {key}. CLEVR lists them as {{"{key}": [...]}}.')

        def parsed(entry: tuple[int, Any]) -> Record:
            place, record = entry
            if not isinstance(record, dict):
                raise NmnError("it is not a JSON object")
            return parse(record, place)

        entries = enumerate(json_items(path, f"{key}.item"))
        yield from self.records(path, ((f"{key}[{entry[0]}]", entry) for entry in entries), parsed)

    def _example(self, record: dict[str, Any], place: int) -> Example:
        example = Example(normal_id(record.get("question_index", place)), image_id(record), record["question"].strip())
        if (answer := record.get("answer")) is not None:
            example.answer = normal_answer(answer) or None
        if record.get("program"):
            example.program, example.attribute_types = convert(
                record["program"], self.options.operations, lambda name: self.installed[name].output
            )
        return example

    def picture(self, image: str) -> Image.Image | None:
        return next(filter(None, (find_picture(folder, image) for folder in self._picture_folders)), None)

    def regions(self, splits: list[str]) -> RegionSource | None:
        if self.options.regions:
            return RegionFiles([self.options.regions])
        sources = sorted({split.removeprefix(HUMANS) for split in splits})
        if not self._picture_folders or not all(split in self._scenes for split in sources):
            return None
        settings = self.options.settings
        backbone = Backbone(settings.backbone, Hardware(self.options.device))
        extractor = f"{backbone.extractor}, {BOXES}"
        paths = []
        for split in sources:
            folders = [folder for folder in self._picture_folders if folder.name == split] or self._picture_folders
            key = [extractor, settings.width, settings.height, stamp([self._scenes[split], *folders])]
            paths.append(cached("clevr-regions.h5", key, partial(self._extract, split, backbone, extractor)))
        return RegionFiles(paths)

    def _extract(self, split: str, backbone: Backbone, extractor: str, path: Path) -> None:
        say(f"Extracting {split} regions with {backbone.name}. Boxes from scene geometry give away objects' sizes.")
        pictures = (
            (graph.image, self._picture_of(graph, split), np.array([each.box for each in graph.objects]))
            for graph in track(self.scenes(split), f"Extracting {split} regions")
        )
        write_regions(path, extractor, extracted([extractor, code_stamp(Backbone)], pictures, backbone.regions))

    def _picture_of(self, graph: SceneGraph, split: str) -> Image.Image:
        picture = self.picture(graph.image)
        if picture is None:
            raise NmnError(
                f"{self._scenes[split]} describes {graph.image!r}, which is not in images/{split}. "
                "Add the picture, or give --regions a file of region features."
            )
        if picture.size != (graph.width, graph.height):
            raise NmnError(
                f"The picture {graph.image!r} is {picture.width} x {picture.height}, and scenes are read as "
                f"{graph.width:g} x {graph.height:g}. If they were rendered at its size, use "
                f"--set clevr.width={picture.width} --set clevr.height={picture.height}."
            )
        return picture
