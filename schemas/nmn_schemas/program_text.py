"""The text form of programs: `cup = Select[cup]; AnswerLogic(And(VerifyAttr[red](cup), Exist(cup)))`."""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import NoReturn, TypeVar

from nmn_schemas.errors import NmnError
from nmn_schemas.limits import MAX_DEPTH, MAX_PROGRAM_CHARACTERS
from nmn_schemas.program import Program, ProgramBuilder, Step

_NAME = re.compile(r"[A-Za-z_]\w*")
_DEFINITION = re.compile(r"([A-Za-z_]\w*)\s*=")
_BARE = re.compile(r'[^,\[\]"]+')
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_SPACE = re.compile(r"\s*")
Item = TypeVar("Item")


def format_program(program: Program) -> str:
    uses = Counter(source for step in program for source in step.inputs)
    texts: list[str] = []
    definitions: list[str] = []
    for index, step in enumerate(program):
        text = step.module
        if step.arguments:
            words = (word if _BARE.fullmatch(word) else json.dumps(word, ensure_ascii=False) for word in step.arguments)
            text += f"[{', '.join(words)}]"
        if step.inputs:
            text += f"({', '.join(texts[source] for source in step.inputs)})"
        if uses[index] > 1:
            name = f"x{len(definitions) + 1}"
            definitions.append(f"{name} = {text}")
            text = name
        texts.append(text)
    return "; ".join([*definitions, texts[-1]])


def format_step(step: Step) -> str:
    """The module and its arguments, without its inputs."""
    return format_program((step._replace(inputs=()),))


def parse_program(text: str) -> Program:
    """Reads the text form. Types are checked separately, by `check_program`."""
    if len(text) > MAX_PROGRAM_CHARACTERS:
        raise NmnError(f"a program's text may have {MAX_PROGRAM_CHARACTERS:,} characters; this has {len(text):,}")
    return _Reader(text).program()


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.place = 0
        self.builder = ProgramBuilder()
        self.names: dict[str, int] = {}
        self.unused: dict[str, int] = {}

    def program(self) -> Program:
        while definition := self.match(_DEFINITION):
            name = definition[1].lower()
            if name in self.names:
                self.fail(f"{name!r} is defined twice", definition.start())
            self.names[name] = self.step(1)
            self.unused[name] = definition.start()
            self.expect(";")
        result = self.step(1)
        self.take(";")
        if self.place < len(self.text):
            self.fail("expected the end of the program")
        for name, place in self.unused.items():
            self.fail(f"{name!r} is never used", place)
        return self.builder.finish(result)[0]

    def step(self, depth: int) -> int:
        if depth > MAX_DEPTH:
            self.fail(f"programs may nest {MAX_DEPTH} deep")
        name = self.match(_NAME) or self.fail("expected a module's name")
        arguments = self.items("[", "]", self.argument)
        inputs = self.items("(", ")", lambda: self.step(depth + 1))
        if not arguments and not inputs and name[0].lower() in self.names:
            self.unused.pop(name[0].lower(), None)
            return self.names[name[0].lower()]
        try:
            return self.builder.add(name[0], arguments, inputs)
        except NmnError as error:
            self.fail(str(error), name.start())

    def argument(self) -> str:
        if quoted := self.match(_QUOTED):
            try:
                return json.loads(quoted[0]).encode().decode()  # Encoding refuses a lone surrogate.
            except ValueError:
                self.fail("this quoted argument has a bad escape", quoted.start())
        return (self.match(_BARE) or self.fail("expected an argument"))[0]

    def items(self, opening: str, closing: str, read: Callable[[], Item]) -> list[Item]:
        if not self.take(opening) or self.take(closing):
            return []
        items = [read()]
        while self.take(","):
            items.append(read())
        self.expect(closing)
        return items

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self.skip_space()
        if found := pattern.match(self.text, self.place):
            self.place = found.end()
        return found

    def take(self, mark: str) -> bool:
        self.skip_space()
        found = self.text.startswith(mark, self.place)
        self.place += found
        self.skip_space()
        return found

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            self.fail(f"expected {mark!r}")

    def skip_space(self) -> None:
        if space := _SPACE.match(self.text, self.place):
            self.place = space.end()

    def fail(self, problem: str, place: int | None = None) -> NoReturn:
        place = self.place if place is None else place
        raise NmnError(f"{problem} at character {place + 1} of the program, after {self.text[:place][-30:]!r}")
