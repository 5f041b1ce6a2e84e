"""`nmn data check`: reads everything once and lists every problem, before anyone trains."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nmn_core.arrays import Arrays
from nmn_core.cache import cache_path
from nmn_core.console import track
from nmn_core.datasets.data import Data
from nmn_core.datasets.questions import Questions
from nmn_core.datasets.regions import Regions, RegionSource
from nmn_core.datasets.scene_store import SceneStore
from nmn_core.teaching.matching import IOU_FLOOR, IOU_MATCH, Alignment
from nmn_core.teaching.ontology import learn_ontology
from nmn_core.teaching.teacher import Teacher
from nmn_schemas import NmnError, Ontology, RunConfig, Scene


def check_data(config: RunConfig) -> dict[str, Any]:
    """Tables are built in a scratch folder, since one that skips bad records must never reach the cache."""
    problems: list[str] = []
    data = Data(config, report=problems.append)
    if not data.splits:
        raise NmnError(f"{data.location} has no question files of the dataset {data.spec.name!r}.")
    with TemporaryDirectory(dir=cache_path("check", None).parent, ignore_cleanup_errors=True) as folder:
        read = {
            split: _read(data, split, Path(folder) / str(number), problems) for number, split in enumerate(data.splits)
        }
        training = [read[split] for split in data.train_splits if split in read]
        Questions.write(Path(folder) / "training", chain(*(questions for questions, _, _ in training)))
        scenes = SceneStore([path for _, path, _ in training if path.exists()])
        ontology = learn_ontology(
            Questions(Arrays.open(Path(folder) / "training")), scenes, data.installed, lambda _: True
        )
        splits = {
            split: {"questions": len(questions) + bad, "converted": int((questions.step_counts > 0).sum())}
            | _examine(data, split, questions, SceneStore([path] if path.exists() else []), ontology, problems.append)
            for split, (questions, path, bad) in read.items()
        }
    return {"dataset": data.spec.name, "splits": splits, "problems": list(dict.fromkeys(problems))}


@contextmanager
def _noting(report: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except NmnError as error:
        report(str(error))


def _read(data: Data, split: str, path: Path, problems: list[str]) -> tuple[Questions, Path, int]:
    """The split's good questions, the path of its scenes, and the number of bad questions."""
    before, broken = len(problems), list[str]()

    def until_broken(records: Iterator[Any]) -> Iterator[Any]:
        with _noting(broken.append):
            yield from track(records, f"Reading {split}")

    Questions.write(path, until_broken(data.examples(split)))
    questions, bad, scenes = Questions(Arrays.open(path)), len(problems) - before, path.with_suffix(".scenes")
    with _noting(problems.append):
        SceneStore.write(scenes, until_broken(data.dataset.scenes(split)), f"{data.location}, split {split}")
    problems += broken
    problems += [
        f"{data.location}, split {split}: the question id {each!r} occurs twice." for each in questions.repeated_ids()
    ]
    if not len(questions) and not bad and not broken:
        problems.append(f"{data.location}, split {split} has no questions.")
    return questions, scenes, bad


def _examine(
    data: Data, split: str, questions: Questions, scenes: SceneStore, ontology: Ontology, report: Callable[[str], None]
) -> dict[str, Any]:
    source: RegionSource | None = None
    with _noting(report):
        source = data.dataset.regions([split])
        if source:
            source.require(questions.images)
    teacher, tally, overlaps = Teacher(data.modules | data.installed), Counter[str](), list[float]()
    for image, rows in track(questions.image_groups(), f"Checking {split}", len(questions.images)):
        regions: Regions | None = None
        with _noting(report):
            regions = source.read([image])[0] if source and image in source.counts else None
        if image not in scenes:
            continue
        scene = Scene(scenes[image], ontology)
        best = Alignment(scene, regions.corners, None).best if regions else None
        for example in map(questions.__getitem__, rows):
            lesson = teacher.teach(example, scene)
            if example.program and example.answer is not None:
                tally.update(taught=1, right=lesson.own_answer == example.answer)
            named = {scene.by_id[each] for ids in example.objects.values() for each in ids if each in scene.by_id}
            first = (truth for step, truth in zip(example.program or (), lesson.truths, strict=True) if not step.inputs)
            asked = named or {each for truth in first if isinstance(truth, frozenset) for each in truth if each.name}
            overlaps += [best[each.index] for each in asked] if best is not None else []
    coverage = {
        "objects": len(overlaps),
        "matched": float(np.mean(np.array(overlaps) > IOU_MATCH)) if overlaps else None,
        "found": float(np.mean(np.array(overlaps) >= IOU_FLOOR)) if overlaps else None,
    }
    return {
        "images": len(questions.images),
        "scene_graphs": len(scenes),
        "regions": source and source.extractor,
        "teacher_accuracy": tally["right"] / tally["taught"] if tally["taught"] else None,
        "coverage": coverage if overlaps else None,
    }
