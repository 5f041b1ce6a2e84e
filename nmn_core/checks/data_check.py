"""`nmn data check`: reads everything once and lists every problem, before anyone trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import cache_folder
from nmn_core.base.console import track
from nmn_core.data.data import Data
from nmn_core.data.feature_statistics import odd_split
from nmn_core.data.ontology import learn_ontology
from nmn_core.data.pictures import picture_problems
from nmn_core.data.questions import Questions
from nmn_core.data.regions import Regions, RegionSource
from nmn_core.data.scene_store import SceneStore
from nmn_core.teaching.agreement import measure_agreement, unused_graphs
from nmn_schemas import NmnError, Ontology, RunConfig
from nmn_schemas.errors import PluginError


def check_data(config: RunConfig) -> dict[str, Any]:
    """Tables are built in a scratch folder, since one that skips bad records must never reach the cache."""
    problems: list[str] = []
    data = Data(config, report=problems.append)
    if not data.splits:
        raise NmnError(f"{data.location} has no question files of the dataset {data.spec.name!r}.")
    with TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as folder:
        read = {
            split: _read(data, split, Path(folder) / str(number), problems) for number, split in enumerate(data.splits)
        }
        training = [read[split] for split in data.train_splits if split in read]
        Questions.write(Path(folder) / "training", chain(*(questions for questions, _, _ in training)))
        scenes = SceneStore([path for _, path, _ in training if path.exists()])
        ontology = learn_ontology(
            Questions(Arrays.open(Path(folder) / "training")), scenes, data.installed, lambda _: True
        )
        pictured: dict[str, bool] = {}
        splits = {
            split: {"questions": len(questions) + bad, "converted": int((questions.step_counts > 0).sum())}
            | _examine(
                data, split, questions, SceneStore([path] if path.exists() else []), ontology, pictured, problems.append
            )
            for split, (questions, path, bad) in read.items()
        }
        if not problems:
            sources = {split: data.dataset.regions([split]) for split in read}
            problem = odd_split({split: (each, read[split][0].images) for split, each in sources.items() if each})
            problems += [f"{data.location}: {problem}."] if problem else []
    return {"dataset": data.spec.name, "splits": splits, "problems": list(dict.fromkeys(problems))}


@contextmanager
def _noting(report: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except PluginError:
        raise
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
    problems += data.repeated_ids(split, questions, np.arange(len(questions)))
    if not len(questions) and not bad and not broken:
        problems.append(f"{data.location}, split {split} has no questions.")
    return questions, scenes, bad


def _examine(
    data: Data,
    split: str,
    questions: Questions,
    scenes: SceneStore,
    ontology: Ontology,
    pictured: dict[str, bool],
    report: Callable[[str], None],
) -> dict[str, Any]:
    """`pictured` says of the images that were looked at, in any split, whether they have a picture."""
    where = f"{data.location}, split {split}"
    source: RegionSource | None = None
    sound: set[str] = set()
    with _noting(report):
        source = data.dataset.regions([split])
        sound = _images_with_sound_regions(source, questions.images, report) if source else set()
        if source:
            source.require(questions.images)
        elif len(questions) and not _have_pictures(data, questions.images, pictured, report):
            report(f"{where} has neither region features nor pictures. Add either, or give --regions.")
    shown = _have_pictures(data, questions.images, pictured, report)
    if shown and (missing := [image for image in questions.images if image not in shown]):
        report(
            f"{where}: {len(missing):,} image(s), such as {missing[0]!r}, have no picture, "
            f"while {len(shown):,} have one."
        )

    def regions(image: str) -> Regions | None:
        return source.read([image], features=False)[0] if source and image in sound else None

    agreement = measure_agreement(questions, scenes, ontology, regions)
    for problem in filter(None, [unused_graphs(questions, scenes), *agreement.problems(data.spec.noisy)]):
        report(f"{where}: {problem}.")
    return {
        "images": len(questions.images),
        "scene_graphs": len(scenes),
        "regions": source and source.extractor,
        "pictures": len(shown),
        "teacher_accuracy": agreement.teacher_accuracy,
        "coverage": agreement.coverage,
    }


def _images_with_sound_regions(source: RegionSource, images: list[str], report: Callable[[str], None]) -> set[str]:
    sound = set()
    for image in track(images, "Checking regions", len(images)):
        with _noting(report):
            if image in source.counts and source.read([image]):
                sound.add(image)
    return sound


def _have_pictures(data: Data, images: list[str], pictured: dict[str, bool], report: Callable[[str], None]) -> set[str]:
    """A picture that cannot be read is reported as that, and not as missing too."""

    def look(image: str) -> None:
        pictured[image] = True
        pictured[image] = data.dataset.picture(image) is not None

    for problem in picture_problems([image for image in images if image not in pictured], look):
        report(problem)
    return {image for image in images if pictured[image]}
