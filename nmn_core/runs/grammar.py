"""Writes programs one choice at a time, so that a decoder can only write complete, well-typed ones.

A program is spelt from its result down: a module, then each of its arguments as a word, then each of its inputs. In
place of a module an input may be `^k`, the k-th latest finished step of the wanted type, which is how a step is used
twice. So `x = Select[cup]; And(VerifyAttr[red](x), Exist(x))` is `And VerifyAttr red Select cup Exist ^1`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nmn_schemas import MAX_STEPS, ModuleSpec, NmnError, Program, Slot, Step
from nmn_schemas.limits import MAX_DEPTH

Choice = int | str  # an index into `Grammar.symbols`, or an argument


class _Size(NamedTuple):
    steps: int
    depth: int


class Grammar:
    def __init__(self, modules: Mapping[str, ModuleSpec], max_steps: int = MAX_STEPS, result: str = "answer") -> None:
        self.modules, self.max_steps, self.result = dict(modules), min(max_steps, MAX_STEPS), result
        self.specs = [modules[name] for name in sorted(modules)]
        self.symbols = [spec.name for spec in self.specs] + [f"^{back}" for back in range(1, self.max_steps)]
        # Where a choice can be made: at the root, or at (module, one of its slots or inputs).
        self.places = [("", 0)]
        self._first_place: dict[str, int] = {}
        for spec in self.specs:
            self._first_place[spec.name] = len(self.places)
            self.places += [(spec.name, at) for at in range(len(spec.slots) + len(spec.inputs))]
        self._numbers = {spec.name: number for number, spec in enumerate(self.specs)}
        self._smallest: dict[str, _Size] = {}  # per type, the smallest program that gives it
        for _ in self.specs:
            for spec in self.specs:
                if size := self._size(spec):
                    self._smallest[spec.output] = min(size, self._smallest.get(spec.output, size))
        if result not in self._smallest or self._smallest[result].steps > self.max_steps:
            raise NmnError(f"No program of up to {self.max_steps} steps gives {result} with these modules.")
        self._makers: dict[str, list[tuple[int, _Size]]] = {}
        for number, spec in enumerate(self.specs):
            if size := self._size(spec):
                self._makers.setdefault(spec.output, []).append((number, size))

    def _size(self, spec: ModuleSpec) -> _Size | None:
        if any(wanted not in self._smallest for wanted in spec.inputs):
            return None
        sizes = [self._smallest[wanted] for wanted in spec.inputs]
        return _Size(1 + sum(size.steps for size in sizes), 1 + max((size.depth for size in sizes), default=0))

    def start(self) -> "Draft":
        return Draft(self)

    def spell(self, program: Program) -> list[Choice]:
        """The choices that write a well-typed program."""
        choices: list[Choice] = []
        finished: dict[str, list[int]] = {}

        def visit(index: int) -> None:
            step = program[index]
            alike = finished.setdefault(self.modules[step.module].output, [])
            if index in alike:
                choices.append(len(self.specs) + alike[::-1].index(index))
                return
            choices.extend([self._numbers[step.module], *step.arguments])
            for source in step.inputs:
                visit(source)
            alike.append(index)

        visit(len(program) - 1)
        return choices

    def read(self, choices: Iterable[Choice]) -> Program:
        draft = self.start()
        for choice in choices:
            draft.add(choice)
        return draft.program


@dataclass(slots=True)
class _OpenStep:
    spec: ModuleSpec
    arguments: list[str] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)


class Draft:
    """A program being written. Until it is `done`, `add` a word where `slot` is set, else one of `allowed()`."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self._open: list[_OpenStep] = []
        self._steps: list[Step] = []
        self._depths: list[int] = []
        self._finished: dict[str, list[int]] = {}
        self._spare = grammar.max_steps - grammar._smallest[grammar.result].steps  # beyond the shortest ending

    @property
    def done(self) -> bool:
        return bool(self._steps) and not self._open

    @property
    def program(self) -> Program:
        if not self.done:
            raise ValueError("the program is not complete")
        return tuple(self._steps)

    @property
    def slot(self) -> Slot | None:
        """The argument that comes next, if one does."""
        if self._open and len((step := self._open[-1]).arguments) < len(step.spec.slots):
            return step.spec.slots[len(step.arguments)]
        return None

    @property
    def place(self) -> int:
        """What the next choice fills, as an index into `Grammar.places`. A decoder does well to be told."""
        if not self._open:
            return 0
        step = self._open[-1]
        return self.grammar._first_place[step.spec.name] + len(step.arguments) + len(step.inputs)

    @property
    def _wanted(self) -> str:
        return self._open[-1].spec.inputs[len(self._open[-1].inputs)] if self._open else self.grammar.result

    def allowed(self) -> list[int]:
        """The symbols after which the program can still be finished within the limits. Empty at a slot."""
        if self.done or self.slot:
            return []
        grammar, wanted = self.grammar, self._wanted
        steps, depth = self._spare + grammar._smallest[wanted].steps, MAX_DEPTH - len(self._open)
        modules = [number for number, size in grammar._makers[wanted] if size.steps <= steps and size.depth <= depth]
        latest_first = enumerate(reversed(self._finished.get(wanted, ())), len(grammar.specs))
        return modules + [number for number, index in latest_first if self._depths[index] <= depth]

    def add(self, choice: Choice) -> None:
        grammar = self.grammar
        if not (self.slot if isinstance(choice, str) else choice in self.allowed()):
            raise ValueError(f"the grammar does not allow {choice!r} here")
        if isinstance(choice, str):
            self._open[-1].arguments.append(choice)
        elif choice < len(grammar.specs):
            spec = grammar.specs[choice]
            inputs = sum(grammar._smallest[wanted].steps for wanted in spec.inputs)
            self._spare += grammar._smallest[spec.output].steps - 1 - inputs
            self._open.append(_OpenStep(spec))
        else:
            self._spare += grammar._smallest[self._wanted].steps
            self._open[-1].inputs.append(self._finished[self._wanted][len(grammar.specs) - choice - 1])
        self._close_full_steps()

    def _close_full_steps(self) -> None:
        while self._open and not self.slot and len((step := self._open[-1]).inputs) == len(step.spec.inputs):
            index = len(self._steps)
            self._open.pop()
            self._steps.append(Step(step.spec.name, tuple(step.arguments), tuple(step.inputs)))
            self._depths.append(1 + max((self._depths[source] for source in step.inputs), default=0))
            self._finished.setdefault(step.spec.output, []).append(index)
            if self._open:
                self._open[-1].inputs.append(index)
