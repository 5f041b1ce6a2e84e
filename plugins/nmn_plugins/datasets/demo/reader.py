from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core import DatasetOptions, cached, code_stamp, write_regions
from nmn_core.kit import JsonlLayout, Synthesizer, say, text_hash, track
from nmn_plugins.datasets.demo import DemoSettings
from nmn_plugins.datasets.demo.detector import EXTRACTOR, detect
from nmn_plugins.datasets.demo.world import draw_scene, render
from nmn_plugins.datasets.jsonl.reader import Jsonl
from nmn_schemas import Example, ModuleSpec, Scene, SceneGraph

USUAL = DemoSettings()
TURNS = 4


class Demo(Jsonl):
    """Generates a `jsonl` dataset in the cache, and reads that. No setting gives one id to two different questions."""

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        modules = [
            (spec.signature, spec.phrase, spec.single, spec.symmetric, _wording(spec), code_stamp(spec.symbolic))
            for spec in options.modules.values()
        ]
        self.root = cached(
            "demo", [options.settings, modules, code_stamp(Synthesizer), code_stamp(JsonlLayout)], self._generate
        )

    def _generate(self, folder: Path) -> None:
        settings, layout = self.options.settings, JsonlLayout(folder)
        say(f"Generating the demo: {settings.images + settings.test_images:,} pictures and their questions")
        layout.pictures.mkdir(parents=True)
        regions = []
        for split, count in {"train": settings.images, "test": settings.test_images}.items():
            graphs = []
            for number in track(range(count), f"Rendering {split}", count):
                graph, generator = self._drawn(split, number)
                picture = render(graph)
                picture.save(layout.pictures / f"{graph.image}.png", compress_level=1)
                boxes = np.array([each.box for each in graph.objects])
                regions.append((graph.image, detect(picture, boxes, settings.noise, generator)))
                graphs.append(graph)
            layout.write(split, self._questions(split, list(map(Scene, graphs))), graphs)
        write_regions(layout.regions, EXTRACTOR, regions)

    def _drawn(self, split: str, number: int) -> tuple[SceneGraph, np.random.Generator]:
        settings = self.options.settings
        image = f"{split}-{number}-seed{settings.seed}" if settings.seed else f"{split}-{number}"
        generator = np.random.default_rng(text_hash(f"demo/{image}"))
        return draw_scene(image, generator, split if settings.cogent else None), generator

    def _questions(self, split: str, scenes: list[Scene]) -> Iterator[Example]:
        """An added module's questions follow the demo's own, which they leave as they are."""
        settings, modules, added = self.options.settings, self.options.modules, self.options.added_modules
        tags = [
            "cogent-" if settings.cogent else "",
            f"{settings.questions}each-" if settings.questions != USUAL.questions else "",
        ]
        # The test's words come from the usual scenes, so that its size changes none of its questions.
        worded = (
            scenes
            if split == "train"
            else [Scene(self._drawn(split, number)[0]) for number in range(USUAL.test_images)]
        )
        own = Synthesizer(
            {name: spec for name, spec in modules.items() if name not in added}, worded, (settings.seed, split)
        )
        for scene in track(scenes, f"Asking about {split}", len(scenes)):
            yield from own.questions(scene, settings.questions, "".join(tags))
        asked = [name for name in added if modules[name].symbolic and settings.module_questions]
        for place, name in enumerate(asked):
            synthesizer = Synthesizer(modules, worded, (settings.seed, split, name), using=name)
            prefix = f"{''.join(tags)}{name}-"
            # The toolkit's own further modules, which give way, are so many that they share the pictures out.
            if modules[name].gives_way and name not in synthesizer.subjects:
                continue
            chosen = scenes[place % TURNS :: TURNS] if modules[name].gives_way else scenes
            for scene in track(chosen, f"Asking with {name}", len(chosen)):
                yield from synthesizer.named_by_content(scene, settings.module_questions, prefix)


def _wording(spec: ModuleSpec) -> list[Any]:
    return [slot.model_dump(exclude={"answer"}) for slot in spec.slots]
