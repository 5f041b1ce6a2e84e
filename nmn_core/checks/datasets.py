"""The checks of a dataset's reader, on the first questions of each split. `nmn data check` reads all of them."""

import pickle
from collections import Counter
from itertools import islice

import numpy as np
from PIL import Image

from nmn_core.checks.suite import Skipped, Suite, check, expect
from nmn_core.data.data import Data
from nmn_core.data.finding import find_dataset
from nmn_core.teaching.teacher import Teacher
from nmn_schemas import DatasetSpec, Example, Scene, SceneGraph, normal_answer

QUESTIONS, IMAGES = 2000, 20


class DatasetSuite(Suite):
    spec: DatasetSpec

    def _open(self) -> Data:
        config = self.config
        if not self.spec.files:
            return Data(config.model_copy(update={"data": self.spec.name, "dataset": None, "regions": None}))
        if "data" not in config.model_fields_set or find_dataset(config) is not self.spec:
            raise Skipped(f"Give --data a folder with its files, such as {self.spec.files[0]}.")
        return Data(config)

    def _images(self, split: str) -> list[str]:
        return list(dict.fromkeys(each.image for each in self.examples[split]))

    @check(
        "examples",
        "`examples` yields an `Example` per question. Ids, questions and answers are strings, and a program is "
        "well typed and ends in an answer.",
    )
    def yields_examples(self) -> None:
        self.data = self._open()
        expect(self.data.splits, "`splits` names no split")
        for split in self.data.splits:
            for each in islice(self.data.dataset.examples(split), QUESTIONS):
                expect(isinstance(each, Example), f"split {split} yields a {type(each).__name__}")
                texts = (each.id, each.image, each.question, "" if each.answer is None else each.answer)
                expect(all(isinstance(text, str) for text in texts), f"split {split} yields {texts}")
        self.examples = {split: list(islice(self.data.examples(split), QUESTIONS)) for split in self.data.splits}

    @check("ids", "Give each question of a split its own id.")
    def has_unique_ids(self) -> None:
        for split, examples in self.examples.items():
            for identifier, count in Counter(each.id for each in examples).items():
                expect(count == 1, f"split {split} has the id {identifier!r} {count} times")

    @check("answers", "Answer every training question, in the spelling that `nmn_schemas.normal_answer` gives.")
    def has_normal_answers(self) -> None:
        dataset = self.data.dataset
        for split in self.examples:
            # Questions about no image can still teach a parser.
            has_images = any(map(dataset.picture, self._images(split)[:1])) or dataset.preview_regions([split])
            needs_answers = has_images and split in self.data.train_splits
            for each in islice(dataset.examples(split), QUESTIONS):
                if each.answer is None:
                    expect(not needs_answers, f"the training question {each.id!r} has no answer")
                else:
                    expect(each.answer == normal_answer(each.answer), f"{each.id!r} is answered {each.answer!r}")

    @check("modules", "Name each module that the programs use, or its plugin, in `DatasetSpec.modules`.")
    def declares_its_modules(self) -> None:
        used = {step.module for examples in self.examples.values() for each in examples for step in each.program or ()}
        expect(used <= self.data.modules.keys(), f"the programs use {', '.join(sorted(used - set(self.data.modules)))}")

    @check("repeatable", "Seed any randomness and sort any listing, since caches and resumed runs rely on the order.")
    def reads_the_same_twice(self) -> None:
        again = self._open()
        for split, examples in self.examples.items():
            expect(
                list(islice(again.examples(split), QUESTIONS)) == examples, f"split {split} differs on a second read"
            )

    @check("scenes", "`scenes` yields a `SceneGraph` per image, under the id that the image has in the questions.")
    def yields_scenes(self) -> None:
        teacher = Teacher(self.data.installed)
        for split, examples in self.examples.items():
            graphs = self.data.dataset.scenes(split)
            scenes = {}
            for graph in islice(graphs, QUESTIONS):
                expect(isinstance(graph, SceneGraph), f"split {split} yields a {type(graph).__name__}")
                scenes[graph.image] = graph
            taught = [each for each in examples if each.image in scenes]
            if scenes and examples and len(scenes) < QUESTIONS:
                expect(taught, f"no scene of split {split}, such as {next(iter(scenes))!r}, has a question")
            for each in taught[:IMAGES]:
                teacher.teach(each, Scene(scenes[each.image]))

    @check(
        "regions",
        "`regions` returns a `RegionSource` with every image of the splits, features of one size and no open file. "
        "`write_regions` and `RegionFiles` do that.",
    )
    def has_regions_for_its_images(self) -> None:
        sizes = set()
        for split in self.examples:
            if (source := self.data.dataset.regions([split])) is None or not (images := self._images(split)):
                continue
            source.require(images)
            some = images[:IMAGES][::-1]
            for image, together in zip(some, source.read(some), strict=True):
                alone = source.read([image])[0]
                same = np.array_equal(alone.features, together.features) and np.array_equal(alone.boxes, together.boxes)
                expect(same, f"the image {image!r} has other regions when it is read alone")
                expect(len(alone.boxes) == source.counts[image], f"`counts` is wrong for the image {image!r}")
                sizes.add(alone.features.shape[1])
            pickle.dumps(source)  # as a loader worker gets it
        expect(len(sizes) < 2, f"the features have the sizes {sorted(sizes)}")

    @check("pictures", "`picture` returns an RGB `PIL.Image`, as `find_picture` does, or None.")
    def has_rgb_pictures(self) -> None:
        for image in (image for split in self.examples for image in self._images(split)[:IMAGES]):
            picture = self.data.dataset.picture(image)
            fits = picture is None or isinstance(picture, Image.Image) and picture.mode == "RGB"
            expect(fits, f"the picture of {image!r} is {getattr(picture, 'mode', type(picture).__name__)}")
