"""The words that scenes hold, which the synthesizer draws from."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from nmn_schemas import Scene, SceneObject

MOST_SCENES = 1000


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
