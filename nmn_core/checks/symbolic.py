"""The checks of a module's symbolic body, on random scenes."""

import random
from typing import Any

import numpy as np

from nmn_core.base.registry import registry, symbolic_body
from nmn_core.checks import samples
from nmn_core.checks.suite import Skipped, Suite, check, expect
from nmn_core.network.blueprint import value_types
from nmn_core.network.matching import Alignment
from nmn_schemas import ModuleSpec, Scene, ValueTypeSpec

TRIALS = 120
MOST_OBJECTS = 6


class SymbolicSuite(Suite):
    spec: ModuleSpec

    @check(
        "symbolic body",
        "It is called as `body(scene, *inputs, *arguments)`, also with no objects or several. It returns the output "
        "type's truth (a frozenset of the scene's objects, a bool, a str), or None where the scene does not settle it.",
    )
    def returns_the_declared_type(self) -> None:
        body, output = symbolic_body(self.spec), registry().get(ValueTypeSpec, self.spec.output)
        handler = value_types([output.name], self.config)[output.name]
        # The teacher runs a module over few-valued inputs backwards from the answer, where there may be no scene.
        sceneless = self.spec.inputs and all(registry().get(ValueTypeSpec, name).choices for name in self.spec.inputs)
        draw, known = random.Random(0), 0
        for trial in range(TRIALS):
            scene = samples.scene(1 + trial % MOST_OBJECTS, draw)
            given = _call(self.spec, scene, draw, depth=3)
            if given is None:
                continue
            truth = body(scene, *given)
            expect(truth == body(None if sceneless else scene, *given), "the same call gives two different results")
            if truth is None:
                continue
            known += 1
            expect(
                isinstance(truth, output.truth),
                f"it returns a {type(truth).__name__}, and the truth of {output.name} is a {output.truth.__name__}",
            )
            if isinstance(truth, frozenset):
                expect(truth <= {*scene.objects, scene.whole}, "it returns things that are not the scene's objects")
            alignment = Alignment(scene, np.array([each.box for each in scene.objects], np.float32), handler.matcher)
            target = handler.target(truth, truth, alignment)
            expect(target is None or np.ndim(target) == 1, f"the `target` of {output.name} is not one row of numbers")
        if not known:
            raise Skipped(
                "It gave None on every sample scene, so its type is unchecked. Test it on scenes of your own."
            )


def _call(spec: ModuleSpec, scene: Scene, draw: random.Random, depth: int) -> list[Any] | None:
    """Random inputs and arguments, or None if an input could not be made."""
    inputs = [_truth(registry().get(ValueTypeSpec, name), scene, draw, depth) for name in spec.inputs]
    return None if None in inputs else [*inputs, *samples.arguments(spec, draw)]


def _truth(kind: ValueTypeSpec, scene: Scene, draw: random.Random, depth: int) -> Any:
    if kind.holds_objects:
        return frozenset(draw.sample(scene.objects, min(len(scene.objects), draw.choice([0, 1, 1, 2, 3, 6]))))
    if kind.choices or kind.final:
        return draw.choice(kind.choices or samples.ANSWERS)
    makers = [spec for spec in registry().all(ModuleSpec).values() if spec.output == kind.name and spec.symbolic]
    if not makers or not depth:
        return None
    maker = draw.choice(makers)
    given = _call(maker, scene, draw, depth - 1)
    return None if given is None else symbolic_body(maker)(scene, *given)
