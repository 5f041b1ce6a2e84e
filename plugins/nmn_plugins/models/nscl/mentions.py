"""Finds the concepts that a question mentions."""

from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from nmn_schemas import DOMAINS, Domain, Slot, Vocabulary, question_tokens

UNKNOWN_TOKEN = 1


class SegmentedQuestion(NamedTuple):
    """A question as units: a concept of any number of words, or another word."""

    units: list[str]
    tokens: list[int]  # 0 is padding, and 1 an unknown word
    domains: list[int]  # a bit for each domain in which the unit is a concept
    mentions: dict[int, str]  # unit -> concept


class ConceptVocabulary(BaseModel):
    concepts: dict[str, list[Domain]]
    tokens: list[str] = []

    @cached_property
    def arguments(self) -> list[str]:
        return sorted(self.concepts)

    @cached_property
    def _spellings(self) -> dict[tuple[str, ...], str]:
        return {tuple(question_tokens(word)[:-1]): word for word in self.arguments}  # Less the question mark.

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._spellings), default=0)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens, Vocabulary.first_token)}

    def units(self, question: str) -> list[str]:
        """The longest concept wins, so "to the left of" is not a mention of "left"."""
        words = question_tokens(question)
        units = []
        at = 0
        while at < len(words):
            spans = (tuple(words[at : at + length]) for length in range(self._longest, 0, -1))
            span = next((span for span in spans if span in self._spellings), (words[at],))
            units.append(self._spellings.get(span, words[at]))
            at += len(span)
        return units

    def segment(self, question: str) -> SegmentedQuestion:
        units = self.units(question)
        return SegmentedQuestion(
            units,
            [self._numbers.get(unit, UNKNOWN_TOKEN) for unit in units],
            [sum(1 << DOMAINS.index(domain) for domain in self.concepts.get(unit, ())) for unit in units],
            {at: unit for at, unit in enumerate(units) if unit in self.concepts},
        )

    def fits(self, word: str, slot: Slot) -> bool:
        return word in slot.values if slot.values else slot.domain in self.concepts[word]
