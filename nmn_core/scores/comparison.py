"""`nmn compare`: runs on the same questions, in groups that differ by their seed alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os.path import commonprefix
from statistics import fmean, stdev
from typing import Any, Self

import numpy as np

from nmn_core.base.arrays import starts
from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat, flatten, settings_of
from nmn_core.data.data import Data
from nmn_core.data.questions import Questions
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.parser import Parser
from nmn_core.scores.evaluation import ScoredSplit
from nmn_core.scores.significance import paired_differences
from nmn_schemas import LOCAL, FeatureSpec, ModuleSpec, NmnError

# They say where a run was computed, or what watched it.
_INCIDENTAL = ("seed", "device", "workers", "checkpoint_seconds", "tensorboard", "cache_features")


@dataclass
class Outcome:
    """How one run did. The run itself is not kept, since many may not fit in memory."""

    name: str
    seed: int
    settings: Flat
    scored: Questions
    rows: np.ndarray
    split: str
    credits: np.ndarray
    predictions: list[str]
    blind_accuracy: float | None
    caveat: str | None
    types: Mapping[str, str] | None

    @classmethod
    def of(cls, name: str, run: FrozenRun, data: Data, split: str | None, parser: Parser | None = None) -> Self:
        scored = ScoredSplit(run, data, split, parser)
        predictions = scored.predictions()
        settings = flatten(run.config.model_dump(mode="json", exclude=set(_INCIDENTAL)))
        for key in _inert(run):
            settings.pop(key, None)
        settings["training questions"] = run.record.training_questions[:8]
        if run.blind is None:  # A built-in run has had no training.
            settings = {
                key: value for key, value in settings.items() if key.startswith(("model", "parser", "settings"))
            }
        if run.record.own_loop:
            settings["own loop"] = name
        seen = scored.seen()
        caveat = "; ".join(
            filter(None, [seen and f"SEEN DATA: {seen}", run.unfinished and f"UNFINISHED: {run.unfinished}"])
        )
        types = data.dataset.question_types(scored.split) if scored.split in data.splits else None
        earned = scored.credits(predictions)
        return cls(
            name,
            run.config.seed,
            settings,
            scored.given,
            scored.given_rows,
            scored.split,
            earned,
            predictions,
            scored.blind_accuracy(),
            caveat or None,
            types,
        )


class Comparison:
    def __init__(self, outcomes: list[Outcome], shared: bool = False, names: Mapping[str, str] | None = None) -> None:
        """With `shared`, the questions that only some runs have are left out.

        `names` gives runs their groups' names.
        """
        self.outcomes = outcomes
        self.places = _aligned(outcomes, shared)
        first = outcomes[0]
        self.rows = first.rows[self.places[0]]
        self.credits = np.stack([each.credits[places] for each, places in zip(outcomes, self.places, strict=True)])
        self.groups = _grouped(outcomes)
        leaders = [outcomes[group[0]] for group in self.groups]
        self.differing = _differing([each.settings for each in leaders])
        self.names = (
            [names[each.name] for each in leaders]
            if names
            else _names([[outcomes[at] for at in group] for group in self.groups])
        )

    def disagreements(self) -> list[str]:
        """The ids of the questions that the first two runs answer differently."""
        first, second = (
            [each.predictions[at] for at in places]
            for each, places in zip(self.outcomes[:2], self.places, strict=False)
        )
        table = self.outcomes[0].scored
        return [table[row].id for row, one, other in zip(self.rows, first, second, strict=True) if one != other]

    @cached_property
    def summary(self) -> dict[str, Any]:
        first = self.outcomes[0]
        images = first.scored.image[self.rows]
        parts = {"by_type": _by_type(first, self.rows), "by_module": _by_module(first.scored, self.rows)}
        subsets = np.stack(
            [np.ones(len(self.rows), bool), *(mask for masks in parts.values() for mask in masks.values())]
        )
        sides = {name: self.credits[group] for name, group in zip(self.names, self.groups, strict=True)}
        # Runs that differ by their seed alone have only each other to be set against.
        paired = sides if len(sides) > 1 else {each.name: self.credits[[at]] for at, each in enumerate(self.outcomes)}
        pairs = []
        for one, other in combinations(paired, 2):
            differences = iter(paired_differences(paired[one], paired[other], images, subsets))
            pair = {"first": one, "second": other, **next(differences)._asdict()}
            for part, masks in parts.items():
                pair[part] = {
                    name: {
                        "questions": int(mask.sum()),
                        "first_accuracy": float(paired[one][:, mask].mean()),
                        "second_accuracy": float(paired[other][:, mask].mean()),
                        **next(differences)._asdict(),
                    }
                    for name, mask in masks.items()
                }
            pairs.append(pair)
        return {
            "split": first.split,
            "questions": len(self.rows),
            "images": len(np.unique(images)),
            "groups": [self._group(name, group) for name, group in zip(self.names, self.groups, strict=True)],
            "pairs": pairs,
        }

    def _group(self, name: str, members: list[int]) -> dict[str, Any]:
        outcomes = [self.outcomes[at] for at in members]
        whole = all(len(each.rows) == len(self.rows) for each in outcomes)
        return {
            "name": name,
            "runs": [each.name for each in outcomes],
            "seeds": [each.seed for each in outcomes],
            "settings": {key: outcomes[0].settings.get(key) for key in self.differing},
            "accuracy": spread(self.credits[members].mean(axis=1).tolist()),
            "blind_accuracy": outcomes[0].blind_accuracy if whole else None,
            "caveat": next((each.caveat for each in outcomes if each.caveat), None),
        }


def spread(values: Sequence[Any]) -> dict[str, Any] | None:
    if None in values:
        return None
    return {"mean": fmean(values), "std": stdev(values) if len(values) > 1 else None, "values": list(values)}


def _aligned(outcomes: list[Outcome], shared: bool) -> list[np.ndarray]:
    """Per outcome, the places of the common questions, in the first one's order."""
    first = outcomes[0]
    if all(each.scored.digest == first.scored.digest and np.array_equal(each.rows, first.rows) for each in outcomes):
        return [np.arange(len(first.rows))] * len(outcomes)
    listed = [
        {
            (each.id, each.image, each.question, each.answer): at
            for at, each in enumerate(map(outcome.scored.__getitem__, outcome.rows))
        }
        for outcome in outcomes
    ]
    common = [question for question in listed[0] if all(question in each for each in listed)]
    for outcome, own in zip(outcomes, listed, strict=True):
        if len(own) > len(common) and not (shared and common):
            example = next(question for question in own if not all(question in each for each in listed))
            remedy = f", or add --shared to use the {len(common):,} that all have" if common else ""
            raise NmnError(
                "The runs' questions differ: "
                f"{outcome.name} has {len(own) - len(common):,} in {outcome.split} that another "
                f"lacks or words otherwise, such as {example[0]!r}. Give --data and --split one set for all{remedy}."
            )
    return [np.array([own[question] for question in common]) for own in listed]


def _grouped(outcomes: list[Outcome]) -> list[list[int]]:
    """A seed that comes again is no further sample, so its run stands apart."""
    groups: list[list[int]] = []
    for at, each in enumerate(outcomes):
        alike = (group for group in groups if outcomes[group[0]].settings == each.settings)
        if group := next(
            (group for group in alike if each.seed not in (outcomes[other].seed for other in group)), None
        ):
            group.append(at)
        else:
            groups.append([at])
    return groups


def _inert(run: FrozenRun) -> set[str]:
    """A dataset's defaults for the local encoder say nothing of a run that was given another."""
    if "text" not in run.spec.reads or run.config.encoder == LOCAL:
        return set()
    spec = registry().get(FeatureSpec, run.config.features)
    return {f"{spec.name}.{key}" for key in settings_of(spec, run.config).unused(run.config)}


def _differing(settings: list[Flat]) -> list[str]:
    keys = dict.fromkeys(key for each in settings for key in each)
    differing = [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]
    # The questions' digest says nothing more where a setting explains it.
    return [key for key in differing if key != "training questions"] or differing


def _names(groups: list[list[Outcome]]) -> list[str]:
    """A group goes by what its runs' names share, as in runs/soft-*."""
    names = [
        group[0].name if len(group) == 1 else f"{commonprefix([each.name for each in group])}*" for group in groups
    ]
    return [name if names.index(name) == at else f"{name} ({at + 1})" for at, name in enumerate(names)]


def _by_type(outcome: Outcome, rows: np.ndarray) -> dict[str, np.ndarray]:
    table, given = outcome.scored, outcome.types
    if given:
        types = np.array([given.get(table[row].id, "other") for row in rows])
    else:
        of_answers = [
            "yes or no" if each in ("yes", "no") else "number" if each.isdecimal() else "open" for each in table.answers
        ]
        types = np.array(of_answers)[table.answer[rows]]
        chooses = [any(slot.option for slot in registry().get(ModuleSpec, name).slots) for name in table.modules]
        types = np.where(_using(table, rows, np.array(chooses, bool)), "choice", types)
    return {str(name): types == name for name in np.unique(types)}


def _by_module(table: Questions, rows: np.ndarray) -> dict[str, np.ndarray]:
    masks = {name: _using(table, rows, np.array(table.modules) == name) for name in sorted(table.modules)}
    return {name: mask for name, mask in masks.items() if mask.any()}


def _using(table: Questions, rows: np.ndarray, modules: np.ndarray) -> np.ndarray:
    """Per row, whether its program has one of the marked modules."""
    before = starts(modules[table.arrays["module"]])
    return np.diff(before[table.step_starts])[rows] > 0
