"""Reads GQA's "Which is larger, the cat or the dog?" as the name of the largest of the two."""

from nmn_core import hookimpl
from nmn_schemas import OperationSpec

nmn_interface = 1


def choose_larger(builder, argument, inputs):
    largest = builder.add("Superlative", ["largest"], [builder.add("Union", [], inputs)])
    return builder.add("QueryName", [], [largest])


@hookimpl
def nmn_register(register):
    register(OperationSpec(dataset="gqa", operation="choose larger", module="Superlative", convert=choose_larger))
