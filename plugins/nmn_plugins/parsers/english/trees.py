"""A program as a tree, in which parts that are written alike are equal."""

from collections.abc import Iterator
from typing import NamedTuple

from nmn_schemas import Program, Step


class Tree(NamedTuple):
    module: str
    arguments: tuple[str, ...] = ()
    inputs: tuple["Tree", ...] = ()

    def joined_by(self, *modules: str) -> Iterator["Tree"]:
        """The parts that these modules join, however they are nested."""
        if self.module not in modules:
            yield self
            return
        for source in self.inputs:
            yield from source.joined_by(*modules)


def trees_of(program: Program) -> list[Tree]:
    """One for each step."""
    trees: list[Tree] = []
    for step in program:
        trees.append(Tree(step.module, step.arguments, tuple(trees[source] for source in step.inputs)))
    return trees


def program_of(tree: Tree) -> Program:
    """Equal parts become one step."""
    places: dict[Step, int] = {}
    _place(tree, places)
    return tuple(places)


def _place(tree: Tree, places: dict[Step, int]) -> int:
    step = Step(tree.module, tree.arguments, tuple(_place(source, places) for source in tree.inputs))
    return places.setdefault(step, len(places))
