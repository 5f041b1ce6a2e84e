"""The questions that a run trains on: the dataset's, less held-out images, plus synthesized ones."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, compress

import numpy as np

from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.console import say, track
from nmn_core.base.lineage import model_spec
from nmn_core.base.seeds import text_hash
from nmn_core.data.data import Data, derived_questions
from nmn_core.data.questions import Questions
from nmn_core.data.scene_store import SceneStore
from nmn_core.data.synthesizer import Synthesizer
from nmn_schemas import Example, NmnError, Ontology, Scene


def heldout_images(images: Iterable[str], share: float, limit: int) -> list[str]:
    """They follow from the ids alone, so every seed and every model holds out the same ones."""
    ranked = sorted(images, key=lambda image: text_hash(f"heldout/{image}"))
    return sorted(ranked[: min(limit, len(ranked) - 1, max(1, round(share * len(ranked))))])


def synthesize(
    data: Data,
    scenes: SceneStore,
    images: list[str],
    ontology: Ontology,
    per_image: int,
    seed: object,
    exported: bool = False,
) -> Iterator[Example]:
    synthesizer = Synthesizer(data.modules, (Scene(scenes[image], ontology) for image in images), seed)
    for image in track(images, "Synthesizing questions", len(images)):
        ask = synthesizer.named_by_content if exported else synthesizer.questions
        yield from ask(Scene(scenes[image], ontology), per_image, "synthetic-")


class TrainingSet:
    def __init__(self, data: Data, given: Questions | None = None) -> None:
        """`given` takes the place of the dataset's questions, as when a parser has written their programs."""
        config = data.config
        self.data, self.splits = data, data.train_splits
        self.given = given or data.questions(*self.splits)
        self.scenes = data.scenes(*self.splits)
        if len(self.given.images) < 2:
            raise NmnError(f"{data.location} has one training image. Training needs two or more, to hold one out.")
        self.heldout_images = heldout_images(self.given.images, config.heldout, config.heldout_limit)
        # The dataset's questions come first, so their rows are the same with and without synthesized ones.
        self.questions = self._with_synthesized() if config.synthesize and len(self.scenes) else self.given
        self.trained_images = ~np.isin(self.questions.images, self.heldout_images)
        trained = self.trained_images[self.questions.image]
        self.rows, self.heldout = np.flatnonzero(trained), np.flatnonzero(~trained)
        self.given_rows = self.rows[self.rows < len(self.given)]

    @property
    def trained(self) -> list[str]:
        """The ids of the images that are not held out."""
        return list(compress(self.questions.images, self.trained_images))

    def announce(self, rows: np.ndarray, heldout: np.ndarray) -> None:
        synthesized = int((rows >= len(self.given)).sum())
        say(
            f"Data: {self.data.location}, {' + '.join(self.splits)}: {len(rows):,} questions"
            f"{f' ({synthesized:,} synthesized)' if synthesized else ''}, and {len(heldout):,} on "
            f"{len(self.heldout_images):,} held-out images"
        )

    @cached_property
    def ontology(self) -> Ontology:
        return self.data.ontology(self.heldout_images)

    @cached_property
    def answered_ontology(self) -> Ontology:
        return self.data.ontology(self.heldout_images, from_answers=True)

    def _with_features(self, images: list[str]) -> list[str]:
        """GQA has scene graphs for images without features. They hold no question, so none is lost."""
        config, dataset = self.data.config, self.data.dataset
        if "regions" not in model_spec(config.model).reads:
            return images
        if self.data.extracts(self.splits):
            return [image for image in images if self.data.has_picture(image)]
        source = dataset.regions(self.splits)
        return [image for image in images if source is None or image in source.counts]

    def _with_synthesized(self) -> Questions:
        data = self.data
        per_image = data.config.synthesize
        heldout = set(self.heldout_images)
        images = self._with_features([image for image in self.scenes if image not in heldout])

        def examples() -> Iterator[Example]:
            return chain(
                self.given, synthesize(data, self.scenes, images, self.answered_ontology, per_image, "training")
            )

        bodies = [(spec.phrase, spec.single, code_stamp(spec.symbolic)) for spec in data.modules.values()]
        return derived_questions(
            [data.key(self.splits), self.given.digest, images, self.answered_ontology, per_image, bodies],
            examples,
            data.location,
        )
