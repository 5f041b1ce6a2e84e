"""Mends programs that have the right parts in the wrong arrangement, where no other wording gets the right one."""

import re
from functools import reduce

from nmn_plugins.parsers.english.logic_words import PHRASE
from nmn_plugins.parsers.english.trees import Tree, program_of, trees_of
from nmn_schemas import Program

# Nobody asks a question so. "Is there a cup and a hat?" may be one, and must then need both.
_SURELY_A_PHRASE = re.compile(rf"{PHRASE} (?:the|all|every) ")


def repaired(text: str, program: Program) -> Program:
    if program[-1].module == "Pick":
        mended = _ranking_of_the_options(trees_of(program))
    elif _SURELY_A_PHRASE.match(text):
        mended = _phrases_united(trees_of(program)[-1])
    else:
        return program
    return program_of(mended) if mended else program


def _joined(module: str, parts: list[Tree]) -> Tree:
    return reduce(lambda one, other: Tree(module, (), (one, other)), parts)


def _exists(objects: Tree) -> Tree:
    return Tree("Exist", (), (objects,))


def _phrases_united(answer: Tree) -> Tree | None:
    """The phrase "the hats and the shoes" points at both."""
    claims = [claim for source in answer.inputs for claim in source.joined_by("And", "Or")]
    if len(claims) < 2 or any(claim.module != "Exist" for claim in claims):
        return None
    return answer._replace(inputs=(_exists(_joined("Union", [claim.inputs[0] for claim in claims])),))


def _ranking_of_the_options(trees: list[Tree]) -> Tree | None:
    """For "Which is biggest, A, B or C?", the network ranks A alone."""
    names = [Tree("Select", tree.arguments) for tree in trees if tree.module == "Option"]
    ranking = next((tree for tree in trees if tree.module == "Extreme" and tree.inputs[0] in names), None)
    if ranking is None or any(tree.module.startswith(("Filter", "Relate", "Verify")) for tree in trees):
        return None
    winner = ranking._replace(inputs=(_joined("Union", names),))
    options = [Tree("Option", name.arguments, (_exists(_joined("Fusion", [winner, name])),)) for name in names]
    return Tree("Pick", (), (_joined("Either", options),))
