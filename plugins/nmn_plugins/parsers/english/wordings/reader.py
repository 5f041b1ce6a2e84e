"""The `wordings` dataset: template questions, the demo's questions, and GQA's val questions."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import count, islice
from pathlib import Path

import numpy as np

from nmn_core import Dataset, load_data, registry
from nmn_core.kit import Synthesizer
from nmn_plugins.datasets.demo.world import draw_scene
from nmn_plugins.parsers.english import IMPLIED_NAMES
from nmn_plugins.parsers.english.wordings.templates import RULE_FILES, SECOND_STAGE, WORD_FILE, Templates, word_lists
from nmn_plugins.parsers.generator.candidates import stem
from nmn_schemas import Example, NmnError, Program, Scene, format_program, question_tokens

SPLITS = ("train", "test")
TEST_SHARE = 0.01  # of the training split's size
IMAGES = 500  # The questions are dealt out over imaginary images, since it is images that training holds out.
GQA_REPEATS = 3
DEMO_QUESTIONS_PER_SCENE = 20
# A hash of each GQA question that the shipped parser learned from, with its program, in the order of training.
SHIPPED_GQA = Path(__file__).parent / "shipped_gqa.txt"
ADJECTIVES = ("hue", "material", "size", "quality")


class Wordings(Dataset):
    def splits(self) -> list[str]:
        return list(SPLITS)

    def files(self, split: str) -> list[Path]:
        gqa = [path for folder in self.options.settings.gqa for path in _gqa(folder).files("val")]
        return [*RULE_FILES, SECOND_STAGE, WORD_FILE, SHIPPED_GQA, *gqa]

    def examples(self, split: str) -> Iterator[Example]:
        for number, (question, program) in enumerate(self._questions(split)):
            yield Example(f"{split}-{number}", f"{split}-{number % IMAGES}", question, program)

    def _questions(self, split: str) -> Iterator[tuple[str, Program]]:
        settings = self.options.settings
        share = 1 if split == "train" else TEST_SHARE
        seed = len(SPLITS) * settings.seed + SPLITS.index(split)
        templates = Templates(seed, settings.second_stage)
        for _ in range(max(1, round(share * settings.questions))):
            yield templates.question()
        yield from islice(self._demo_questions(seed), round(share * settings.demo_questions))
        if split == "train":
            yield from self._gqa_questions() * GQA_REPEATS

    def _demo_questions(self, seed: int) -> Iterator[tuple[str, Program]]:
        random = np.random.default_rng(seed)
        scenes = (Scene(draw_scene(str(number), random, None)) for number in count())
        templated = registry().modules(["reasoning"])  # The templates word these as people do.
        modules = {name: spec for name, spec in self.options.modules.items() if name not in templated}
        synthesizer = Synthesizer(modules, list(islice(scenes, 100)), seed)
        for scene in scenes:
            for example in synthesizer.questions(scene, DEMO_QUESTIONS_PER_SCENE):
                yield example.question, example.program or ()

    def _gqa_questions(self) -> list[tuple[str, Program]]:
        settings = self.options.settings
        lists = word_lists()
        adjectives = {word.meant for name in ADJECTIVES for word in lists[name] if word.said == word.meant}
        faithful = [
            (example.question, example.program)
            for folder in settings.gqa
            for example in _gqa(folder).examples("val")
            if example.program and _is_faithful(example.question, example.program, adjectives)
        ]
        return _as_shipped(faithful) if settings.gqa_as_shipped else list(dict(faithful).items())


def gqa_hash(question: str, program: Program) -> str:
    return sha256(f"{question} {format_program(program)}".encode()).hexdigest()[:12]


def _as_shipped(questions: list[tuple[str, Program]]) -> list[tuple[str, Program]]:
    by_hash = {gqa_hash(*each): each for each in questions}
    wanted = SHIPPED_GQA.read_text(encoding="utf-8").split()
    if missing := set(wanted) - set(by_hash):
        raise NmnError(
            f"The GQA folders lack {len(missing):,} of the {len(wanted):,} val questions that the shipped parser "
            "learned from. Add a folder that has them, or use those that are there: give the rebuild --all-gqa, "
            "or set wordings.gqa_as_shipped=false."
        )
    return [by_hash[each] for each in wanted]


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
