"""Modules for what people ask beyond GQA: numbers, negation, "all", rankings and choices among many."""

import re
from collections.abc import Collection
from numbers import Real
from typing import Any

from nmn_core import Register, hookimpl
from nmn_plugins.modules.reasoning.measures import COMPARATIVES, SUPERLATIVES
from nmn_schemas import BodySpec, ModuleSpec, Slot, ValueTypeSpec

nmn_interface = 1
ONE, TWO = ("attention",), ("attention", "attention")
NUMBERS = ("number", "number")
LOOKING = ("Between", "PartOf")  # Their bodies need a model's own judgement of what is an object.
DEGREE = Slot(name="degree", domain="word", closed=SUPERLATIVES)


def _module(name: str, output: str, summary: str, phrase: str, **fields: Any) -> ModuleSpec:
    function = re.sub(r"\B(?=[A-Z])", "_", name).lower() + "_" * (name in ("Not", "All", "Except"))
    source = "neural" if name in LOOKING else "calculus"
    fields |= {"neural": f"{__name__}.{source}:{name}", "symbolic": f"{__name__}.symbolic:{function}"}
    return ModuleSpec(name=name, output=output, summary=summary, phrase=phrase, gives_way=True, **fields)


def reasoning_bodies(model: str, source: str | None = None, own: Collection[str] = ()) -> list[BodySpec]:
    """A body for each of these modules: that of the calculus, or for those in `own` the model's, from `source`."""
    return [
        BodySpec(
            model=model,
            module=spec.name,
            neural=f"{source if spec.name in own else f'{__name__}.calculus'}:{spec.name}",
            gives_way=True,
        )
        for spec in _modules()
    ]


def _value_type(name: str, summary: str, truth: type) -> ValueTypeSpec:
    handler = f"{__name__}.values:{name.title()}"
    return ValueTypeSpec(name=name, summary=summary, handler=handler, truth=truth, gives_way=True)


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        _value_type("number", "A distribution over numbers.", Real),
        _value_type("choice", "Options, each with its probability of holding.", tuple),
        *_modules(),
    )


def _modules() -> tuple[ModuleSpec, ...]:
    value = Slot(name="value", domain="word", number=True, values=("1", "2", "3", "4"))
    rank = Slot(name="rank", domain="word", number=True, values=("2", "3"))
    comparative = Slot(name="comparative", domain="word", closed=COMPARATIVES)
    option = Slot(name="option", domain="attribute", option=True)
    return (
        _module("Number", "number", "The number as it is written.", "{value}", slots=(value,)),
        _module("Quantity", "number", "How many objects the input holds.", "the count of every {0}", inputs=ONE),
        _module("MoreThan", "boolean", "Whether the first number is greater.", "is {0} more than {1}", inputs=NUMBERS),
        _module("LessThan", "boolean", "Whether the first number is smaller.", "is {0} less than {1}", inputs=NUMBERS),
        _module("AtLeast", "boolean", "Whether the first is no smaller.", "is {0} at least {1}", inputs=NUMBERS),
        _module("AtMost", "boolean", "Whether the first is no greater.", "is {0} at most {1}", inputs=NUMBERS),
        _module("Equal", "boolean", "Whether two numbers are equal.", "is {0} equal to {1}", inputs=NUMBERS),
        _module("Not", "boolean", "Whether the input does not hold.", "is the answer no to: {0}", inputs=("boolean",)),
        _module(
            "All",
            "boolean",
            "Whether the first input holds objects, and all of them are in the second.",
            "is every {0} a {1}",
            inputs=TWO,
        ),
        _module(
            "Exceeds",
            "boolean",
            "Whether the first object beats the second in a comparison.",
            "is the {0} {comparative} than the {1}",
            slots=(comparative,),
            inputs=TWO,
            single=(0, 1),
        ),
        _module(
            "Except", "attention", "What is in the first input and not the second.", "{0} other than a {1}", inputs=TWO
        ),
        _module("Extreme", "attention", "The one that beats the others.", "{degree} {0}", slots=(DEGREE,), inputs=ONE),
        _module(
            "Nth",
            "attention",
            "The one at this rank, from 1, in the order of a degree.",
            "{0} that is number {rank} from the {degree}",
            slots=(rank, DEGREE),
            inputs=ONE,
        ),
        _module(
            "Closest",
            "attention",
            "The one in the first input that is closest to the second.",
            "{0} closest to the {1}",
            inputs=TWO,
            single=(1,),
        ),
        _module(
            "Farthest",
            "attention",
            "The one in the first input that is farthest from the second.",
            "{0} farthest from the {1}",
            inputs=TWO,
            single=(1,),
        ),
        _module(
            "Between",
            "attention",
            "What lies between an object of the first input and another of the second.",
            "thing between the {0} and the {1}",
            inputs=TWO,
            single=(0, 1),
            symmetric=True,
        ),
        _module("PartOf", "attention", "The parts of the input.", "part of the {0}", inputs=ONE, single=(0,)),
        _module(
            "Option",
            "choice",
            "An answer that is right if the input holds.",
            "{option} if yes to: {0}",
            slots=(option,),
            inputs=("boolean",),
        ),
        _module("Either", "choice", "The options of both inputs.", "{0}, or {1}", inputs=("choice", "choice")),
        _module("Pick", "answer", "The option that fits best.", "which is it: {0}", inputs=("choice",)),
    )
