"""Modules that give a probability."""

from functools import partial

from nmn_core import Register, hookimpl
from nmn_plugins.modules.attention.declaring import ATTRIBUTE, ONE, POSITION, RELATION, TWO, TYPE, declare
from nmn_schemas import ValueTypeSpec

nmn_interface = 1
module = partial(declare, __name__)
verify = partial(module, inputs=ONE, single=(0,))
relation = partial(module, inputs=TWO, single=(0,), slots=(RELATION,))
pair = partial(module, inputs=TWO, single=(0, 1), slots=(TYPE,), symmetric=True)
group = partial(module, inputs=ONE, slots=(TYPE,))
logic = partial(module, inputs=("boolean", "boolean"), symmetric=True)


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ValueTypeSpec(
            name="boolean",
            summary="A probability.",
            handler=f"{__name__}.value:Boolean",
            truth=bool,
            choices=(False, True),
        ),
        module("Exist", "Whether the input holds any object.", "is there a {0}", inputs=ONE),
        verify("VerifyAttr", "Whether the input has the attribute.", "is the {0} {attribute}", slots=(ATTRIBUTE,)),
        verify(
            "VerifyPos",
            "Whether the input is in that part of the image.",
            "is the {0} on the {position} side",
            slots=(POSITION,),
        ),
        relation(
            "VerifyRelSub",
            "Whether the second input is the subject of a relation to the first.",
            "is a {1} {relation} the {0}",
        ),
        relation(
            "VerifyRelObj",
            "Whether the second input is the object of the first's relation.",
            "is the {0} {relation} a {1}",
        ),
        pair(
            "Same",
            "Whether two objects share an attribute of this type.",
            "do the {0} and the {1} have the same {type}",
        ),
        pair(
            "Different",
            "Whether two objects differ in this type of attribute.",
            "do the {0} and the {1} differ in {type}",
        ),
        group(
            "SameAll",
            "Whether all the input's objects agree in this type of attribute.",
            "is the {type} the same for every {0}",
        ),
        group("DifferentAll", "Whether the input's objects do not all agree.", "does the {type} vary across every {0}"),
        logic("And", "Whether both inputs hold.", "{0}, and {1}"),
        logic("Or", "Whether either input holds.", "{0}, or {1}"),
    )
