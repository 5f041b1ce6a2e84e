"""Fits the constants of `zero-shot` on training splits.

python benchmarks/zero_shot_constants.py rules path/to/gqa path/to/daquar path/to/vqa --write
python benchmarks/zero_shot_constants.py models path/to/gqa --graphs val
"""

import json
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional
from typer import Argument, Option

from nmn_core import Batch, Data, Questions, Run, load_run
from nmn_core.kit import overlaps, percent, print_table, text_hash, track
from nmn_plugins.models.open_nmn.layers import FITTED, Evidence, Offsets, rules_of, set_weights
from nmn_plugins.models.open_nmn.percepts import DETECTOR_WEIGHT, ENCODER_WEIGHT, pretrained_scores
from nmn_schemas import Example, Scene
from nmn_schemas.words import answer_key

SAME_OBJECT = 0.5  # the overlap from which a region stands for an annotated object
# Names and relations are left as they are, since counting, finding and declining have thresholds for their scale.
FITTED_RULES = ("parts.describing", "bodies.Query", "bodies.Choose", "bodies.Exist", "bodies.Verify")
# No true answer is "unknown", so a fit would rule it out.
KEPT = ("none_listed", "itself", "member")
STEPS = 120
LEARNING_RATE = 0.08
BATCH_SIZE = 48
# Questions about one picture repeat each other, so a dataset of n questions counts for this many times √n.
WORTH = 25
SPREAD = 0.6  # of the normal prior around each first weight
SPREADS = {"bodies.QueryName.placement.by_layout": 0.4}
GUESS = 0.003  # is added to the true answer's probability, so that a misread question cannot dominate the loss
SMALLEST_OFFSET = 0.1
FOLDS = 3
Row = tuple[str, float, float]  # a constant's name, its shipped value and its fitted one
Weights = dict[str, dict[str, float]]  # by rule and cue
app = typer.Typer()


class Asked(NamedTuple):
    batch: Batch
    examples: list[Example]
    named: Tensor  # (questions, answers): the true answer, or each item of one that is a list
    shares: Tensor  # (questions,) in the loss


def with_programs(run: Run, data: Data, images: int) -> list[Example]:
    """The `train` questions. Where the data has no program, the parser's is taken, also if it would be declined."""
    questions = data.questions("train")
    chosen = set(questions.images[:images])
    examples = [each for each in questions if each.image in chosen]
    written = iter(run.parser.parse([each.question for each in examples if not each.program]))
    return [each if each.program else replace(each, program=next(written)) for each in examples]


def shares_of(examples: list[Example]) -> Tensor:
    """An answer counts once for each picture, or one crowd that is asked about ten times would make crowds popular."""
    repeats = Counter((each.image, each.answer) for each in examples)
    shares = torch.tensor([1 / repeats[each.image, each.answer] for each in examples])
    is_open = torch.tensor([each.answer not in ("yes", "no") for each in examples])
    return torch.where(is_open, shares / shares[is_open].mean(), 1)


def batches(run: Run, data: Data, examples: list[Example]) -> list[Asked]:
    table = Questions.of(examples)
    collate = run.model.collate(run.inputs(table, run.image_source(data, ["train"], table.images)))
    keys = np.array([answer_key(answer) for answer in run.vocabulary.answers])
    shares = shares_of(examples)
    asked = []
    for rows in np.array_split(table.grouped(np.arange(len(table))), -(-len(table) // BATCH_SIZE)):
        own = [examples[row] for row in rows]
        named = np.stack([np.isin(keys, answer_key(each.answer).split(", ")) for each in own])
        asked.append(Asked(collate(rows), own, torch.from_numpy(named), shares[rows]))
    return asked


def logits_of(run: Run, asked: Asked) -> Tensor:
    return run.model.eval()(asked.batch.to(run.hardware)).logits


@torch.no_grad()
def right_answers(run: Run, dataset: list[Asked]) -> list[bool]:
    return [
        answer_key(run.vocabulary.answers[place]) == answer_key(example.answer)
        for asked in dataset
        for place, example in zip(logits_of(run, asked).argmax(dim=1).tolist(), asked.examples, strict=True)
    ]


def loss_of(run: Run, asked: Asked) -> Tensor:
    probabilities = (logits_of(run, asked).softmax(dim=1) * asked.named).sum(dim=1)
    return -(asked.shares * (probabilities + GUESS).log()).mean()


def shuffled(dataset: list[Asked], order: random.Random) -> Iterator[Asked]:
    while True:
        yield from order.sample(dataset, len(dataset))


def fit_rules(run: Run, datasets: list[list[Asked]]) -> Weights:
    """From the first weights. Each step takes a batch of each dataset."""
    set_weights(run.model.requires_grad_(False), {})
    rules = {
        name: rule
        for name, rule in rules_of(run.model).items()
        if name.startswith(FITTED_RULES) and not name.endswith(KEPT)
    }
    firsts = {rule: rule.weights.clone() for rule in rules.values()}
    spreads = {rule: SPREADS.get(name, SPREAD) for name, rule in rules.items()}
    free = {rule: torch.tensor([cue not in KEPT for cue in rule.cues]) for rule in firsts}
    optimizer = torch.optim.Adam([rule.weights.requires_grad_() for rule in firsts], LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    worths = [WORTH * sum(len(asked.examples) for asked in dataset) ** 0.5 for dataset in datasets]
    streams = [shuffled(dataset, random.Random(0)) for dataset in datasets]
    for _ in track(range(STEPS), "Fitting", STEPS):
        optimizer.zero_grad()
        prior = sum(((rule.weights - first) / spreads[rule]).square().sum() / 2 for rule, first in firsts.items())
        sum(
            (worth * loss_of(run, next(stream)) for worth, stream in zip(worths, streams, strict=True)), prior
        ).backward()
        for rule in firsts:
            rule.weights.grad *= free[rule]
        optimizer.step()
        schedule.step()
    return {name: rounded(rule) for name, rule in rules.items()}


def rounded(rule: Evidence | Offsets) -> dict[str, float]:
    smallest = SMALLEST_OFFSET if isinstance(rule, Offsets) else 0
    weights = zip(rule.cues, rule.weights.tolist(), strict=True)
    return {cue: round(weight, 2) for cue, weight in weights if abs(weight) >= smallest}


def as_toml(weights: Weights) -> str:
    lines = ["# The weights of the rules' cues, as benchmarks/zero_shot_constants.py writes them."]
    for name, cues in weights.items():
        lines += ["", f"[{json.dumps(name)}]", *(f"{json.dumps(cue)} = {weight}" for cue, weight in cues.items())]
    return "\n".join(lines) + "\n"


def in_folds(run: Run, folder: Path, images: int) -> list[list[Asked]]:
    data = run.data(folder, whole=False)
    examples = with_programs(run, data, images)
    folds = [[each for each in examples if text_hash(each.image) % FOLDS == fold] for fold in range(FOLDS)]
    return [batches(run, data, fold) for fold in folds]


def cross_validated(run: Run, datasets: list[list[list[Asked]]]) -> list[float]:
    """Each dataset's accuracy, where each fold is answered with weights that were fitted to the others."""
    right: list[list[bool]] = [[] for _ in datasets]
    for fold in range(FOLDS):
        others = [list(chain(*folds[:fold], *folds[fold + 1 :])) for folds in datasets]
        set_weights(run.model, fit_rules(run, others))
        for own, folds in zip(right, datasets, strict=True):
            own += right_answers(run, folds[fold])
    return list(map(fmean, right))


@app.command()
def rules(
    folders: Annotated[list[Path], Argument(help="Datasets, of which the split `train` is read.")],
    images: Annotated[int, Option(help="How many pictures of each are used.")] = 100,
    write: Annotated[bool, Option(help="Fit on all those pictures, and replace the weights that nmn ships.")] = False,
) -> None:
    """Fits the rules' weights, and scores them on pictures that the fit has not seen."""
    run = load_run("zero-shot", "cpu")
    datasets = [in_folds(run, folder, images) for folder in folders]
    whole = [list(chain(*folds)) for folds in datasets]
    if write:
        FITTED.write_text(as_toml(fit_rules(run, whole)), encoding="utf-8")
        return
    set_weights(run.model, {})
    first = [fmean(right_answers(run, dataset)) for dataset in whole]
    rows = zip(map(str, folders), map(percent, first), map(percent, cross_validated(run, datasets)), strict=True)
    print_table(["Dataset", "First weights", "Fitted to other pictures"], list(rows))


def named_regions(run: Run, data: Data, split: str, images: int) -> tuple[Tensor, Tensor]:
    """The features of the regions that lie on an object with a listed name, and the places of those names."""
    names = run.model.parts.lexicon.names
    scenes = data.scenes(split)
    chosen = list(islice(scenes, images))
    features, places = [], []
    for image in track(chosen, "Extracting", len(chosen)):
        if objects := [each for each in Scene(scenes[image]).objects if each.name in names]:
            regions = run.extraction.regions(image, data.dataset.picture(image))
            overlap = overlaps(regions.corners[1:], np.array([each.box for each in objects]))
            matched = overlap.max(axis=1) > SAME_OBJECT
            features.append(regions.features[1:][matched])
            places += [names.index(objects[best].name) for best in overlap.argmax(axis=1)[matched]]
    return torch.from_numpy(np.vstack(features)), torch.tensor(places)


def fit_model_weights(run: Run, features: Tensor, names: Tensor) -> list[Row]:
    """The weights of the two models' scores under which the regions' true names are likeliest."""
    parts = run.model.parts
    is_whole = torch.zeros(len(features), dtype=torch.bool)
    scores = pretrained_scores(features, is_whole, parts.concepts[parts.is_name], parts.split)
    shipped = torch.tensor([DETECTOR_WEIGHT, ENCODER_WEIGHT])
    terms = torch.stack(scores, dim=2) * shipped
    factors = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.LBFGS([factors], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = functional.cross_entropy(terms @ factors, names)
        value.backward()
        return value

    optimizer.step(loss)
    fitted = shipped * factors
    return list(zip(["DETECTOR_WEIGHT", "ENCODER_WEIGHT"], shipped.tolist(), fitted.tolist(), strict=True))


@app.command()
def models(
    folder: Path,
    graphs: Annotated[str, Option(help="The split whose scene graphs the two models' weights are fitted to.")] = "val",
    images: Annotated[int, Option(help="How many of those graphs are used.")] = 100,
) -> None:
    """Fits the two weights that combine the detector's score with the encoder's."""
    run = load_run("zero-shot", "cpu")
    rows = fit_model_weights(run, *named_regions(run, run.data(folder), graphs, images))
    print_table(["Constant", "Shipped", "Fitted"], [(name, f"{old:.2f}", f"{new:.2f}") for name, old, new in rows])


if __name__ == "__main__":
    app()
