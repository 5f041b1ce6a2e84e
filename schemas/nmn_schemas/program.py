"""Programs: typed graphs of steps."""

import re
from collections.abc import Collection, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

from nmn_schemas.declarations import ModuleSpec
from nmn_schemas.errors import NmnError, suggest
from nmn_schemas.limits import MAX_ARGUMENT_CHARACTERS, MAX_DEPTH, MAX_STEPS
from nmn_schemas.words import NUMBERS, normal_word


class Step(NamedTuple):
    module: str
    arguments: tuple[str, ...] = ()
    inputs: tuple[int, ...] = ()


# Each step follows its inputs, left to right, and the last one gives the result.
Program = tuple[Step, ...]


class ProgramBuilder:
    """Collects steps, and apart from them what the dataset says of their true objects."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.objects: dict[int, tuple[str, ...]] = {}
        self._depths: list[int] = []

    def add(
        self,
        module: str,
        arguments: Sequence[str] = (),
        inputs: Sequence[int] = (),
        objects: Sequence[str] | None = None,
    ) -> int:
        """Adds a step and returns the number by which later steps take it as input."""
        depth = 1 + max([self._depths[source] for source in inputs], default=0)
        if depth > MAX_DEPTH or len(self.steps) == MAX_STEPS:
            raise NmnError(f"a program may have {MAX_STEPS} steps, nested {MAX_DEPTH} deep; this one has more")
        if objects is not None:
            self.objects[len(self.steps)] = tuple(objects)
        self._depths.append(depth)
        self.steps.append(Step(module, tuple(map(normal_word, arguments)), tuple(inputs)))
        return len(self.steps) - 1

    def finish(self, result: int = -1) -> tuple[Program, dict[int, tuple[str, ...]]]:
        """The steps that lead to `result`, in program order, and their objects."""
        if not self.steps:
            raise NmnError("the program has no steps")
        program, places = _in_order(self.steps, result % len(self.steps))
        return program, {places[step]: ids for step, ids in self.objects.items() if step in places}


def _in_order(steps: Sequence[Step], result: int) -> tuple[Program, dict[int, int]]:
    ordered: list[Step] = []
    places: dict[int, int] = {}
    _visit(result, steps, ordered, places)
    return tuple(ordered), places


def _visit(index: int, steps: Sequence[Step], ordered: list[Step], places: dict[int, int]) -> int:
    """Not a closure, which would leave a reference cycle behind for every program."""
    if index not in places:
        step = steps[index]
        inputs = step.inputs and tuple([_visit(source, steps, ordered, places) for source in step.inputs])
        places[index] = len(ordered)
        ordered.append(step if inputs == step.inputs else Step(step.module, step.arguments, inputs))
    return places[index]


def check_program(
    program: Program, modules: Mapping[str, ModuleSpec], final: Collection[str] = ("answer",), noisy: bool = False
) -> Program:
    """Type-checks a program, and returns it with module names spelt as declared. It must end in a `final` type.

    A `noisy` dataset may have stray words in closed slots.
    """
    checked: list[Step] = []
    outputs: list[str] = []
    for step in program:
        spec = modules.get(step.module) or _find_module(step.module, modules)
        if len(step.arguments) != len(spec.slots) or len(step.inputs) != len(spec.inputs):
            raise NmnError(
                f"{spec.name} got {len(step.arguments)} argument(s) and {len(step.inputs)} input(s); "
                f"write it as {spec.signature}"
            )
        for slot, argument in zip(spec.slots, step.arguments, strict=True):
            if not 0 < len(argument) <= MAX_ARGUMENT_CHARACTERS:
                raise NmnError(f"an argument of {spec.name} must have 1 to {MAX_ARGUMENT_CHARACTERS} characters")
            if (slot.number or slot.closed and not noisy) and (wanted := slot.objection(argument)):
                raise NmnError(f"the {slot.name} of {spec.name} must be {wanted}, and not {argument!r}")
        for source, wanted in zip(step.inputs, spec.inputs, strict=True):
            if not 0 <= source < len(outputs):
                raise NmnError(f"{spec.name} takes step {source}, which does not come before it")
            if outputs[source] != wanted:
                raise NmnError(
                    f"{spec.name} needs {wanted}, but {checked[source].module} gives {outputs[source]}; "
                    f"write it as {spec.signature}"
                )
        checked.append(step if step.module == spec.name else step._replace(module=spec.name))
        outputs.append(spec.output)
    if final and outputs[-1] not in final:
        result = " or ".join(final)
        enders = [spec.name for spec in modules.values() if spec.output in final and spec.inputs == (outputs[-1],)]
        remedy = f"; wrap it in a module such as {min(enders, key=lambda n: len(modules[n].slots))}" if enders else ""
        raise NmnError(f"the program must end in {result}, but {checked[-1].module} gives {outputs[-1]}{remedy}")
    return tuple(checked)


def _find_module(name: str, modules: Mapping[str, ModuleSpec]) -> ModuleSpec:
    for spec in modules.values():
        if spec.name.lower() == name.lower():
            return spec
    raise NmnError(f"there is no module {name!r} here. {suggest(name, modules) or 'See `nmn modules list`.'}")


def canonical(program: Program, modules: Mapping[str, ModuleSpec]) -> Program:
    """The program with its options, and the inputs of symmetric modules, in one fixed order."""
    steps: list[Step] = []
    keys: list[str] = []
    moved = False
    for step in program:
        spec = modules[step.module]
        arguments, inputs = step.arguments, step.inputs
        if spec.symmetric:
            order = sorted(range(len(inputs)), key=lambda place: keys[step.inputs[place]])
            inputs = tuple(inputs[place] for place in order)
            moved |= inputs != step.inputs
            # An argument that names an input moves with it.
            naming = {slot.names_input: word for slot, word in zip(spec.slots, arguments, strict=True)}
            arguments = tuple(
                word if slot.names_input is None else naming[order[slot.names_input]]
                for slot, word in zip(spec.slots, arguments, strict=True)
            )
        steps.append(sorted_options(Step(step.module, arguments, inputs), spec))
        key = f"{step.module}{steps[-1].arguments}{[keys[source] for source in inputs]}"
        keys.append(key if len(key) < 1000 else blake2b(key.encode()).hexdigest())
    return _in_order(steps, len(steps) - 1)[0] if moved else tuple(steps)


def sorted_options(step: Step, spec: ModuleSpec) -> Step:
    """The step with its free options in alphabetical order. GQA lists the right one first."""
    if len(spec.slots) < 2:
        return step
    free = [slot.option and slot.names_input is None for slot in spec.slots]
    options = iter(sorted(word for word, is_free in zip(step.arguments, free, strict=True) if is_free))
    arguments = tuple(next(options) if is_free else word for word, is_free in zip(step.arguments, free, strict=True))
    return Step(step.module, arguments, step.inputs)


def possible_answer(answer: str, last: Step, spec: ModuleSpec, check_options: bool = True) -> str | None:
    """The answer as a program's last step would spell it, or None if that step cannot give it."""
    if spec.answers and not re.fullmatch(spec.answers, answer):
        answer = NUMBERS.get(answer, answer)
        return answer if re.fullmatch(spec.answers, answer) else None
    if not check_options or not (options := spec.option_answers(last.arguments)) or answer in options:
        return answer
    written = [word for slot, word in zip(spec.slots, last.arguments, strict=True) if slot.option]
    return options[written.index(answer)] if answer in written else None
