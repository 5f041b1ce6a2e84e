"""The words of scenes, and programs put into English by the phrases that modules declare."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from nmn_schemas import ModuleSpec, Program, Scene, SceneObject
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS

MOST_SCENES = 1000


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


class SceneWords:
    """The words of the scenes, each as often as it occurs, to draw wrong alternatives from."""

    def __init__(self, scenes: Iterable[Scene]) -> None:
        self.by_domain: dict[str, list[str]] = defaultdict(list)  # by domain
        self.by_type: dict[str, list[str]] = defaultdict(list)
        self.types: dict[str, tuple[str, ...]] = {}
        for scene in islice(scenes, MOST_SCENES):
            for each in [*scene.objects, scene.whole]:
                for domain in ("name", "attribute", "attribute type", "relation") if each.name else ():
                    self.by_domain[domain] += words_of(each, domain)
                self.types |= each.attributes
                for word, types in each.attributes.items():
                    for attribute_type in types:
                        self.by_type[attribute_type].append(word)

    def like(self, word: str, domain: str) -> list[str]:
        types = self.types.get(word) if domain == "attribute" else None
        return self.by_type[types[0]] if types else self.by_domain[domain]


def words_of(each: SceneObject, domain: str) -> list[str]:
    if domain == "name":
        return [each.name, *sorted(each.kinds)] if each.name else []
    if domain == "attribute type":
        return [types[0] for types in each.attributes.values() if types]
    return (
        list(each.attributes) if domain == "attribute" else [name for name, others in each.relations.items() if others]
    )
