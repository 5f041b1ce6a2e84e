"""Fits the constants of `zero-shot` afresh on training splits, and prints them beside the ones that it ships with.

python benchmarks/zero_shot_constants.py path/to/gqa --graphs val --questions train
"""

from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional
from typer import Option

from nmn_core import Data, Run, load_run
from nmn_core.kit import overlaps, print_table, track
from nmn_plugins.models.open_nmn.layers import Evidence
from nmn_plugins.models.open_nmn.percepts import DETECTOR_WEIGHT, ENCODER_WEIGHT, pretrained_scores
from nmn_schemas import Scene

SAME_OBJECT = 0.5  # the overlap from which a region stands for an annotated object
LEARNING_RATE = 0.02
Row = tuple[str, float, float]  # a constant's name, its shipped value and its fitted one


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


def fit_rules(run: Run, data: Data, split: str) -> list[Row]:
    """One pass over the split's questions, in which only the weights of the rules' cues learn."""
    rules = {name: layer for name, layer in run.model.named_modules() if isinstance(layer, Evidence)}
    shipped = {name: rule.weights.tolist() for name, rule in rules.items()}
    optimizer = torch.optim.Adam([rule.weights for rule in rules.values()], LEARNING_RATE)
    for batch in run.batches(split, data=data):
        optimizer.zero_grad()
        run.loss(batch).backward()
        optimizer.step()
    return [
        (f"{name} {cue}", before, after)
        for name, rule in rules.items()
        for cue, before, after in zip(rule.cues, shipped[name], rule.weights.tolist(), strict=True)
    ]


def main(
    folder: Path,
    graphs: Annotated[str, Option(help="The split whose scene graphs the two models' weights are fitted to.")] = "val",
    images: Annotated[int, Option(help="How many of those graphs are used.")] = 100,
    questions: Annotated[str, Option(help="The split whose questions the rules are fitted to.")] = "train",
) -> None:
    run = load_run("zero-shot", "cpu")
    data = run.data(folder)
    rows = fit_model_weights(run, *named_regions(run, data, graphs, images))
    before = run.evaluate(questions, data)["accuracy"]
    rows += fit_rules(run, data, questions)
    after = run.evaluate(questions, data)["accuracy"]
    print_table(["Constant", "Shipped", "Fitted"], [(name, f"{old:.2f}", f"{new:.2f}") for name, old, new in rows])
    print(f"Accuracy on {questions}: {before:.1%} as shipped, and {after:.1%} with the rules fitted to it.")


if __name__ == "__main__":
    typer.run(main)
