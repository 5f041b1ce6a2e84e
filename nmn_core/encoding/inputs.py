"""Turns rows of a table of questions into a batch of what the model reads."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image

from nmn_core.datasets.questions import Questions, Steps
from nmn_core.datasets.regions import RegionSource
from nmn_core.encoding.feature_store import ImageStore, Scaling, TextStore, from_bits, padded, picture_store
from nmn_core.encoding.features import Features
from nmn_core.network.batch import Batch, RegionBatch, Repeats, TextBatch
from nmn_core.network.schedule import make_schedule
from nmn_schemas import ModuleSpec, NmnError
from nmn_schemas.run_record import Vocabulary
from nmn_schemas.words import normal_question, tokens

FIRST_TOKEN = 2


@dataclass
class Imagery:
    """Where the images of some questions come from."""

    regions: RegionSource | None
    picture: Callable[[str], Image.Image | None]
    picture_key: object = None  # changes with the pictures; without one they are not cached


@dataclass
class Senses:
    """How a run perceives: all that is frozen between the data and its model."""

    reads: Collection[str]
    modules: Mapping[str, ModuleSpec]
    vocabulary: Vocabulary
    features: Features | None
    scaling: Scaling | None
    picture_size: tuple[int, int]
    answers: dict[str, int] = field(init=False)
    words: dict[str, int] = field(init=False)
    tokens: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.answers = {word: index for index, word in enumerate(self.vocabulary.answers)}
        self.words = {word: index for index, word in enumerate(self.vocabulary.words)}
        self.tokens = {word: index for index, word in enumerate(self.vocabulary.tokens, FIRST_TOKEN)}


class Inputs:
    """It reads questions, programs and images. Answers, object ids and scene graphs never pass through here."""

    def __init__(self, questions: Questions, imagery: Imagery, senses: Senses, cached: bool) -> None:
        """Without `cached`, each batch is encoded when it is asked for."""
        self.questions, self.imagery, self.senses, self.cached = questions, imagery, senses, cached
        if "program" in senses.reads:
            self._prepare_programs()
        if imagery.regions:
            imagery.regions.require(questions.images)
        if senses.features:
            self._alone = senses.features.words(questions.words, keep=questions.arrays.path is not None).bfloat16()
        self._stores = _Stores(questions, imagery, senses, on_disk=True) if cached else None

    def _prepare_programs(self) -> None:
        questions, senses = self.questions, self.senses
        if (missing := np.flatnonzero(questions.step_counts == 0)).size:
            raise NmnError(
                f"{missing.size:,} question(s), such as {questions[missing[0]].id!r}, have no program, and this model "
                "needs one. Give a --parser."
            )
        if unknown := [name for name in questions.modules if name not in senses.modules]:
            raise NmnError(
                f"The programs use {', '.join(unknown)}, which this run does not have. "
                f"Add it by fine-tuning: nmn train --init RUN --modules {unknown[0]}"
            )
        self._specs = [senses.modules[name] for name in questions.modules]
        self._words = np.array([senses.words.get(word, -1) for word in questions.words], np.int64)
        self._answers = np.array([senses.answers.get(word, -1) for word in questions.words], np.int64)
        # Some options are answered with other words, as "to the left of" is with "left".
        self._reworded = [
            (module, place, np.array([senses.answers.get(slot.answer(word), -1) for word in questions.words]))
            for module, spec in enumerate(self._specs)
            for place, slot in enumerate(spec.slots)
            if slot.answer
        ]

    def batch(self, rows: np.ndarray) -> Batch:
        batch, steps = Batch(rows), self.questions.steps(rows)
        arguments = steps.arguments[steps.arguments >= 0].astype(np.int64)
        if "program" in self.senses.reads:
            batch.schedule = make_schedule(steps, self._specs)
            batch.words, batch.options = torch.from_numpy(self._words[arguments]), self._options(steps, arguments)
        if "tokens" in self.senses.reads:
            batch.tokens = self._tokens(rows)
        stores = self._stores
        if stores is None:
            few = Questions.of([self.questions[row] for row in rows])
            stores, rows = _Stores(few, self.imagery, self.senses, on_disk=False), np.arange(len(rows))
        batch.regions, batch.pixels = stores.regions(rows), stores.pixels(rows)
        if stores.text:
            batch.text = stores.texts(rows, self._alone[arguments])
        return batch

    def _options(self, steps: Steps, arguments: np.ndarray) -> torch.Tensor:
        present = steps.arguments >= 0
        options = np.full(steps.arguments.shape, -1)
        options[present] = self._answers[arguments]
        for module, place, answers in self._reworded:
            chosen = steps.modules == module
            options[chosen, place] = answers[steps.arguments[chosen, place]]
        return torch.from_numpy(options[present])

    def _tokens(self, rows: np.ndarray) -> torch.Tensor:
        texts = [question_tokens(self.questions[row].question) for row in rows]
        longest = max(map(len, texts))
        known = self.senses.tokens
        return torch.tensor([[known.get(word, 1) for word in text] + [0] * (longest - len(text)) for text in texts])


def question_tokens(question: str) -> list[str]:
    return [token[0] for token in tokens(normal_question(question))]


class _Stores:
    def __init__(self, questions: Questions, imagery: Imagery, senses: Senses, on_disk: bool) -> None:
        self.questions = questions
        source, features = imagery.regions, senses.features
        self.cross_modal = bool(features and features.spec.cross_modal)
        self.images = source and ImageStore(questions.images, source, senses.scaling, on_disk)
        self.text = features and TextStore(questions, features, source if self.cross_modal else None, on_disk)
        self.pictures = None
        if "pixels" in senses.reads:

            def read(image: str) -> np.ndarray:
                if (picture := imagery.picture(image)) is None:
                    raise NmnError(f"This model reads pictures, and the data has none for the image {image!r}.")
                return np.asarray(picture.resize(senses.picture_size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)

            key = imagery.picture_key if on_disk else None
            self.pictures = picture_store(questions.images, read, senses.picture_size, key)

    def regions(self, rows: np.ndarray) -> RegionBatch | None:
        if not self.images:
            return None
        images = self.questions.image[rows]
        counts, first = self.images.counts[images], self.images.starts[images]
        mask = np.arange(counts.max()) < counts[:, None]
        repeats = None
        if self.cross_modal and self.text:
            features = padded(self.text.arrays["features"], self.text.region_starts[rows], mask)
        else:
            features = padded(self.images.arrays["features"], first, mask)
            _, distinct, places = np.unique(images, return_index=True, return_inverse=True)
            if 2 * len(distinct) <= len(rows):
                repeats = Repeats(torch.from_numpy(distinct), torch.from_numpy(places))
        boxes = padded(self.images.arrays["boxes"], first, mask)
        return RegionBatch(from_bits(features), torch.from_numpy(boxes), torch.from_numpy(mask), repeats)

    def texts(self, rows: np.ndarray, alone: torch.Tensor) -> TextBatch:
        assert self.text
        arrays, places = self.text.arrays, self.text.argument_rows(rows)
        in_context, absent = from_bits(arrays["arguments"][places]), torch.from_numpy(arrays["found"][places] == 0)
        in_context[absent] = alone[absent]
        return TextBatch(from_bits(arrays["sentences"][self.text.place[rows]]), in_context, alone)

    def pixels(self, rows: np.ndarray) -> torch.Tensor | None:
        return torch.from_numpy(self.pictures["pixels"][self.questions.image[rows]]) if self.pictures else None
