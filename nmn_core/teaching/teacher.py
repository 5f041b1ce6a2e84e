"""The teacher: each step's true output, from the symbolic bodies, the dataset's object ids and the answer."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from nmn_core.base.registry import registry, symbolic_body
from nmn_schemas import Example, ModuleSpec, Program, Scene, ValueTypeSpec


class StepTruths(NamedTuple):
    truths: list[Any]  # per step; None is unknown
    possible: list[Any]  # the same without the dataset's ids: objects here but not in the truth get no loss
    own_answer: str | None  # what the teacher answers without reading the answer


class Teacher:
    def __init__(self, modules: Mapping[str, ModuleSpec]) -> None:
        self.modules = modules
        self.bodies = {name: symbolic_body(spec) for name, spec in modules.items() if spec.symbolic}
        self.choices = {name: registry().get(ValueTypeSpec, spec.output).choices for name, spec in modules.items()}

    def teach(self, example: Example, scene: Scene | None, weak: bool = False) -> StepTruths:
        """A `weak` scene is a detector's guess: it lists only some objects, and is often wrong about the rest."""
        program = example.program or ()
        truths = self.execute(program, scene, {} if weak else example.objects, weak)
        possible = self.execute(program, scene, {}, weak) if example.objects and not weak else list(truths)
        own_answer = truths[-1] if truths else None
        if example.answer is not None and program:
            self._reconcile(program, truths, example.answer, keep_first_steps=weak)
        return StepTruths(truths, possible, own_answer)

    def execute(
        self, program: Program, scene: Scene | None, objects: Mapping[int, tuple[str, ...]], weak: bool = False
    ) -> list[Any]:
        if scene is None:
            return [None] * len(program)
        truths: list[Any] = []
        for index, (module, arguments, sources) in enumerate(program):
            inputs = [truths[source] for source in sources]
            ids = objects.get(index)
            truth = None
            if ids is not None and all(identifier in scene.by_id for identifier in ids):
                truth = frozenset([scene.by_id[identifier] for identifier in ids])
            elif module in self.bodies and None not in inputs:
                truth = self.bodies[module](scene, *inputs, *arguments)
            truths.append(None if weak and truth == frozenset() else truth)
        return truths

    def _reconcile(self, program: Program, truths: list[Any], answer: str, keep_first_steps: bool) -> None:
        """Works back from the answer. What it implies is true, and what led to a contradiction is unknown."""
        implied: dict[int, Any] = {len(program) - 1: answer}
        doubted: set[int] = set()
        for index in reversed(range(len(program))):
            step = program[index]
            if index in implied:
                if truths[index] is not None and truths[index] != implied[index]:
                    doubted.update(step.inputs)
                truths[index] = implied[index]
                implied |= self._implied_inputs(program, index, truths)
            elif index in doubted:
                doubted.update(step.inputs)
                if step.inputs or not keep_first_steps:
                    truths[index] = None

    def _implied_inputs(self, program: Program, index: int, truths: list[Any]) -> dict[int, Any]:
        """And is true only if both inputs are. This finds such facts for any module whose inputs have few values."""
        module, arguments, sources = program[index]
        choices = [self.choices[program[source].module] for source in sources]
        if not sources or not all(choices) or module not in self.bodies:
            return {}
        # A module over such values alone has no use for the scene.
        fitting = [each for each in product(*choices) if self.bodies[module](None, *each, *arguments) == truths[index]]
        settled = zip(sources, zip(*fitting, strict=True), strict=False)
        return {source: values[0] for source, values in settled if len(set(values)) == 1}
