"""What the word lists say about any word, listed or not."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from nmn_plugins.models.open_nmn.geometry import BOX_MEASURES, LAYOUTS, POSITIONS, SIZES, weights
from nmn_plugins.models.open_nmn.word_lists import Table, WordLists

ANYTHING = ("thing", "object", "item", "something", "anything", "it", "this", "that", "name", "type")
PLURALS = (("s", ""), ("es", ""), ("ies", "y"))
UNLISTED_RANK = 30


class Words(NamedTuple):
    """A row per word. Masks are over the lexicon's concepts."""

    vectors: Tensor  # (words, size), from the extractor
    concept: Tensor  # (words,) the place of the concept that it spells, or of the nearest one, or -1
    members: Tensor  # mask: what it stands for, such as a category's names or a type's attributes
    rivals: Tensor  # mask: the attributes that it excludes
    subjects: Tensor  # mask: what the subject of this relation usually is; empty if unknown
    objects: Tensor  # mask: the same for its object
    concrete: Tensor  # (words,) false for a word such as "thing" or "left", whose vector says nothing about looks
    box: Tensor  # (words, BOX_MEASURES)
    layout: Tensor  # (words, LAYOUTS), one-hot
    kinds: Tensor  # mask: the kinds of this thing
    carried: Tensor  # mask: what is usually on this thing
    carriers: Tensor  # mask: what it is usually on
    unlisted: Tensor  # (words,) true where no list says what it stands for
    open_ended: Tensor  # (words,) true for a type that has more values than its list
    of_picture: Tensor  # (words,) true for a type that the whole picture shows, and for its values

    def at(self, rows: Tensor) -> "Words":
        return Words(*(field[rows] for field in self))

    def to(self, device: torch.device) -> "Words":
        return Words(*(field.to(device) for field in self))


class Lexicon:
    """Its concepts are the listed names and attributes."""

    def __init__(self, lists: WordLists) -> None:
        self.lists = lists
        self.names = list(dict.fromkeys([*_listed(lists.names), *_listed(lists.kinds)]))
        self.attributes = _listed(lists.attributes)
        self.concepts = list(dict.fromkeys([*self.names, *self.attributes]))
        self.places = {concept: place for place, concept in enumerate(self.concepts)}
        self._layouts = {relation: layout for layout, relations in lists.layouts.items() for relation in relations}
        self._carried = {carrier: self._with_members(names) for carrier, names in lists.carried.items()}
        self._facts: dict[str, tuple[Tensor, ...]] = {}

    def words(self, words: list[str], vectors: Tensor) -> Words:
        for word in set(words) - self._facts.keys():
            self._facts[word] = self._look_up(word)
        return Words(vectors, *map(torch.stack, zip(*map(self._facts.__getitem__, words), strict=True)))

    def mask(self, words: Iterable[str]) -> Tensor:
        mask = torch.zeros(len(self.concepts), dtype=torch.bool)
        mask[[self.places[word] for word in words if word in self.places]] = True
        return mask

    def _concept(self, word: str) -> int:
        near = [word, self._singular(word), *self.lists.aliases.get(word, ()), self._singular(word.split()[-1])]
        return next((self.places[each] for each in near if each in self.places), -1)

    def commonness(self, word: str) -> float:
        """A log prior from the word's best rank in any list, as Zipf's law has it."""
        lists = [*self.lists.names.values(), *self.lists.attributes.values()]
        ranks = [members.index(word) for members in lists if word in members]
        return -math.log(2 + min(ranks, default=UNLISTED_RANK))

    def members(self, word: str) -> set[str]:
        if word in ANYTHING:
            return set(self.names)
        meant = self._meant(word)
        return self._with_members(meant).union(*(self.lists.attributes.get(each, ()) for each in meant))

    def _meant(self, word: str) -> set[str]:
        spellings = {word, self._singular(word)}
        return spellings.union(*(self.lists.aliases.get(each, ()) for each in spellings))

    def _with_members(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        while more := _under(found, self.lists.names).union(_under(found, self.lists.kinds)) - found:
            found |= more
        return found

    def _singular(self, word: str) -> str:
        stems = (word.removesuffix(plural) + ending for plural, ending in PLURALS if word.endswith(plural))
        known = (stem for stem in stems if stem in self.names or stem in self.lists.names or stem in self.lists.aliases)
        return word if word in self.places else next(known, word)

    def _look_up(self, word: str) -> tuple[Tensor, ...]:
        lists = self.lists
        meant = {word, *lists.aliases.get(word, ())}
        types = [values for values in lists.attributes.values() if not meant.isdisjoint(values)]
        rivals = set(types[0] if types else self.attributes) - meant
        box = POSITIONS.get(word) or next((SIZES[each] for each in sorted(meant) if each in SIZES), {})
        ending = _longest_phrase(word, self._layouts, str.endswith)
        layout = self._layouts.get(ending or _longest_phrase(word, self._layouts, str.startswith), "near")
        usual = [_longest_phrase(word, table, str.startswith) for table in (lists.subjects, lists.objects)]
        members = self.mask(self.members(word))
        near = self._meant(word) | self._meant(word.split()[-1])  # A coffee table carries what a table does.
        of_picture = lists.traits.get("of the picture", [])
        return (
            torch.tensor(self._concept(word)),
            members,
            self.mask(rivals),
            self.mask(self._with_members(lists.subjects.get(usual[0], ()))),
            self.mask(self._with_members(lists.objects.get(usual[1], ()))),
            torch.tensor(word not in ANYTHING and word not in POSITIONS),
            weights(box, BOX_MEASURES),
            weights({layout: 1}, tuple(LAYOUTS)),
            self.mask(_under(self._meant(word), lists.kinds)),
            self.mask(_under(near, self._carried)),
            self.mask(carrier for carrier, names in self._carried.items() if not near.isdisjoint(names)),
            ~members.any(),
            torch.tensor(not meant.isdisjoint(lists.traits.get("open ended", ()))),
            torch.tensor(not meant.isdisjoint(_under(of_picture, lists.attributes).union(of_picture))),
        )


def _under(keys: Iterable[str], table: Mapping[str, Iterable[str]]) -> set[str]:
    return {word for key in keys for word in table.get(key, ())}


def _listed(table: Table) -> list[str]:
    return list(dict.fromkeys(word for words in table.values() for word in words))


def _longest_phrase(text: str, phrases: Iterable[str], found_in: Callable[[str, str], bool]) -> str:
    """Whole words alone count, so "within" does not end in "in"."""
    return max((phrase for phrase in phrases if found_in(f" {text} ", f" {phrase} ")), key=len, default="")
