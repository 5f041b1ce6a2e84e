"""Puts programs into English, from the phrases that modules declare."""

import re
from collections.abc import Mapping, Sequence

from nmn_schemas import ModuleSpec, Program


def fill_phrase(spec: ModuleSpec, arguments: Sequence[str], inputs: Sequence[str]) -> str:
    if not spec.phrase:
        return " ".join([spec.name.lower(), *arguments, *inputs])
    return spec.phrase.format(*inputs, **{slot.name: word for slot, word in zip(spec.slots, arguments, strict=True)})


def as_question(phrase: str) -> str:
    text = re.sub(r"\ba (?=[aeiou])", "an ", phrase)
    return f"{text[:1].upper()}{text[1:]}?"


def question_for(program: Program, modules: Mapping[str, ModuleSpec], limit: int) -> str:
    """Each phrase keeps its first `limit` characters, since steps that are used twice double its length."""
    phrases: list[str] = []
    for step in program:
        phrases.append(
            fill_phrase(modules[step.module], step.arguments, [phrases[source] for source in step.inputs])[:limit]
        )
    return as_question(phrases[-1])
