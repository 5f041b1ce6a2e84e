"""Converts CLEVR's functional programs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from nmn_schemas import NmnError, Program, ProgramBuilder, normal_word, suggest

ATTRIBUTE_TYPES = ("color", "material", "shape", "size")
RELATIONS = {"left": "to the left of", "right": "to the right of", "front": "in front of", "behind": "behind"}


class Function(NamedTuple):
    module: str
    arguments: tuple[str, ...] = ()  # those that its name implies
    compares: str | None = None  # its inputs are steps of this function, whose own inputs it takes


FUNCTIONS = {
    "scene": Function("AllObjects"),
    "relate": Function("RelateSub"),
    "intersect": Function("Fusion"),
    "union": Function("Union"),
    "exist": Function("Exist"),
    "count": Function("Count"),
    "equal_integer": Function("CountEqual", compares="count"),
    "less_than": Function("CountLess", compares="count"),
    "greater_than": Function("CountMore", compares="count"),
    **{f"filter_{name}": Function("FilterAttr") for name in ATTRIBUTE_TYPES},
    **{f"query_{name}": Function("QueryAttr", (name,)) for name in ATTRIBUTE_TYPES},
    **{f"same_{name}": Function("RelateAttr", (name,)) for name in ATTRIBUTE_TYPES},
    **{f"equal_{name}": Function("Same", (name,), f"query_{name}") for name in ATTRIBUTE_TYPES},
}


def convert(
    steps: list[dict[str, Any]], taken_over: Mapping[str, Callable[..., int]], output_of: Callable[[str], str]
) -> tuple[Program, dict[str, str]]:
    """The program, and the types of the attributes that it filters by."""
    builder, types = ProgramBuilder(), dict[str, str]()
    names: list[str] = []
    results: list[int] = []
    for step in steps:
        name = normal_word(step.get("function") or step["type"])
        words = [normal_word(word) for word in step.get("value_inputs") or step.get("side_inputs") or ()]
        sources = [int(source) for source in step["inputs"]]
        if stray := [source for source in sources if not 0 <= source < len(results)]:
            raise NmnError(f"step {len(results)} ({name}) takes step {stray[0]}, which does not come before it")
        inputs = [results[source] for source in sources]
        if name in taken_over:
            results.append(taken_over[name](builder, ",".join(words), inputs))
        elif name == "unique" and len(inputs) == 1:
            results.append(inputs[0])  # An attention on one object is still an attention.
        else:
            function = _function(name, [names[source] for source in sources])
            if function.compares:
                inputs = [source for each in inputs for source in builder.steps[each].inputs]
            if name == "relate":
                words = [RELATIONS.get(word, word) for word in words]
            elif name.startswith("filter_"):
                types |= dict.fromkeys(words, name.removeprefix("filter_"))
            results.append(builder.add(function.module, [*function.arguments, *words], inputs))
        names.append(name)
    result = results[-1]
    if output_of(builder.steps[result].module) == "boolean":
        result = builder.add("AnswerLogic", inputs=[result])
    return builder.finish(result)[0], types


def _function(name: str, inputs: list[str]) -> Function:
    if name not in FUNCTIONS:
        raise NmnError(f"CLEVR has no function {name!r} of {len(inputs)} input(s). {suggest(name, FUNCTIONS)}")
    function = FUNCTIONS[name]
    if function.compares and inputs != [function.compares] * 2:
        raise NmnError(f"{name} compares two steps of {function.compares}, not {' and '.join(inputs) or 'none'}")
    return function
