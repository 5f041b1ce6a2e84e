"""The `wordings` dataset: template questions, the demo's questions, and GQA's val questions."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

from nmn_core import Dataset, load_data
from nmn_core.kit import Synthesizer
from nmn_plugins.datasets.demo.world import draw_scene
from nmn_plugins.parsers.english import IMPLIED_NAMES
from nmn_plugins.parsers.english.wordings.templates import RULE_FILES, WORD_FILE, Templates, word_lists
from nmn_plugins.parsers.generator.candidates import stem
from nmn_schemas import Example, Program, Scene, question_tokens

SPLITS = ("train", "test")
TEST_SHARE = 0.01  # of the training split's size
IMAGES = 500  # The questions are dealt out over imaginary images, since it is images that training holds out.
GQA_REPEATS = 3
DEMO_QUESTIONS_PER_SCENE = 20
ADJECTIVES = ("hue", "material", "size", "quality")


class Wordings(Dataset):
    def splits(self) -> list[str]:
        return list(SPLITS)

    def files(self, split: str) -> list[Path]:
        gqa = [path for folder in self.options.settings.gqa for path in _gqa(folder).files("val")]
        return [*RULE_FILES, WORD_FILE, *gqa]

    def examples(self, split: str) -> Iterator[Example]:
        for number, (question, program) in enumerate(self._questions(split)):
            yield Example(f"{split}-{number}", f"{split}-{number % IMAGES}", question, program)

    def _questions(self, split: str) -> Iterator[tuple[str, Program]]:
        settings = self.options.settings
        share = 1 if split == "train" else TEST_SHARE
        seed = len(SPLITS) * settings.seed + SPLITS.index(split)
        templates = Templates(seed)
        for _ in range(max(1, round(share * settings.questions))):
            yield templates.question()
        yield from islice(self._demo_questions(seed), round(share * settings.demo_questions))
        if split == "train":
            yield from list(self._gqa_questions().items()) * GQA_REPEATS

    def _demo_questions(self, seed: int) -> Iterator[tuple[str, Program]]:
        random = np.random.default_rng(seed)
        scenes = (Scene(draw_scene(str(number), random, None)) for number in count())
        synthesizer = Synthesizer(self.options.modules, list(islice(scenes, 100)), seed)
        for scene in scenes:
            for example in synthesizer.questions(scene, DEMO_QUESTIONS_PER_SCENE):
                yield example.question, example.program or ()

    def _gqa_questions(self) -> dict[str, Program]:
        lists = word_lists()
        adjectives = {word.meant for name in ADJECTIVES for word in lists[name] if word.said == word.meant}
        return {
            example.question: example.program
            for folder in self.options.settings.gqa
            for example in _gqa(folder).examples("val")
            if example.program and _is_faithful(example.question, example.program, adjectives)
        }


def _gqa(folder: str) -> Dataset:
    return load_data(folder, dataset="gqa").dataset


def _is_faithful(question: str, program: Program, adjectives: set[str]) -> bool:
    """Some of GQA's programs drop an adjective, or name an object as only the scene graph does."""
    said = question_tokens(question)
    meant = {word for step in program for argument in step.arguments for word in argument.split()}
    names = [step.arguments[0] for step in program if step.module == "Select"]
    stems = "".join(map(stem, said))
    return (
        len(said) > 1
        and adjectives.intersection(said) <= meant
        and all(name in IMPLIED_NAMES or stem(name) in stems for name in names)
    )
