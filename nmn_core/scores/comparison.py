"""`nmn compare`: runs on the same questions, in groups of one identity, which differ by their seed alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os.path import commonprefix
from statistics import fmean, stdev
from typing import Any, Self

import numpy as np

from nmn_core.base.arrays import starts
from nmn_core.base.cache import digest
from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat
from nmn_core.base.weights import weights_digest
from nmn_core.data.data import Data
from nmn_core.data.questions import Questions
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.identity import CODE, INPUT, PLACES, differences, identity
from nmn_core.runs.parser import Parser
from nmn_core.scores.evaluation import ScoredSplit
from nmn_core.scores.scoring import DECLINED
from nmn_core.scores.seen import caveats
from nmn_core.scores.significance import paired_differences
from nmn_schemas import ModuleSpec, NmnError


@dataclass
class Outcome:
    """How one run did. The run itself is not kept, since many may not fit in memory."""

    name: str
    seed: int | None  # None for a run that was never trained
    identity: Flat
    places: Flat  # where its training data lay
    weights: str  # a digest
    scored: Questions
    rows: np.ndarray
    split: str
    credits: np.ndarray
    blind_credits: np.ndarray | None
    predictions: list[str]
    caveat: str | None
    types: Mapping[str, str] | None

    @classmethod
    def of(cls, name: str, run: FrozenRun, data: Data, split: str | None, parser: Parser | None = None) -> Self:
        scored = ScoredSplit(run, data, split, parser)
        predictions, is_trained = scored.predictions(), run.blind is not None
        known = identity(run.record) | ({"own loop": name} if run.record.own_loop else {})
        if not is_trained:
            known = {key: value for key, value in known.items() if key in ("model", "parser") or "." in key}
        return cls(
            name=name,
            seed=run.config.seed if is_trained else None,
            identity=known | {"trained": is_trained},
            places=run.config.model_dump(include=set(PLACES)) if is_trained else {},
            weights=weights_digest(run.model),
            scored=scored.given,
            rows=scored.given_rows,
            split=scored.split,
            credits=scored.credits(predictions),
            blind_credits=scored.blind_credits(),
            predictions=predictions,
            caveat="; ".join(caveats(scored.doubts())) or None,
            types=data.dataset.question_types(scored.split) if scored.split in data.splits else None,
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
        self.settings = _telling_settings(leaders)
        self.names = (
            [names[each.name] for each in leaders]
            if names
            else _names([[outcomes[at] for at in group] for group in self.groups])
        )

    def disagreements(self) -> np.ndarray:
        """The places, among the common questions, of those that the first two runs answer differently."""
        first, second = (
            np.array(each.predictions)[at] for each, at in zip(self.outcomes[:2], self.places, strict=False)
        )
        return np.flatnonzero(first != second)

    @cached_property
    def blind_accuracy(self) -> float | None:
        """The best of the runs' baselines, which differ where one goes by programs and another by words."""
        pairs = zip(self.outcomes, self.places, strict=True)
        return max(
            (float(each.blind_credits[at].mean()) for each, at in pairs if each.blind_credits is not None), default=None
        )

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
        seeded = {
            name: self.outcomes[group[0]].seed is not None for name, group in zip(self.names, self.groups, strict=True)
        }
        pairs = []
        for one, other in combinations(paired, 2):
            both_seeded = seeded.get(one, True) and seeded.get(other, True)
            tested = iter(paired_differences(paired[one], paired[other], images, subsets, both_seeded))
            pair = {"first": one, "second": other, **next(tested)._asdict()}
            for part, masks in parts.items():
                pair[part] = {
                    name: {
                        "questions": int(mask.sum()),
                        "first_accuracy": float(paired[one][:, mask].mean()),
                        "second_accuracy": float(paired[other][:, mask].mean()),
                        **next(tested)._asdict(),
                    }
                    for name, mask in masks.items()
                }
            pairs.append(pair)
        return {
            "split": first.split,
            "questions": len(self.rows),
            "images": len(np.unique(images)),
            "groups": list(map(self._group, range(len(self.groups)))),
            "pairs": pairs,
        }

    def _group(self, number: int) -> dict[str, Any]:
        members = self.groups[number]
        outcomes = [self.outcomes[at] for at in members]
        notes = [each.caveat for each in outcomes if each.caveat][:1]
        weights = {each.weights for each in outcomes}
        for name, earlier in zip(self.names, self.groups[:number], strict=False):
            if weights == {self.outcomes[at].weights for at in earlier}:
                notes.append(f"SAME WEIGHTS as {name}, so what sets them apart changed nothing in training")
                break
        declined = [np.sum(np.array(self.outcomes[at].predictions)[self.places[at]] == DECLINED) for at in members]
        return {
            "name": self.names[number],
            "runs": [each.name for each in outcomes],
            "seeds": [each.seed or 0 for each in outcomes],
            "settings": self.settings[number],
            "accuracy": spread(self.credits[members].mean(axis=1).tolist()),
            "declined": float(np.mean(declined)) / len(self.rows),
            "blind_accuracy": self.blind_accuracy,
            "caveat": "; ".join(notes) or None,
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
        alike = (group for group in groups if outcomes[group[0]].identity == each.identity)
        if group := next(
            (group for group in alike if each.seed not in (outcomes[other].seed for other in group)), None
        ):
            group.append(at)
        else:
            groups.append([at])
    return groups


def _telling_settings(leaders: list[Outcome]) -> list[Flat]:
    """For each group, what sets it apart from the others."""
    known = [each.places | each.identity for each in leaders]
    keys = list(dict.fromkeys(key for each in known for key in differences(known[0], each)))
    if trained := [each for each in known if each["trained"]]:
        # A run that was never trained differs in every setting of training, which says nothing more.
        among_trained = {key for each in trained for key in differences(trained[0], each)}
        keys = [key for key in keys if key in among_trained or all(key in each for each in known)]
    # What only some runs have follows from their settings.
    in_conflict = [key for key in keys if len({str(each[key]) for each in known if key in each}) > 1]
    code = [key for key in in_conflict if key.startswith(CODE)]
    inputs = [key for key in in_conflict if key.startswith(INPUT)]
    settings = [key for key in keys if not key.startswith((CODE, INPUT)) and (inputs or key not in PLACES)]
    if len({str([each.get(key) for key in settings]) for each in known}) < len(known):
        settings += inputs
    shown = [{key: each.get(key) for key in settings} for each in known]
    label = code[0] if len(code) == 1 else "code"
    own_code = [[each.get(key) for key in code] for each in known]
    stamps = [{label: digest(each)[:8] if any(each) else None} if code else {} for each in own_code]
    return [own | stamp for own, stamp in zip(shown, stamps, strict=True)]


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
