"""Modules that point at regions."""

from functools import partial

from nmn_core import Register, hookimpl
from nmn_plugins.modules.attention.declaring import ATTRIBUTE, ONE, POSITION, RELATION, TWO, TYPE, declare
from nmn_schemas import Slot, ValueTypeSpec

nmn_interface = 1
module = partial(declare, __name__)
unary = partial(module, inputs=ONE)


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ValueTypeSpec(
            name="attention",
            summary="Each region's membership, from 0 to 1.",
            handler=f"{__name__}.value:Attention",
            truth=frozenset,
        ),
        module("Select", "The objects with this name.", "{name}", slots=(Slot(name="name", domain="name"),)),
        module("Scene", "The image as a whole.", "scene"),
        unary("FilterAttr", "Those that have the attribute.", "{attribute} {0}", slots=(ATTRIBUTE,)),
        unary("FilterNot", "Those that lack the attribute.", "non-{attribute} {0}", slots=(ATTRIBUTE,)),
        unary("FilterPos", "Those in that part of the image.", "{0} at the {position}", slots=(POSITION,)),
        unary(
            "RelateSub",
            "The subjects of a relation to the input.",
            "thing {relation} the {0}",
            slots=(RELATION,),
            single=(0,),
        ),
        unary(
            "RelateObj",
            "The objects of the input's relation.",
            "thing that the {0} is {relation}",
            slots=(RELATION,),
            single=(0,),
        ),
        unary(
            "RelateAttr",
            "Other objects that share an attribute with the input.",
            "thing of the same {type} as the {0}",
            slots=(TYPE,),
            single=(0,),
        ),
        module("Fusion", "What is in both inputs.", "{0} that is a {1}", inputs=TWO, symmetric=True),
        module("Union", "What is in either input.", "{0} or {1}", inputs=TWO, symmetric=True),
    )
