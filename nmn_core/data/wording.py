"""Puts programs into English, from the phrases that modules declare."""

import re
from collections.abc import Mapping, Sequence

from nmn_schemas import ModuleSpec, Program
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS


def fill_phrase(spec: ModuleSpec, arguments: Sequence[str], inputs: Sequence[str]) -> str:
    if not spec.phrase:
        return " ".join([spec.name.lower(), *arguments, *inputs])
    return spec.phrase.format(*inputs, **{slot.name: word for slot, word in zip(spec.slots, arguments, strict=True)})


def as_question(phrase: str) -> str:
    text = re.sub(r"\ba (?=[aeiou])", "an ", phrase)
    return f"{text[:1].upper()}{text[1:]}?"


def phrases_of(program: Program, modules: Mapping[str, ModuleSpec]) -> list[str]:
    """Each step in words. They are cut short, since steps that are used twice double their length."""
    phrases: list[str] = []
    for step in program:
        phrase = fill_phrase(modules[step.module], step.arguments, [phrases[source] for source in step.inputs])
        phrases.append(phrase[: MAX_QUESTION_CHARACTERS - 1])
    return phrases
