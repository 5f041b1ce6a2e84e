import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from nmn_core import Dataset, RegionFiles, Regions, RegionSource, cached
from nmn_core.console import say, track
from nmn_core.datasets.dataset import RECORD_ERRORS
from nmn_core.datasets.pictures import find_picture
from nmn_core.encoding.backbone import Backbone
from nmn_core.encoding.region_parts import write_regions_in_parts
from nmn_core.files import json_items, stamp
from nmn_core.hardware import Hardware
from nmn_plugins.datasets.clevr.programs import convert
from nmn_plugins.datasets.clevr.scenes import BOXES, image_id, scene_graph
from nmn_schemas import Example, NmnError, SceneGraph
from nmn_schemas.words import normal_answer, normal_id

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
        place = -1
        for place, record in enumerate(json_items(path, f"{key}.item") if path else ()):
            try:
                if not isinstance(record, dict):
                    raise NmnError("it is not a JSON object")
                parsed = parse(record, place)
            except RECORD_ERRORS as error:
                self.problem(path, f"{key}[{place}]", error)
            else:
                yield parsed
        if path and place < 0:
            raise NmnError(f'{path} has no {key}. CLEVR lists them as {{"{key}": [...]}}.')

    def _example(self, record: dict[str, Any], place: int) -> Example:
        example = Example(normal_id(record.get("question_index", place)), image_id(record), record["question"].strip())
        if (answer := record.get("answer")) is not None:
            example.answer = normal_answer(answer) or None
        if record.get("program"):
            example.program, example.attribute_types = convert(
                record["program"], self.options.operations, lambda name: self.installed[name].output
            )
        return self.checked(example)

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
            paths.append(cached("clevr-regions.h5", key, partial(self._extract, split, backbone, extractor, key)))
        return RegionFiles(paths)

    def _extract(self, split: str, backbone: Backbone, extractor: str, key: object, path: Path) -> None:
        def extract(graph: SceneGraph) -> tuple[str, Regions]:
            boxes = np.array([each.box for each in graph.objects])
            return graph.image, backbone.regions(self._picture_of(graph, split), boxes)

        say(f"Extracting {split} regions with {backbone.name}. Boxes from scene geometry give away objects' sizes.")
        write_regions_in_parts(path, extractor, key, track(self.scenes(split), f"Extracting {split} regions"), extract)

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
