"""Made-up images, and questions about them in GQA's own records. Graphs, answers, boxes and features all agree."""

from dataclasses import dataclass

import numpy as np
from workloads import random_regions

from nmn_core import Regions

NAMES = ["bag", "bench", "bird", "bottle", "car", "chair", "cup", "dog", "lamp", "plate", "shirt", "table"]
COLORS = ["black", "blue", "brown", "green", "red", "white"]
LEFT, RIGHT = "to the left of", "to the right of"
OBJECTS = 4
FEATURE_SIZE = 2048
_LOOKS = dict(
    zip(NAMES + COLORS, np.random.default_rng(0).normal(size=(len(NAMES + COLORS), FEATURE_SIZE)), strict=True)
)


@dataclass
class Thing:
    id: str
    name: str
    color: str
    box: tuple[int, int, int, int]  # x, y, w, h

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"


class Picture:
    """Things of different names, from left to right."""

    def __init__(self, identifier: str, number: int) -> None:
        self.id = identifier
        self.number = number
        random = np.random.default_rng(number)
        self.width, self.height = (int(side) for side in random.integers([500, 330], [640, 480]))
        column = self.width // OBJECTS
        self.things = [
            Thing(
                str(1000 + OBJECTS * number + place),
                str(name),
                str(random.choice(COLORS)),
                (place * column + 5, int(random.integers(self.height // 2)), column - 10, self.height // 3),
            )
            for place, name in enumerate(random.choice(NAMES, OBJECTS, replace=False))
        ]

    def graph(self) -> dict:
        objects = {}
        for place, thing in enumerate(self.things):
            relations = [{"name": RIGHT, "object": other.id} for other in self.things[:place]]
            relations += [{"name": LEFT, "object": other.id} for other in self.things[place + 1 :]]
            box = dict(zip("xywh", thing.box, strict=True))
            objects[thing.id] = {"name": thing.name, **box, "attributes": [thing.color], "relations": relations}
        return {"width": self.width, "height": self.height, "objects": objects}

    def regions(self) -> Regions:
        """Some regions are the things, and the others are clutter. Like a detector's, no feature is negative."""
        random = np.random.default_rng([self.number, 1])
        regions = random_regions(random, FEATURE_SIZE, self.width, self.height)
        regions.labels = [("", "")] * len(regions.boxes)
        for thing, row in zip(self.things, random.permutation(len(regions.boxes)), strict=False):
            x, y, w, h = thing.box
            regions.boxes[row] = (x, y, x + w, y + h)
            regions.features[row] += (_LOOKS[thing.name] + _LOOKS[thing.color]).clip(0)
            regions.labels[row] = (thing.name, thing.color)
        return regions


def question(picture: Picture, random: np.random.Generator) -> dict:
    """A record as train, val and testdev have them, less the fields that name other questions."""
    template = _TEMPLATES[random.integers(len(_TEMPLATES))]
    first, second = (picture.things[place] for place in random.permutation(OBJECTS)[:2])
    text, answer, structural, steps = template(picture, first, second, random)
    semantic = [{"operation": name, "argument": argument, "dependencies": inputs} for name, argument, *inputs in steps]
    return {
        "semantic": semantic,
        "question": text,
        "imageId": picture.id,
        "groups": {"global": "color" if answer in COLORS else None, "local": f"10q-{first.name}"},
        "answer": answer,
        "semanticStr": "->".join(f"{name}: {argument}" for name, argument, *_ in steps),
        "annotations": {"answer": {}, "question": {}, "fullAnswer": {}},
        "types": {"detailed": template.__name__.strip("_"), "semantic": "attr", "structural": structural},
        "fullAnswer": f"{answer.capitalize()}.",
    }


def _yes_or_no(truth: bool) -> str:
    return "yes" if truth else "no"


def _query_color(picture, first, second, random):
    steps = [("select", str(first)), ("query", "color", 0)]
    return f"What color is the {first.name}?", first.color, "query", steps


def _query_name(picture, first, second, random):
    leftmost, next_one = picture.things[:2]
    steps = [("select", str(next_one)), ("relate", f"_,{LEFT},s ({leftmost.id})", 0), ("query", "name", 1)]
    return f"What is {LEFT} the {next_one.name}?", leftmost.name, "query", steps


def _verify_color(picture, first, second, random):
    color = first.color if random.random() < 0.4 else str(random.choice(COLORS))
    steps = [("select", str(first)), ("verify color", f"{color} ", 0)]
    return f"Is the {first.name} {color}?", _yes_or_no(color == first.color), "verify", steps


def _verify_relation(picture, first, second, random):
    holds = first.box < second.box
    steps = [("select", str(first)), ("verify rel", f"{second.name},{LEFT},o ({second.id if holds else '-'})", 0)]
    return f"Is the {first.name} {LEFT} the {second.name}?", _yes_or_no(holds), "verify", steps


def _choose_color(picture, first, second, random):
    other = str(random.choice([color for color in COLORS if color != first.color]))
    steps = [("select", str(first)), ("choose color", f"{first.color}|{other}", 0)]
    return f"Is the {first.name} {' or '.join(sorted([first.color, other]))}?", first.color, "choose", steps


def _same_color(picture, first, second, random):
    steps = [("select", str(first)), ("select", str(second)), ("same color", "", 0, 1)]
    text = f"Do the {first.name} and the {second.name} have the same color?"
    return text, _yes_or_no(first.color == second.color), "compare", steps


def _exist_both(picture, first, second, random):
    name = str(random.choice(NAMES))
    found = next((thing.id for thing in picture.things if thing.name == name), "-")
    steps = [
        ("select", str(first)),
        ("filter color", first.color, 0),
        ("exist", "?", 1),
        ("select", f"{name} ({found}) "),
        ("exist", "?", 3),
        ("and", "", 2, 4),
    ]
    return f"Are there both a {first.color} {first.name} and a {name}?", _yes_or_no(found != "-"), "logical", steps


_TEMPLATES = [_query_color, _query_name, _verify_color, _verify_relation, _choose_color, _same_color, _exist_both]
