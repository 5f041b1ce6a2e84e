from pathlib import Path

import numpy as np

from nmn_core import cached, write_regions
from nmn_core.console import say, track
from nmn_core.datasets.dataset import DatasetOptions
from nmn_core.datasets.export import PICTURES_NAME, REGIONS_NAME, write_split
from nmn_core.datasets.synthesizer import Lexicon, Synthesizer
from nmn_core.registry import code_stamp
from nmn_core.seeds import seed_for
from nmn_plugins.datasets.demo.detector import EXTRACTOR, detect
from nmn_plugins.datasets.demo.world import draw_scene, render
from nmn_plugins.datasets.jsonl.reader import Jsonl
from nmn_schemas import Scene


class Demo(Jsonl):
    """Generates a `jsonl` dataset in the cache, and reads that."""

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        modules = [
            (spec.signature, spec.phrase, spec.single, code_stamp(spec.symbolic)) for spec in options.modules.values()
        ]
        self.root = cached("demo", [options.settings, modules, code_stamp(Demo)], self._generate)

    def _generate(self, folder: Path) -> None:
        settings = self.options.settings
        say(f"Generating the demo: {settings.images + settings.test_images:,} pictures and their questions")
        (folder / PICTURES_NAME).mkdir(parents=True)
        regions = []
        for split, count in {"train": settings.images, "test": settings.test_images}.items():
            graphs = []
            for number in track(range(count), f"Rendering {split}", count):
                image = f"{split}-{number}" + f"-seed{settings.seed}" * bool(settings.seed)
                random = np.random.default_rng(seed_for("demo", image))
                graphs.append(draw_scene(image, random, split if settings.cogent else None))
                picture = render(graphs[-1])
                picture.save(folder / PICTURES_NAME / f"{image}.png", compress_level=1)
                regions.append(
                    (
                        image,
                        detect(picture, np.array([each.box for each in graphs[-1].objects]), settings.noise, random),
                    )
                )
            scenes = list(map(Scene, graphs))
            synthesizer = Synthesizer(self.options.modules, Lexicon(scenes), (settings.seed, split))
            examples = (
                each
                for scene in track(scenes, f"Asking about {split}", count)
                for each in synthesizer.questions(scene, settings.questions)
            )
            write_split(folder, split, examples, graphs)
        write_regions(folder / REGIONS_NAME, EXTRACTOR, regions)
