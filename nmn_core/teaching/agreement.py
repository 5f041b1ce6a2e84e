"""Whether a split's questions, scene graphs and regions belong together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nmn_core.base.console import track
from nmn_core.base.registry import registry
from nmn_core.data.pictures import image_id
from nmn_core.data.questions import Questions
from nmn_core.data.regions import Regions, overlaps
from nmn_core.data.scene_store import SceneStore
from nmn_core.network.matching import IOU_FLOOR, IOU_MATCH, Alignment
from nmn_core.teaching.teacher import StepTruths, Teacher
from nmn_schemas import Example, ModuleSpec, Ontology, Scene, SceneObject

FEWEST_QUESTIONS = 20  # Shares of fewer say little.
# Real graphs are incomplete, so a teacher is right on most questions and contradicts a few. Another image's graph
# contradicts about half of what it can answer.
LEAST_ACCURACY, MOST_CONTRADICTED = 0.6, 0.3
LEAST_FOUND, LEAST_LEAD = 0.7, 1.25
CLEARLY_MORE = 0.25  # of the objects
SAMPLED_IMAGES = 300


@dataclass
class Agreement:
    """Tallies over the questions that have a scene graph."""

    taught: int = 0
    right: int = 0
    contradicted: int = 0
    with_ids: int = 0
    strays: list[tuple[str, str]] = field(default_factory=list)  # a question, and an object id that its scene lacks
    overlaps: list[float] = field(default_factory=list)  # per object asked about, its best box's
    chance_overlaps: list[float] = field(default_factory=list)  # the same, with the previous image's boxes
    misread: Counter[str] = field(default_factory=Counter)  # objects that match a region, by how their box is read
    asked_of: Counter[str] = field(default_factory=Counter)  # steps, by their slots' domains
    graphs_have: set[str] = field(default_factory=set)  # of the domains attribute and relation
    _previous: np.ndarray | None = None

    def add(self, teacher: Teacher, examples: Iterable[Example], scene: Scene, regions: Regions | None) -> None:
        asked: list[int] = []
        self.graphs_have |= {"attribute" for each in scene.objects if each.attributes}
        self.graphs_have |= {"relation" for each in scene.objects if each.relations}
        for example in examples:
            taught = teacher.teach(example, scene)
            if example.program and example.answer is not None:
                self.taught += 1
                self.right += taught.own_answer == example.answer
                self.contradicted += taught.own_answer not in (None, example.answer)
            steps = example.program or ()
            self.asked_of.update(slot.domain for step in steps for slot in teacher.modules[step.module].slots)
            ids = [each for listed in example.objects.values() for each in listed]
            self.with_ids += bool(ids)
            self.strays += [(example.id, each) for each in ids if each not in scene.by_id][:1]
            named = {scene.by_id[each] for each in ids if each in scene.by_id}
            asked += [each.index for each in named or _starting_objects(example, taught)]
        if regions:
            self.overlaps += Alignment(scene, regions.corners, None).best[asked].tolist()
            if self._previous is not None and not np.array_equal(self._previous, regions.corners):
                self.chance_overlaps += Alignment(scene, self._previous, None).best[asked].tolist()
            self._previous = regions.corners
            boxes = np.array([scene.objects[index].box for index in asked]).reshape(-1, 4)
            for mistake, read in _misreadings(boxes, scene, regions).items():
                self.misread[mistake] += int((overlaps(read, regions.corners).max(axis=1) > IOU_MATCH).sum())

    @property
    def teacher_accuracy(self) -> float | None:
        return self.right / self.taught if self.taught else None

    @property
    def coverage(self) -> dict[str, Any] | None:
        if not self.overlaps:
            return None
        best = np.array(self.overlaps)
        return {
            "objects": len(best),
            "matched": float(np.mean(best > IOU_MATCH)),
            "found": float(np.mean(best >= IOU_FLOOR)),
        }

    def problems(self, noisy: bool) -> Iterator[str]:
        answered = self.right + self.contradicted
        if (
            answered >= FEWEST_QUESTIONS
            and self.right < LEAST_ACCURACY * self.taught
            and self.contradicted > MOST_CONTRADICTED * answered
        ):
            yield (
                f"the scene graphs contradict the answers of {self.contradicted:,} of the {answered:,} "
                "questions that they "
                "can answer, so they seem to be of other images, or to use other words. Mend them, or remove them"
            )
        mostly_stray = self.with_ids >= FEWEST_QUESTIONS and 2 * len(self.strays) > self.with_ids
        if self.strays and (mostly_stray or not noisy):
            question, identifier = self.strays[0]
            yield (
                f"{len(self.strays):,} question(s) name objects that their scene graph lacks, "
                f"such as {identifier!r} in "
                f"{question!r}. Mend the ids, or leave them out"
            )
        for domain in ("attribute", "relation"):
            if self.asked_of[domain] >= FEWEST_QUESTIONS and domain not in self.graphs_have and self.contradicted:
                yield f"questions ask about {domain}s, and no scene graph has any. Objects list them as `{domain}s`"
        if (coverage := self.coverage) and len(self.chance_overlaps) >= FEWEST_QUESTIONS:
            mistake, matched = self.misread.most_common(1)[0]
            if matched / coverage["objects"] > coverage["matched"] + CLEARLY_MORE:
                yield f"the scene graphs' boxes match the regions far better {mistake}. Mend them"
                return
            by_chance = np.mean(self.overlaps) <= LEAST_LEAD * np.mean(self.chance_overlaps)
            if coverage["found"] < LEAST_FOUND and by_chance:
                yield (
                    f"only {coverage['found']:.0%} of the objects asked about touch a region, "
                    "no more than with another "
                    "image's regions. Check that graphs and regions have the same image ids, and boxes in pixels"
                )


def _misreadings(boxes: np.ndarray, scene: Scene, regions: Regions) -> dict[str, np.ndarray]:
    """The boxes, as fractions, under each common mistake."""
    pixels, size = boxes * np.tile(scene.size, 2), np.tile([regions.width, regions.height], 2)
    return {
        "with x and y exchanged": pixels[:, [1, 0, 3, 2]] / size,
        "at the regions' width and height than at the graphs' own": pixels / size,
        "as left, top, width, height": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
    }


def _starting_objects(example: Example, taught: StepTruths) -> set[SceneObject]:
    first = (truth for step, truth in zip(example.program or (), taught.truths, strict=True) if not step.inputs)
    return {each for truth in first if isinstance(truth, frozenset) for each in truth if each.name}


def measure_agreement(
    questions: Questions,
    scenes: SceneStore,
    ontology: Ontology,
    regions: Callable[[str], Regions | None],
    most_images: int | None = None,
) -> Agreement:
    """`regions` gives an image's boxes, if it has any."""
    teacher, agreement = Teacher(registry().all(ModuleSpec)), Agreement()
    groups = [(image, rows) for image, rows in questions.image_groups() if image in scenes]
    chosen = groups[:: -(-len(groups) // most_images)] if most_images and groups else groups
    for image, rows in track(chosen, "Checking scene graphs", len(chosen)):
        agreement.add(teacher, map(questions.__getitem__, rows), Scene(scenes[image], ontology), regions(image))
    return agreement


def unused_graphs(questions: Questions, scenes: SceneStore) -> str | None:
    """Graphs whose ids are spelt otherwise than their questions' images would teach nothing, with no sign of it."""
    asked = set(questions.images)
    without = {_loose(image): image for image in questions.images if image not in scenes}
    if misspelt := [image for image in scenes if image not in asked and _loose(image) in without]:
        return (
            f"{len(misspelt):,} scene graph(s) have an id such as {misspelt[0]!r}, where the questions say "
            f"{without[_loose(misspelt[0])]!r}. Spell both alike"
        )
    if len(scenes) and asked and asked.isdisjoint(scenes):
        return (
            "no scene graph belongs to a question's image. "
            f"The graphs have ids such as {next(iter(scenes))!r}, and the "
            f"questions {questions.images[0]!r}. Spell both alike, or remove the graphs"
        )
    return None


def _loose(image: str) -> str:
    return image_id(image).lower().lstrip("0")
