"""The made-up images, words and scenes that plugins are tried on."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from nmn_core.base.registry import registry
from nmn_core.base.seeds import seed_for
from nmn_core.data.regions import Regions, RegionSource
from nmn_core.features.encoder import Embedding, Encoder
from nmn_core.features.extraction import Extraction
from nmn_schemas import Example, GraphObject, ModuleSpec, Scene, SceneGraph, Step, tokens

# No two sizes are equal, so that a mixed-up axis shows.
REGIONS, MORE_REGIONS, FEATURE_SIZE, TEXT_SIZE = 5, 9, 14, 16
ORDER = [3, 0, 4, 2, 1]
SIDE = 100
# Three plain images, one with more regions, and the three again with their regions in ORDER.
IMAGES = ("a", "b", "c", "wide", "a shuffled", "b shuffled", "c shuffled")
PLAIN, WIDE, SHUFFLED = 3, 3, 4
QUESTIONS = (
    "what color is the small cube?",
    "is a red ball above it?",
    "how many blue cones are there?",
    "is the large green ball to the left of the small cube or to the right of the cone?",
)
NAMES = ("cube", "ball", "cone")
ATTRIBUTES = {"color": ("red", "green", "blue"), "size": ("small", "large")}
RELATIONS = ("to the left of", "above", "holding")
WORDS = {
    "name": NAMES,
    "attribute": tuple(word for words in ATTRIBUTES.values() for word in words),
    "attribute type": tuple(ATTRIBUTES),
    "relation": RELATIONS,
    "word": ("first", "second", "third"),
}
ANSWERS = ["no", "yes", "0", "1", "2", "left", "right", *NAMES, *WORDS["attribute"], *ATTRIBUTES]


def question(row: int) -> str:
    return QUESTIONS[row % SHUFFLED]


def arguments(spec: ModuleSpec, draw: random.Random) -> tuple[str, ...]:
    """A word for each slot, and different ones where the slots allow it."""
    words: list[str] = []
    for slot in spec.slots:
        known = slot.values or slot.closed or (("1", "2") if slot.number else WORDS[slot.domain])
        words.append(draw.choice([word for word in known if word not in words] or known))
    return tuple(words)


def first_step(draw: random.Random) -> Step:
    spec = next(spec for spec in registry().all(ModuleSpec).values() if not spec.inputs)
    return Step(spec.name, arguments(spec, draw))


def queries() -> Iterator[Example]:
    """Each attribute as the answer to its type, for models that learn their concepts from the training questions."""
    final = registry().final_types()
    for spec in registry().all(ModuleSpec).values():
        if (
            spec.output in final
            and len(spec.inputs) == 1
            and [each.domain for each in spec.slots] == ["attribute type"]
        ):
            for kind, words in ATTRIBUTES.items():
                program = (first_step(random.Random(0)), Step(spec.name, (kind,), (0,)))
                yield from (Example(word, IMAGES[0], f"what {kind} is it?", program, word) for word in words)
            return


def _generator(image: str) -> np.random.Generator:
    return np.random.default_rng(seed_for("sample", image.removesuffix(" shuffled")))


def _boxes(generator: np.random.Generator, count: int) -> np.ndarray:
    corners = generator.uniform(0, SIDE / 2, (count, 2))
    return np.concatenate([corners, corners + generator.uniform(5, SIDE / 2, (count, 2))], axis=1, dtype=np.float32)


class SampleRegions(RegionSource):
    extractor = "samples"

    def __init__(self, size: int = FEATURE_SIZE, extraction: Extraction | None = None) -> None:
        """With an `extraction`, the features are its own for the sample pictures, and otherwise random."""
        self.files = [Path(__file__)]
        self.size, self.extraction = size, extraction
        self.counts = dict.fromkeys(IMAGES, REGIONS) | {"wide": MORE_REGIONS}

    def load(self, images: list[str], features: bool) -> list[Regions]:
        return [self._regions(image) for image in images]

    def _regions(self, image: str) -> Regions:
        generator, count = _generator(image), self.counts[image]
        order = ORDER if image.endswith("shuffled") else list(range(count))
        boxes, features = _boxes(generator, count), generator.standard_normal((count, self.size), np.float32)
        if self.extraction:
            features = self.extraction.regions(image, picture(image), boxes).features
        return Regions(SIDE, SIDE, boxes[order], features[order])


def picture(image: str) -> Image.Image:
    patches = _generator(image).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(patches).resize((SIDE, SIDE), Image.Resampling.NEAREST)


class SampleEncoder(Encoder):
    """A random vector for each word."""

    def embed(self, texts: list[str], images: list[Regions] | None) -> Embedding:
        found = [tokens(text) for text in texts]
        vectors = [_generator(token[0]).standard_normal(TEXT_SIZE, np.float32) for text in found for token in text]
        return Embedding(torch.from_numpy(np.stack(vectors)), [[token.span() for token in text] for text in found])


def scene(count: int, draw: random.Random) -> Scene:
    ids = [str(index) for index in range(count)]
    objects = [
        GraphObject(
            id=own,
            name=draw.choice(NAMES),
            box=box,
            attributes={kind: draw.choice(words) for kind, words in ATTRIBUTES.items()},
            relations={name: [other for other in ids if other != own and draw.random() < 0.3] for name in RELATIONS},
        )
        for own, box in zip(ids, _boxes(_generator(str(draw.random())), count).tolist(), strict=True)
    ]
    return Scene(SceneGraph(image="scene", width=SIDE, height=SIDE, objects=objects))
