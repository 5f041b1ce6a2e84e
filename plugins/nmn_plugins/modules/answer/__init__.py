"""Modules that end a program."""

from functools import partial
from typing import Any

from nmn_core import Register, hookimpl
from nmn_plugins.modules.answer.symbolic import relation_answer
from nmn_plugins.modules.attention.declaring import ONE, POSITIONS, SIDES, TWO, TYPE, declare
from nmn_schemas import Slot, ValueTypeSpec

nmn_interface = 1
module = partial(declare, __name__)
unary = partial(module, inputs=ONE, single=(0,))
binary = partial(module, inputs=TWO, single=(0, 1))


def options(**fields: Any) -> tuple[Slot, Slot]:
    return Slot(name="first", option=True, **fields), Slot(name="second", option=True, **fields)


AXES = ("horizontal", "vertical")
WORDS = "(?!(yes|no|nan)$).+"  # pandas writes a missing answer as "nan"


@hookimpl
def nmn_register(register: Register) -> None:
    relations = options(
        domain="relation", values=("to the left of", "to the right of", "above", "below"), answer=relation_answer
    )
    compared = (
        Slot(name="comparative", domain="word", values=("larger", "smaller")),
        Slot(name="first", domain="name", option=True, names_input=0),
        Slot(name="second", domain="name", option=True, names_input=1),
    )
    axis = Slot(name="axis", domain="word", values=AXES, closed=AXES)
    register(
        ValueTypeSpec(
            name="answer",
            summary="A distribution over the answers.",
            handler=f"{__name__}.value:Answer",
            truth=str,
            final=True,
        ),
        unary(
            "ChooseName",
            "Which of two names the input has.",
            "is the {0} a {first} or a {second}",
            slots=options(domain="name"),
        ),
        unary(
            "ChooseAttr",
            "Which of two attributes the input has.",
            "does the {0} look {first} or {second}",
            slots=options(domain="attribute"),
        ),
        unary(
            "ChoosePos",
            "Which of two parts of the image the input is in.",
            "is the {0} on the {first} or the {second}",
            slots=options(domain="word", values=SIDES, closed=POSITIONS),
        ),
        binary(
            "ChooseRel",
            "Which of two relations the first input has to the second.",
            "is the {0} {first} or {second} the {1}",
            slots=relations,
        ),
        binary(
            "Compare",
            "The name of the input that wins a comparison.",
            "which is {comparative}, the {0} or the {1}",
            slots=compared,
            symmetric=True,
        ),
        binary(
            "Common",
            "The type of attribute that two objects share.",
            "what do the {0} and the {1} have in common",
            symmetric=True,
        ),
        unary("QueryName", "The input's name.", "what is the {0} called", answers=WORDS),
        unary(
            "QueryAttr", "The input's attribute of this type.", "what {type} is the {0}", slots=(TYPE,), answers=WORDS
        ),
        unary(
            "QueryPos",
            "The side of the image that the input is on.",
            "what is the {axis} position of the {0}",
            slots=(axis,),
            answers="|".join(POSITIONS),
        ),
        module("Count", "The number of objects.", "how many times does a {0} appear", inputs=ONE, answers=r"\d+"),
        module("AnswerLogic", "A boolean as yes or no.", "{0}", inputs=("boolean",), answers="yes|no"),
    )
