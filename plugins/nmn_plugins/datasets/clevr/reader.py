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
    RegionPreview,
    RegionSource,
    cached,
    code_stamp,
    stamp,
    write_regions,
)
from nmn_core.kit import (
    RESNET_STAGES,
    Backbone,
    estimated_count,
    extracted,
    first_bytes,
    is_cached,
    json_items,
    picture_path,
    regions_in,
    say,
    track,
)
from nmn_plugins.datasets.clevr.programs import convert
from nmn_plugins.datasets.clevr.scenes import BOXES, image_id, images_named_in, scene_graph
from nmn_schemas import Example, NmnError, SceneGraph, normal_answer, normal_id

Record = TypeVar("Record")
HUMANS = "humans-"


class Clevr(Dataset):
    """CLEVR-Humans and sets such as CLOSURE's ask about CLEVR's pictures, so their splits share its scenes."""

    def _find(self, pattern: str) -> list[Path]:
        """The archives unpack into folders such as CLEVR_v1.0 and CLEVR-Humans, so --data may name their parent."""
        return [*sorted(self.root.glob(pattern)), *sorted(self.root.glob(f"CLEVR*/{pattern}"))]

    def _by_split(self, pattern: str, prefix: str = "") -> dict[str, Path]:
        before, after = map(re.escape, Path(pattern).name.split("*"))
        return {prefix + re.sub(f"^{before}|{after}$", "", path.name): path for path in reversed(self._find(pattern))}

    @cached_property
    def _questions(self) -> dict[str, Path]:
        humans = [self._by_split(f"{folder}CLEVR-Humans-*.json", HUMANS) for folder in ("questions/", "")]
        splits = self._by_split("questions/CLEVR_*_questions.json") | humans[0] | humans[1]
        # Outside questions/ lie copies that other tools have made too, so there only sets with programs count.
        beside = [*self._find("*.json"), *self._find("[Cc][Ll][Oo][Ss][Uu][Rr][Ee]*/*.json")]
        for path in [*self._find("questions/*.json"), *filter(partial(_mentions, "program"), beside)]:
            if path not in splits.values() and not path.name.startswith(".") and _mentions("questions", path):
                name = path.stem.removeprefix("CLEVR_").removesuffix("_questions")
                taken = name in splits or name in self._scenes
                splits.setdefault(f"{path.parent.name}-{name}" if taken else name, path)
        return splits

    @cached_property
    def _scenes(self) -> dict[str, Path]:
        return self._by_split("scenes/CLEVR_*_scenes.json")

    def _scene_splits(self, split: str) -> list[str]:
        """Those whose scene files describe the split's images."""
        if (own := split.removeprefix(HUMANS)) in self._scenes:
            return [own]
        undescribed = set(images_named_in(self._questions[split])) if split in self._questions else set()
        found = []
        for other, path in sorted(self._scenes.items()):
            if shared := undescribed and undescribed & images_named_in(path):
                found.append(other)
                undescribed -= shared
        return found

    @cached_property
    def _picture_folders(self) -> list[Path]:
        return self._find("images/*/")

    def splits(self) -> list[str]:
        return sorted(self._questions | self._scenes)

    def files(self, split: str) -> list[Path]:
        scenes = [self._scenes[each] for each in self._scene_splits(split)]
        return [self._questions[split], *scenes] if split in self._questions else scenes

    def estimate(self, split: str) -> int:
        return estimated_count(self._questions[split], "image_filename") if split in self._questions else 0

    def examples(self, split: str) -> Iterator[Example]:
        return self._read(self._questions.get(split), "questions", self._example)

    def scenes(self, split: str) -> Iterator[SceneGraph]:
        size = (self.options.settings.width, self.options.settings.height)
        for each in self._scene_splits(split):
            yield from self._read(self._scenes[each], "scenes", lambda record, _: scene_graph(record, *size))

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

    def picture_file(self, image: str) -> Path | None:
        return next(filter(None, (picture_path(folder, image) for folder in self._picture_folders)), None)

    def regions(self, splits: list[str]) -> RegionSource | None:
        if self.options.regions:
            return regions_in([self.options.regions], self.root).open()
        paths = [cached(*self._region_file(split)) for split in self._region_splits(splits)]
        return RegionFiles(paths) if paths else None

    def _region_file(self, split: str) -> tuple[str, object, Callable[[Path], None]]:
        settings = self.options.settings
        folders = [folder for folder in self._picture_folders if folder.name == split] or self._picture_folders
        key = [self._extractor, settings.width, settings.height, stamp([self._scenes[split], *folders])]
        return "clevr-regions.h5", key, partial(self._extract, split)

    def preview_regions(self, splits: list[str]) -> RegionPreview | None:
        if self.options.regions or all(is_cached(*self._region_file(each)) for each in self._region_splits(splits)):
            source = self.regions(splits)
            return RegionPreview.of(source) if source else None
        files = [self._scenes[split] for split in self._region_splits(splits)]
        images, objects = (sum(estimated_count(path, key) for path in files) for key in ("relationships", "shape"))
        channels = self._backbone.pretrained.config["hidden_sizes"][RESNET_STAGES - 1]
        size = 2 * channels  # a box's, and the whole picture's
        # Four bytes a number, once in the region file and once in the cache of each picture's regions.
        return RegionPreview(self._extractor, size, objects / max(images, 1), images, 2 * 4 * objects * size)

    def _region_splits(self, splits: list[str]) -> list[str]:
        """Those whose scenes give these splits' boxes. Empty if scenes or pictures are missing."""
        described = list(map(self._scene_splits, splits))
        return sorted(set().union(*described)) if self._picture_folders and all(described) else []

    @cached_property
    def _backbone(self) -> Backbone:
        return Backbone(self.options.settings.backbone, Hardware(self.options.device))

    @property
    def _extractor(self) -> str:
        return f"{self._backbone.extractor}, {BOXES}"

    def _extract(self, split: str, path: Path) -> None:
        backbone = self._backbone
        extractor = self._extractor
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


def _mentions(key: str, path: Path) -> bool:
    """Whether the file's start has this key, and records about CLEVR's images."""
    start = first_bytes(path)
    return all(f'"{each}"'.encode() in start for each in (key, "image_filename"))
