"""Turns rows of a table of questions into a batch of what the model reads."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import Entry
from nmn_core.base.cache_keys import core_entry
from nmn_core.base.registry import registry
from nmn_core.data.pictures import required_picture
from nmn_core.data.questions import Questions, Steps
from nmn_core.data.regions import RegionSource
from nmn_core.features.block_cache import Block, fill_blocks
from nmn_core.features.encoder import Scaling
from nmn_core.features.feature_store import REVISION, ImageStore, TextStore, from_bits, padded, picture_store, to_bits
from nmn_core.features.features import Features
from nmn_core.network.batch import Batch, RegionBatch, Repeats, TextBatch
from nmn_core.network.schedule import make_schedule
from nmn_schemas import ModuleSpec, NmnError, Slot, Vocabulary, question_tokens

MAPS_PER_BLOCK = 32
MOSTLY_DISTINCT = 0.6  # images per question in a batch, above which sharing their features does not pay
USUAL_REGIONS = 128


@dataclass
class ImageSource:
    """Where the images of some questions come from."""

    regions: RegionSource | None
    picture: Callable[[str], Image.Image | None]
    picture_key: object = None  # changes with the pictures; without one they are not cached


@dataclass
class InputSpec:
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
        self.tokens = {word: index for index, word in enumerate(self.vocabulary.tokens, Vocabulary.first_token)}

    @property
    def cross_modal(self) -> bool:
        return bool(self.features and self.features.spec.cross_modal)

    def scaling_for(self, source: RegionSource) -> Scaling | None:
        """None where the encoder reads the features. A model with an extractor of its own gets them as they are."""
        if self.scaling or self.cross_modal:
            return self.scaling
        return Scaling(np.zeros(source.feature_size, np.float32), np.ones(source.feature_size, np.float32))


class Inputs:
    """It reads questions, programs and images. Answers, object ids and scene graphs never pass through here."""

    def __init__(self, questions: Questions, image_source: ImageSource, input_spec: InputSpec, cached: bool) -> None:
        """Without `cached`, each batch is encoded when it is asked for."""
        self.questions, self.image_source, self.input_spec, self.cached = questions, image_source, input_spec, cached
        if "program" in input_spec.reads:
            self._prepare_programs()
        if image_source.regions:
            image_source.regions.require(questions.images)
        if input_spec.features:
            self._alone = input_spec.features.words(questions.words, keep=questions.arrays.path is not None).bfloat16()
        self._stores = _Stores(questions, image_source, input_spec, on_disk=True) if cached else None

    def _prepare_programs(self) -> None:
        questions, input_spec = self.questions, self.input_spec
        if (missing := np.flatnonzero(questions.step_counts == 0)).size:
            raise NmnError(
                f"{missing.size:,} question(s), such as {questions[missing[0]].id!r}, have no program, and this model "
                "needs one. Give a --parser, or in Python add the programs from `load_parser(...).parse`."
            )
        if unknown := [name for name in questions.modules if name not in input_spec.modules]:
            raise NmnError(
                f"The programs use {', '.join(unknown)}, which this run does not have. "
                f"Add it by fine-tuning: nmn train --init RUN --modules {unknown[0]}"
            )
        self._specs = [input_spec.modules[name] for name in questions.modules]
        self._words = np.array([input_spec.words.get(word, -1) for word in questions.words], np.int64)
        self._answers = np.array([input_spec.answers.get(word, -1) for word in questions.words], np.int64)
        # Some options are answered with other words, as "to the left of" is with "left".
        self._reworded = [
            (module, place, np.array([input_spec.answers.get(slot.answer(word), -1) for word in questions.words]))
            for module, spec in enumerate(self._specs)
            for place, slot in enumerate(spec.slots)
            if slot.answer
        ]
        self._constant_slots = [
            (module, place, np.array([_constant(slot, word) for word in questions.words], np.float32))
            for module, spec in enumerate(self._specs)
            for place, slot in enumerate(spec.slots)
            if slot.number or slot.closed
        ]
        self._ends = np.array([spec.output in registry().final_types() for spec in self._specs])

    @property
    def image_features(self) -> np.ndarray | None:
        """All images' regions, where they are cached and do not depend on the question."""
        stores = self._stores
        return stores.images.arrays["features"] if stores and stores.images and not stores.cross_modal else None

    def batch(self, rows: np.ndarray, without_features: bool = False) -> Batch:
        """`without_features`, the regions hold their rows of `image_features`, with one past the end at padding."""
        batch, steps = Batch(rows), self.questions.steps(rows)
        arguments = steps.arguments[steps.arguments >= 0].astype(np.int64)
        if "program" in self.input_spec.reads:
            batch.schedule = make_schedule(steps, self._specs)
            batch.words, batch.options = torch.from_numpy(self._words[arguments]), self._options(steps, arguments)
            batch.constants = self._constants(steps)
        if "tokens" in self.input_spec.reads:
            batch.tokens = self._tokens(rows)
        stores = self._stores
        if stores is None:
            few = Questions.of([self.questions[row] for row in rows])
            stores, rows = _Stores(few, self.image_source, self.input_spec, on_disk=False), np.arange(len(rows))
        batch.regions, batch.pixels = stores.regions(rows, without_features), stores.pixels(rows)
        if stores.text:
            batch.text = stores.texts(rows, self._alone[arguments])
        return batch

    def size_classes(self, rows: np.ndarray) -> np.ndarray:
        """0 for a usual image, and one more for each doubling of its regions. A batch is padded to its largest."""
        return self._size_classes[self.questions.image[rows]]

    @cached_property
    def _size_classes(self) -> np.ndarray:
        source = self.image_source.regions
        counts = np.array([source.counts[image] if source else 1 for image in self.questions.images])
        return np.ceil(np.log2(counts / USUAL_REGIONS)).clip(min=0).astype(np.int64)

    def arguments(self, rows: np.ndarray) -> list[str]:
        """The words of these rows' programs, in the order of a batch's arguments."""
        places = self.questions.steps(rows).arguments
        return [self.questions.words[place] for place in places[places >= 0]]

    def with_maps(self, key: object, compute: Callable[[Tensor], Tensor]) -> Callable[[np.ndarray], Batch]:
        """Makes batches with cached feature maps in place of pixels. `key` changes when `compute(pixels)` would."""
        if not (self.cached and self.image_source.picture_key):
            return self.batch
        _, asking = np.unique(self.questions.image, return_index=True)

        def block(first: int, last: int) -> Block:
            pixels = self.batch(asking[first:last]).pixels
            assert pixels is not None
            return {"maps": (first, to_bits(compute(pixels).permute(0, 2, 3, 1)))}

        entry = Entry(
            "maps.h5",
            [REVISION, self.image_source.picture_key, self.questions.images, self.input_spec.picture_size, key],
        )
        shapes = {"maps": ((len(asking), *block(0, 1)["maps"][1].shape[1:]), np.int16)}
        return partial(self._batch_of_maps, fill_blocks("maps", entry, shapes, len(asking), MAPS_PER_BLOCK, block))

    def _batch_of_maps(self, stored: Arrays, rows: np.ndarray) -> Batch:
        batch = self.batch(rows)
        batch.pixels = from_bits(stored["maps"][self.questions.image[rows]]).permute(0, 3, 1, 2)
        return batch

    def _options(self, steps: Steps, arguments: np.ndarray) -> torch.Tensor:
        present = steps.arguments >= 0
        options = np.full(steps.arguments.shape, -1)
        options[present] = self._answers[arguments]
        for module, place, answers in self._reworded:
            chosen = steps.modules == module
            options[chosen, place] = answers[steps.arguments[chosen, place]]
        if reserved := self.input_spec.vocabulary.reserved:
            options = np.where(options < 0, reserved, options)
            for step, place, turn in self._earlier_options(steps):
                options[step, place] = reserved[turn] if turn < len(reserved) else -1
        return torch.from_numpy(options[present])

    def _earlier_options(self, steps: Steps) -> Iterator[tuple[int, int, int]]:
        """Options before a program's last step, each with how many that the run lacks come before it in its program."""
        asks = np.array([any(slot.option for slot in spec.slots) for spec in self._specs]) & ~self._ends
        questions = np.repeat(np.arange(len(steps.counts)), steps.counts)
        lacking: Counter[int] = Counter()
        for step in np.flatnonzero(asks[steps.modules]).tolist():
            for place, slot in enumerate(self._specs[steps.modules[step]].slots):
                if slot.option and self._answers[steps.arguments[step, place]] < 0:
                    yield step, place, lacking[questions[step]]
                    lacking[questions[step]] += 1

    def _constants(self, steps: Steps) -> torch.Tensor:
        constants = np.zeros(steps.arguments.shape, np.float32)
        for module, place, of_words in self._constant_slots:
            chosen = steps.modules == module
            constants[chosen, place] = of_words[steps.arguments[chosen, place]]
        return torch.from_numpy(constants[steps.arguments >= 0])

    def _tokens(self, rows: np.ndarray) -> torch.Tensor:
        texts = [question_tokens(self.questions[row].question) for row in rows]
        longest = max(map(len, texts))
        known = self.input_spec.tokens
        return torch.tensor([[known.get(word, 1) for word in text] + [0] * (longest - len(text)) for text in texts])


def _constant(slot: Slot, word: str) -> float:
    """Zero for a word that the slot does not take, which only other slots of the table can have."""
    if slot.objection(word):
        return 0
    return float(word) if slot.number else slot.closed.index(word)


def store_entries(questions: Questions, image_source: ImageSource, input_spec: InputSpec) -> list[Entry]:
    """Where the cache holds the inputs of these questions."""
    source, features = image_source.regions, input_spec.features
    entries = [_picture_entry(questions, image_source, input_spec)]
    if source:
        entries.append(ImageStore.entry(questions.images, source, input_spec.scaling_for(source)))
    if features:
        entries.append(TextStore.entry(questions, features, source if input_spec.cross_modal else None))
    return list(filter(None, entries))


def _picture_entry(questions: Questions, image_source: ImageSource, input_spec: InputSpec) -> Entry | None:
    key = [image_source.picture_key, questions.images, input_spec.picture_size]
    return core_entry("pictures.h5", key) if image_source.picture_key else None


class _Stores:
    def __init__(self, questions: Questions, image_source: ImageSource, input_spec: InputSpec, on_disk: bool) -> None:
        self.questions = questions
        source, features = image_source.regions, input_spec.features
        self.cross_modal = input_spec.cross_modal
        self.images = source and ImageStore(questions.images, source, input_spec.scaling_for(source), on_disk)
        self.text = features and TextStore(questions, features, source if self.cross_modal else None, on_disk)
        self.pictures = None
        if "pixels" in input_spec.reads:

            def read(image: str) -> np.ndarray:
                picture = required_picture(image_source.picture, image)
                return np.asarray(picture.resize(input_spec.picture_size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)

            entry = _picture_entry(questions, image_source, input_spec) if on_disk else None
            self.pictures = picture_store(questions.images, read, input_spec.picture_size, entry)

    def regions(self, rows: np.ndarray, without_features: bool) -> RegionBatch | None:
        if not self.images:
            return None
        images = self.questions.image[rows]
        counts, first = self.images.counts[images], self.images.starts[images]
        mask = np.arange(counts.max()) < counts[:, None]
        repeats = None
        if self.cross_modal and self.text:
            features = from_bits(padded(self.text.arrays["features"], self.text.region_starts[rows], mask))
        else:
            _, asking, inverse = np.unique(images, return_index=True, return_inverse=True)
            # In the batch's order, so that sums round alike however a table numbers its images.
            distinct, places = np.unique(asking[inverse], return_inverse=True)
            if len(distinct) <= MOSTLY_DISTINCT * len(rows):
                repeats = Repeats(torch.from_numpy(distinct), torch.from_numpy(places), places)
            read = distinct if repeats else slice(None)
            if without_features:
                cells = first[read, None] + np.arange(mask.shape[1])
                features = torch.from_numpy(np.where(mask[read], cells, self.images.starts[-1]))
            else:
                features = from_bits(padded(self.images.arrays["features"], first[read], mask[read]))
        boxes = padded(self.images.arrays["boxes"], first, mask)
        return RegionBatch(features, torch.from_numpy(boxes), torch.from_numpy(mask), repeats)

    def texts(self, rows: np.ndarray, alone: torch.Tensor) -> TextBatch:
        assert self.text
        arrays, places = self.text.arrays, self.text.argument_rows(rows)
        in_context, absent = from_bits(arrays["arguments"][places]), torch.from_numpy(arrays["found"][places] == 0)
        in_context[absent] = alone[absent]
        return TextBatch(from_bits(arrays["sentences"][self.text.place[rows]]), in_context, alone)

    def pixels(self, rows: np.ndarray) -> torch.Tensor | None:
        return torch.from_numpy(self.pictures["pixels"][self.questions.image[rows]]) if self.pictures else None
