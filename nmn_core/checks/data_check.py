"""`nmn data check`: reads everything once and lists every problem, before anyone trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import cache_folder
from nmn_core.base.console import track
from nmn_core.data.data import Data, load_data
from nmn_core.data.ontology import learn_ontology
from nmn_core.data.questions import Questions
from nmn_core.data.regions import RegionSource
from nmn_core.data.scene_store import SceneStore
from nmn_core.training.data_checks import CHECKS, CheckedSplits, mixed_extractors
from nmn_schemas import NmnError, Ontology
from nmn_schemas.errors import PluginError


def check_data(data: Any = None, settings: dict[str, Any] | None = None, **options: Any) -> dict[str, Any]:
    """The report of `nmn data check --json`. The arguments are those of `load_data`."""
    strict = load_data(data, settings, **options)
    if not strict.splits:
        raise NmnError(f"{strict.location} has no question files of the dataset {strict.spec.name!r}.")
    problems: list[str] = []
    lenient = Data(strict.config, report=problems.append)
    with TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as folder:
        read = {
            name: _read(strict, lenient, name, Path(folder) / str(at), problems)
            for at, name in enumerate(strict.splits)
        }
        training = [read[name] for name in strict.train_splits if name in read]
        ontology = _ontology(strict, training) if problems else strict.ontology()
        has_answers = any(questions.answers for questions, _, _ in read.values())
        figures, sources = {}, dict[str, tuple[RegionSource, list[str]]]()
        for name, (questions, scenes, bad) in read.items():
            splits = CheckedSplits(lenient, [name], questions, scenes, lambda: ontology)
            pictures = sum(map(strict.has_picture, questions.images))
            with _noting(problems):
                splits.regions = strict.dataset.regions([name])
                # Questions without any answer are there to be predicted, unless training would use them.
                is_trained_on = has_answers and name in (*strict.train_splits, strict.report_split)
                skipped = {
                    "answers": not questions.answers and not is_trained_on,
                    "pictures": splits.regions and not pictures,
                }
                problems += [each for need, check in CHECKS.items() if not skipped.get(need) for each in check(splits)]
            sources |= {name: (splits.regions, questions.images)} if splits.regions else {}
            figures[name] = _figures(splits, bad, pictures)
        problems = problems or mixed_extractors(strict, sources)
    return {"dataset": strict.spec.name, "splits": figures, "problems": list(dict.fromkeys(problems))}


def _ontology(data: Data, training: list[tuple[Questions, SceneStore, int]]) -> Ontology:
    """From the good records of the first training split."""
    return learn_ontology(*training[0][:2], data.installed, lambda _: True) if training else Ontology()


def _figures(splits: CheckedSplits, bad: int, pictures: int) -> dict[str, Any]:
    questions, agreement = splits.questions, splits.agreement()
    return {
        "questions": len(questions) + bad,
        "converted": int((questions.step_counts > 0).sum()),
        "images": len(questions.images),
        "scene_graphs": len(splits.scenes),
        "regions": splits.regions and splits.regions.extractor,
        "pictures": pictures,
        "teacher_accuracy": agreement.teacher_accuracy,
        "coverage": agreement.coverage,
    }


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except PluginError:
        raise
    except NmnError as error:
        problems.append(str(error))


def _read(
    strict: Data, lenient: Data, split: str, path: Path, problems: list[str]
) -> tuple[Questions, SceneStore, int]:
    """The split's good questions, its scenes, and the number of bad questions.

    Tables that skip bad records must never reach the cache, so they are written to `path`.
    """
    with _noting([]):
        return strict.questions(split), strict.scenes(split), 0
    before, broken = len(problems), list[str]()

    def until_broken(records: Iterator[Any]) -> Iterator[Any]:
        with _noting(broken):
            yield from track(records, f"Reading {split}")

    Questions.write(path, until_broken(lenient.examples(split)))
    questions, bad, scenes = Questions(Arrays.open(path)), len(problems) - before, path.with_suffix(".scenes")
    with _noting(problems):
        SceneStore.write(scenes, until_broken(lenient.dataset.scenes(split)), f"{lenient.location}, split {split}")
        problems += lenient.repeated_ids(split, questions, np.arange(len(questions)))
    problems += broken
    if not len(questions) and not bad and not broken:
        problems.append(f"{lenient.location}, split {split} has no questions.")
    return questions, SceneStore([scenes] if scenes.exists() else []), bad
