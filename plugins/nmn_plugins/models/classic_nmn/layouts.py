"""Layouts: the paper's rule from a tree of words to modules, and the tree that a dataset's program stands for."""

import re
from typing import NamedTuple

from nmn_plugins.models.classic_nmn import MODULES
from nmn_schemas import Program, ProgramBuilder, Step

# These ask yes or no, but what they compare is in the picture and not in a heat map.
COMPARISONS = ("Same", "Different", "SameAll", "DifferentAll")
READ_AS_PRESENCE = ("Exist", "VerifyAttr", "VerifyPos", "VerifyRelSub", "VerifyRelObj", "And", "Or")


class Node(NamedTuple):
    word: str
    children: tuple["Node", ...] = ()

    def __str__(self) -> str:
        return f"{self.word}({', '.join(map(str, self.children))})" if self.children else self.word


def layout(root: Node, measured: bool) -> Program:
    """Leaves attend, inner nodes re-attend or combine by their arity, and the root measures or classifies."""
    builder = ProgramBuilder()
    added: dict[int, int] = {}  # A node that two others share runs once.

    def combined(word: str, nodes: tuple[Node, ...]) -> int:
        first, *others = map(add, nodes)
        for other in others:
            first = builder.add("Combine", [word], [first, other])
        return first

    def add(node: Node) -> int:
        if id(node) not in added:
            if len(node.children) > 1:
                added[id(node)] = combined(node.word, node.children)
            else:
                inputs = [add(child) for child in node.children]
                added[id(node)] = builder.add("ReAttend" if inputs else "Attend", [node.word], inputs)
        return added[id(node)]

    builder.add(
        "Measure" if measured else "Classify", [root.word], [combined("and", root.children or (Node("thing"),))]
    )
    return builder.finish()[0]


def is_layout(program: Program) -> bool:
    return any(step.module in MODULES for step in program)


def program_layout(program: Program) -> Program:
    """A program over other modules as a layout. A boolean becomes a map that is hot somewhere if it is true."""
    nodes: list[Node] = []
    for step in program[:-1]:
        nodes.append(_node(step, *(nodes[source] for source in step.inputs)))
    root = program[-1]
    if root.module == "AnswerLogic":
        step = program[root.inputs[0]]
        node = nodes[root.inputs[0]]
        if step.module not in COMPARISONS:
            # A module that has no reading here, such as CountMore, gets a measurement of its own.
            return layout(Node("is" if step.module in READ_AS_PRESENCE else node.word, (node,)), measured=True)
        root = step
    inputs = tuple(nodes[source] for source in root.inputs)
    match root.module:
        case "Count":
            return layout(Node("count", inputs), measured=True)
        case "ChooseRel":
            return layout(Node(_name(root), (inputs[0], Node(root.arguments[0], inputs[1:]))), measured=True)
        case "ChooseName" | "ChooseAttr" | "ChoosePos":
            word = _name(Step(root.module))  # The question encoder knows the options.
        case "QueryAttr" | "QueryPos" | "Compare":
            word = root.arguments[0]
        case _:
            word = _name(root)
    return layout(Node(word, (Node("or", inputs),) if len(inputs) > 1 else inputs), measured=False)


def _node(step: Step, *inputs: Node) -> Node:
    match step.module, step.arguments:
        case "Select", (name,):
            return Node(name)
        case "FilterAttr" | "FilterPos" | "VerifyAttr" | "VerifyPos", (word,):
            return Node("and", (*inputs, Node(word)))
        case "FilterNot", (word,):
            return Node("except", (*inputs, Node(word)))
        case "RelateSub", (relation,):
            return Node(relation, inputs)
        case "RelateObj", (relation,):
            return Node(f"inverse {relation}", inputs)
        case "VerifyRelSub" | "VerifyRelObj", _:
            related = _node(step._replace(module=step.module.replace("VerifyRel", "Relate")), inputs[0])
            return Node("and", (inputs[1], related))
        case "Fusion", _:
            return Node("and", inputs)
        case "Union" | "Or", _:
            return Node("or", inputs)
        case "And", _:
            return Node("and", tuple(Node("anywhere", (each,)) for each in inputs))
        case "Exist", _:
            return inputs[0]
    return Node(_name(step), inputs)


def _name(step: Step) -> str:
    """`RelateAttr[color]` is "relate attr color"."""
    return " ".join([re.sub(r"(?<=[a-z])(?=[A-Z])", " ", step.module).lower(), *step.arguments])
