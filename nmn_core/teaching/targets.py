"""The teacher's values for a table of questions, as rows of numbers."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from nmn_core.base.arrays import Arrays, spans, starts, write_arrays
from nmn_core.base.cache import Entry
from nmn_core.base.cache_keys import core_entry
from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.console import track
from nmn_core.data.questions import Questions, Steps
from nmn_core.data.regions import Regions, RegionSource
from nmn_core.data.scene_store import SceneStore
from nmn_core.network.matching import Alignment, Matcher
from nmn_core.network.values import ValueType
from nmn_core.teaching.teacher import Teacher
from nmn_core.teaching.weak_teacher import detected_graph
from nmn_schemas import Example, ModuleSpec, Ontology, Scene

IMAGES_AT_ONCE = 256
CHUNKS_PER_WORKER = 4  # Fewer do not repay its start.


class Gap(IntEnum):
    """What a step's target lacks."""

    NONE = 0
    UNKNOWN = 1  # The teacher has no value.
    SOME_UNDETECTED = 2  # The detector missed some of its true objects.
    UNDETECTED = 3  # It missed them all.


@dataclass
class Supervision:
    """Everything that targets depend on."""

    modules: Mapping[str, ModuleSpec]
    types: Mapping[str, ValueType]
    scenes: SceneStore
    ontology: Ontology | None
    regions: RegionSource | None
    matcher: Matcher | None  # None for scoring
    weak_ontology: Ontology | None = None  # switches the weak teacher on

    def entry(self, questions: Questions) -> Entry:
        key = [
            questions.digest,
            [(spec.signature, code_stamp(spec.symbolic)) for spec in self.modules.values()],
            [code_stamp(type(handler)) for handler in self.types.values()],
            [self.scenes.key, self.ontology, self.weak_ontology, self.regions and self.regions.key],
            self.matcher and [type(self.matcher).__name__, code_stamp(type(self.matcher)), self.matcher.settings],
        ]
        return core_entry("targets.h5", key)

    def targets(
        self, image: str, regions: Regions | None, examples: list[Example], teacher: Teacher
    ) -> Iterator[tuple[np.ndarray | None, Gap]]:
        """For each step of these questions about one image, its target and what that lacks."""
        graph = self.scenes.get(image)
        weak = graph is None and self.weak_ontology is not None
        if weak and regions:
            graph = detected_graph(image, regions)
        scene = Scene(graph, self.weak_ontology if weak else self.ontology) if graph else None
        alignment = Alignment(scene, regions.corners, self.matcher) if scene and regions else None
        for example in examples:
            taught = teacher.teach(example, scene, weak)
            for step, truth, possible in zip(example.program or (), taught.truths, taught.possible, strict=True):
                handler = self.types[self.modules[step.module].output]
                if truth is None:
                    yield None, Gap.UNKNOWN
                else:
                    yield handler.target(truth, possible, alignment), _gap(truth, alignment)


def _gap(truth: Any, alignment: Alignment | None) -> Gap:
    if alignment is None or not isinstance(truth, frozenset):
        return Gap.NONE
    found = [alignment.found[each.index] for each in truth if each is not alignment.scene.whole]
    return Gap.NONE if all(found) else Gap.SOME_UNDETECTED if any(found) else Gap.UNDETECTED


class Targets:
    def __init__(self, questions: Questions, supervision: Supervision) -> None:
        if questions.arrays.path is None:
            parts = list(_teach(questions, supervision))
            self.arrays = Arrays({name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, {})
        else:
            self.arrays = Arrays.open(
                supervision.entry(questions).get(lambda path: write_arrays(path, _teach(questions, supervision), {}))
            )
        # Targets are stored by image. These find a question's first step and first number.
        self._first_step = np.empty(len(questions), np.int64)
        self._first_step[questions.by_image] = starts(questions.step_counts[questions.by_image])[:-1]
        self._first_value = starts(self.arrays["sizes"])[self._first_step]

    def known(self, rows: np.ndarray, step: int) -> np.ndarray:
        """Whether this step of each question has a target."""
        return self.arrays["sizes"][self._first_step[rows] + step] > 0

    def taught_modules(self, questions: Questions) -> set[str]:
        """Those that have a target for some step."""
        modules = questions.steps(questions.by_image).modules[self.arrays["sizes"] > 0]
        return {questions.modules[index] for index in np.unique(modules)}

    def gaps(self, row: int, steps: int) -> list[Gap]:
        return list(map(Gap, self.arrays["gaps"][self._first_step[row] :][:steps].tolist()))

    def read(self, rows: np.ndarray, steps: Steps, width: int) -> np.ndarray:
        """(steps, at least `width`), with NaN wherever nothing is known."""
        sizes = self.arrays["sizes"][spans(self._first_step[rows], steps.counts)].astype(np.int64)
        totals = np.diff(starts(sizes)[starts(steps.counts)])
        matrix = np.full((len(sizes), max(width, sizes.max(initial=1))), np.nan, np.float32)
        matrix[np.arange(matrix.shape[1]) < sizes[:, None]] = self.arrays["values"][
            spans(self._first_value[rows], totals)
        ]
        return matrix


def _teach(questions: Questions, supervision: Supervision) -> Iterator[dict[str, np.ndarray]]:
    """The teacher is plain Python, so large data is shared between processes where they can be forked."""
    groups = list(questions.image_groups())
    chunks: Any = [groups[first : first + IMAGES_AT_ONCE] for first in range(0, len(groups), IMAGES_AT_ONCE)]
    teach = partial(_teach_images, questions, supervision, Teacher(supervision.modules))
    workers = min(torch.get_num_threads(), len(chunks) // CHUNKS_PER_WORKER) if sys.platform == "linux" else 0
    if workers < 2:
        return track(map(teach, chunks), "Teaching", len(chunks))
    loader = DataLoader(chunks, None, collate_fn=teach, num_workers=workers, multiprocessing_context="fork")
    return track(loader, "Teaching", len(chunks))


def _teach_images(
    questions: Questions, supervision: Supervision, teacher: Teacher, groups: list[tuple[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    images = [image for image, _ in groups]
    regions = supervision.regions.read(images, features=False) if supervision.regions else [None] * len(groups)
    taught: list[tuple[np.ndarray | None, Gap]] = []
    for (image, rows), each in zip(groups, regions, strict=True):
        taught += supervision.targets(image, each, [questions[row] for row in rows], teacher)
    targets = [target for target, _ in taught]
    return {
        "gaps": np.array([gap for _, gap in taught], np.uint8),
        "sizes": np.array([0 if target is None else len(target) for target in targets], np.int16),
        "values": np.concatenate([np.empty(0), *(each for each in targets if each is not None)], dtype=np.float16),
    }
