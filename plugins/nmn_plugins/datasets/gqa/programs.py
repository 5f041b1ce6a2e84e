"""Turns GQA's 139 operations into our modules."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from nmn_schemas import NmnError, Program, ProgramBuilder, normal_word

_IDS = re.compile(r"\s*\(([\d,\s-]*)\)$")
_NEGATED = re.compile(r"not\((.*)\)")
_AXES = {"hposition": "horizontal", "vposition": "vertical"}
_LOGIC = {"and": "And", "or": "Or", "exist": "Exist", "common": "Common"}
Ids = list[str] | None


def convert(
    semantic: list[dict[str, Any]], taken_over: Mapping[str, Callable[..., int]], output_of: Callable[[str], str]
) -> tuple[Program, dict[int, tuple[str, ...]], dict[str, str]]:
    """The program, its steps' object ids, and the attribute types that its operations reveal."""
    operations = [normal_word(step["operation"]) for step in semantic]
    sources = [[int(source) for source in step["dependencies"]] for step in semantic]
    # An id on the way to `exist` or `verify rel` names a candidate, which may or may not have the relation.
    doubted = [operation == "verify rel" for operation in operations]
    for index in reversed(range(len(semantic))):
        for source in sources[index]:
            if not 0 <= source < index:
                raise NmnError(f"step {index} depends on step {source}, which does not come before it")
            doubted[source] |= operations[index] == "exist" or doubted[index] and operations[index].startswith("filter")
    converter, results = _Converter(), list[int]()
    for index, (operation, step) in enumerate(zip(operations, semantic, strict=True)):
        argument, ids = _split_ids(normal_word(step["argument"]))
        inputs = [results[source] for source in sources[index]]
        if operation in taken_over:
            results.append(taken_over[operation](converter.builder, argument, inputs))
        else:
            results.append(converter.step(operation, argument, inputs, ids, doubted[index]))
    builder = converter.builder
    if results and output_of(builder.steps[results[-1]].module) == "boolean":
        results.append(builder.add("AnswerLogic", (), results[-1:]))
    return *builder.finish(results[-1] if results else -1), converter.types


def _split_ids(argument: str) -> tuple[str, Ids]:
    if not (found := _IDS.search(argument)):
        return argument, None
    return argument[: found.start()], [each for each in map(str.strip, found[1].split(",")) if each not in ("", "-")]


class _Converter:
    def __init__(self) -> None:
        self.builder = ProgramBuilder()
        self.add = self.builder.add
        self.types: dict[str, str] = {}

    def step(self, operation: str, argument: str, inputs: list[int], ids: Ids, doubted: bool) -> int:
        verb, _, topic = operation.partition(" ")
        if operation == "select":
            return self.add("Scene") if argument == "scene" else self.add("Select", [argument], inputs, ids)
        if operation in _LOGIC:
            return self.add(_LOGIC[operation], (), inputs)
        if operation in ("relate", "verify rel", "choose rel"):
            return self._relation(verb, argument, inputs, ids, doubted)
        if operation == "query":
            if argument in _AXES:
                return self.add("QueryPos", [_AXES[argument]], inputs)
            return (
                self.add("QueryName", (), inputs) if argument == "name" else self.add("QueryAttr", [argument], inputs)
            )
        if verb in ("same", "different"):
            return self.add(verb.title() + "All" * (len(inputs) == 1), [topic or argument], inputs)
        if verb == "choose" and len(inputs) == 2:
            return self.add("Compare", [topic, *map(self._name_of, inputs)], inputs)
        if verb in ("filter", "verify", "choose"):
            return self._attribute(verb, topic, argument, inputs)
        raise NmnError(
            f"the operation {operation!r} is not one of GQA's. Correct it, or add a plugin that takes it over"
        )

    def _attribute(self, verb: str, topic: str, argument: str, inputs: list[int]) -> int:
        negated = _NEGATED.fullmatch(argument) if verb == "filter" else None
        words = [negated[1]] if negated else argument.split("|") if verb == "choose" else [argument]
        if topic in _AXES and not negated:
            return self.add(f"{verb.title()}Pos", words, inputs)
        if (verb, topic) == ("choose", "name"):
            return self.add("ChooseName", words, inputs)
        if topic:
            self.types |= dict.fromkeys(map(normal_word, words), topic)
        return self.add("FilterNot" if negated else f"{verb.title()}Attr", words, inputs)

    def _relation(self, verb: str, argument: str, inputs: list[int], ids: Ids, doubted: bool) -> int:
        parts = [part.strip() for part in argument.split(",")]
        if len(parts) != 3 or parts[2] not in ("s", "o", "_") or len(inputs) != 1:
            raise NmnError(
                f"a relation takes one dependency and reads NAME,RELATION,s or NAME,RELATION,o, not {argument!r}"
            )
        name, relation, role = parts
        # `(-)` says that nothing has the relation. Things of that name may still be there.
        named = None if name == "_" else (name, ids or None)
        if verb == "choose":
            other = self._select(named)
            return self.add("ChooseRel", relation.split("|"), [other, *inputs] if role != "o" else [*inputs, other])
        if verb == "verify" and named and role != "_":
            return self.add(
                "VerifyRelSub" if role == "s" else "VerifyRelObj", [relation], [*inputs, self._select(named)]
            )
        found = None if doubted and ids else ids
        if relation.startswith("same ") or role == "_":
            module, word = "RelateAttr", relation.removeprefix("same ")
        else:
            module, word = "RelateSub" if role == "s" else "RelateObj", relation
        related = self.add(module, [word], inputs, None if named else found)
        related = self.add("Fusion", (), [related, self._select(named)], found) if named else related
        return self.add("Exist", (), [related]) if verb == "verify" else related

    def _select(self, named: tuple[str, Ids] | None) -> int:
        name, ids = named or ("thing", None)
        return self.add("Select", [name], (), ids)

    def _name_of(self, index: int) -> str:
        step = self.builder.steps[index]
        if step.module == "Select":
            return step.arguments[0]
        return self._name_of(step.inputs[-1]) if step.inputs else "scene"
