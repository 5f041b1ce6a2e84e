"""The demo's scenes, and their pictures."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from nmn_schemas import DIRECTIONS, GraphObject, SceneGraph

SIDE = 160
CELLS = 4
CELL = SIDE // CELLS
SHAPES = {
    "circle": "round shape",
    "ring": "round shape",
    "square": "polygon",
    "triangle": "polygon",
    "diamond": "polygon",
    "cross": "symbol",
    "star": "symbol",
}
COLORS = {
    "red": (225, 45, 45),
    "green": (40, 165, 65),
    "blue": (45, 85, 230),
    "yellow": (240, 205, 30),
    "purple": (160, 55, 205),
    "cyan": (30, 200, 215),
}
SIZES = {"small": 22, "large": 34}
PATTERNS = ("solid", "striped")
WEATHERS = {"sunny": (246, 242, 226), "cloudy": (196, 200, 206), "stormy": (132, 136, 148)}
# In the CoGenT-style split, these shapes take one half of the colours in training and the other half in the test.
COGENT_SHAPES = {"square": 0, "circle": 1, "triangle": 0, "star": 1}


def draw_scene(image: str, random: np.random.Generator, cogent_split: str | None) -> SceneGraph:
    def pick(options: Iterable[str]) -> str:
        words = list(options)
        return words[random.integers(len(words))]

    cells = [divmod(int(cell), CELLS) for cell in random.choice(CELLS**2, random.integers(3, 8), replace=False)]
    objects = []
    for index, cell in enumerate(cells):
        name, size, colors = pick(SHAPES), pick(SIZES), list(COLORS)
        if cogent_split and name in COGENT_SHAPES:
            colors = colors[(COGENT_SHAPES[name] + (cogent_split == "test")) % 2 :: 2]
        side = SIZES[size] + int(random.integers(-1, 2))
        left, top = (place * CELL + (CELL - side) // 2 + int(random.integers(-2, 3)) for place in cell)
        relations = {
            relation: [str(other) for other, there in enumerate(cells) if sign * (cell[axis] - there[axis]) > 0]
            for relation, (axis, sign) in DIRECTIONS.items()
        }
        objects.append(
            GraphObject(
                id=str(index),
                name=name,
                box=(left, top, left + side, top + side),
                attributes={"color": pick(colors), "size": size, "pattern": pick(PATTERNS)},
                categories=[SHAPES[name]],
                relations={relation: others for relation, others in relations.items() if others},
            )
        )
    return SceneGraph(image=image, width=SIDE, height=SIDE, objects=objects, attributes={"weather": pick(WEATHERS)})


def render(graph: SceneGraph) -> Image.Image:
    assert isinstance(graph.attributes, dict)
    picture = Image.new("RGB", (SIDE, SIDE), WEATHERS[graph.attributes["weather"]])
    for each in graph.objects:
        assert isinstance(each.attributes, dict)
        left, top, right, _ = map(int, each.box)
        paint = np.full((right - left, right - left, 3), COLORS[each.attributes["color"]], np.uint8)
        if each.attributes["pattern"] == "striped":
            paint[np.arange(len(paint)) % 4 < 2] //= 2
        picture.paste(Image.fromarray(paint), (left, top), _outline(each.name, right - left))
    return picture


@cache
def _outline(shape: str, side: int) -> Image.Image:
    """Drawn large and scaled down, for smooth edges."""
    large = 4 * side
    mask = Image.new("L", (large, large))
    pen = ImageDraw.Draw(mask)
    if shape in ("circle", "ring"):
        pen.ellipse((0, 0, large, large), fill=255 * (shape == "circle"), outline=255, width=large // 4)
    elif shape == "cross":
        pen.rectangle((large / 3, 0, 2 * large / 3, large), fill=255)
        pen.rectangle((0, large / 3, large, 2 * large / 3), fill=255)
    else:
        angles, radii = np.arange(10) * np.pi / 5, np.resize([0.55, 0.24], 10)
        corners: dict[str, list[tuple[float, float]]] = {
            "square": [(0, 0), (1, 0), (1, 1), (0, 1)],
            "triangle": [(0.5, 0), (1, 1), (0, 1)],
            "diamond": [(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)],
            "star": list(zip(0.5 + radii * np.sin(angles), 0.55 - radii * np.cos(angles), strict=True)),
        }
        pen.polygon([(x * large, y * large) for x, y in corners[shape]], fill=255)
    return mask.resize((side, side), Image.Resampling.BOX)
