"""Where an argument can come from: a span of the question, that span reworded, or a short list of other words."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from pydantic import BaseModel

from nmn_schemas import DOMAINS, MAX_ARGUMENT_CHARACTERS, Example, ModuleSpec, tokens

KNOWN_ARGUMENTS = "lexicon.json"
EXACT, SINGULAR, PARTICIPLE, RESPELT, SYNONYM = WAYS = range(5)
LONGEST_NEW = 3  # tokens in an argument that training never saw
LONGEST_KNOWN = 7
MOST_IMAGES = 17
FAMILIARITY_LEVELS = MOST_IMAGES.bit_length() + 1
ENDINGS = ("s", "ing", "ed", "")
RARE_PLURALS = (("ses", "s"), ("ies", "ie"), ("oes", "o"), ("ves", "f"), ("ves", "fe"))
_ENDING = re.compile(r"(?<=\w\w)(?:ies|ing|es|ed|s|e|i)$")
_DOUBLED = re.compile(r"(\w)\1$")


class Candidate(NamedTuple):
    argument: str
    first: int  # token of the question
    last: int
    way: int
    ending: int  # an index into ENDINGS
    familiarity: int  # the logarithm of the number of images on which training saw the argument
    domains: int  # a bit for each domain in which training saw the argument


class KnownArguments(BaseModel):
    """Counts are of images. Training leaves out a question's own, and so meets unseen words as often as users do."""

    known: dict[str, dict[str, int]]  # argument -> domain -> count
    synonyms: dict[str, dict[str, int]] = {}  # the stem of a question's word -> argument -> count
    unspoken: list[str] = []  # arguments that some question gives no candidate for

    @classmethod
    def learn(
        cls,
        examples: Callable[[], Iterable[Example]],
        modules: Mapping[str, ModuleSpec],
        rare_plurals: bool = True,
        finder_kind: "type[CandidateFinder] | None" = None,
    ) -> Self:
        known = _ImageCounts()
        for example in examples():
            for step in example.program or ():
                for slot, argument in zip(modules[step.module].slots, step.arguments, strict=True):
                    known.add(argument, slot.domain, example.image)
        finder = (finder_kind or CandidateFinder)(cls(known=known.counts()), 2, rare_plurals)
        pairs = _ImageCounts()
        unspoken = set[str]()
        occurs = Counter[str]()
        spare = Counter[str]()
        together = Counter[tuple[str, str]]()
        for example in examples():
            wanted = {argument for step in example.program or () for argument in step.arguments}
            found = [each for each in finder.candidates(example.question) if each.argument in wanted]
            used = {at for each in found for at in range(each.first, each.last + 1)}
            stems = [stem(word[0]) for word in tokens(example.question)]
            unused = {word for at, word in enumerate(stems) if at not in used}
            occurs.update(set(stems))
            spare.update(unused)
            for argument in wanted - {each.argument for each in found}:
                unspoken.add(argument)
                for word in unused:
                    together[word, argument] += 1
                    pairs.add(word, argument, example.image)
        synonyms: dict[str, dict[str, int]] = {}
        for word, arguments in pairs.counts().items():
            for argument, count in arguments.items():
                # "fridge" stands for "refrigerator" because that is mostly missing where it is left over.
                if together[word, argument] >= max(spare[word] / 2, occurs[word] / 4):
                    synonyms.setdefault(word, {})[argument] = count
        return cls(known=known.counts(), synonyms=synonyms, unspoken=sorted(unspoken) or ["thing"])


class _ImageCounts:
    def __init__(self) -> None:
        self.images: dict[tuple[str, str], set[str]] = defaultdict(set)

    def add(self, key: str, value: str, image: str) -> None:
        if len(images := self.images[key, value]) < MOST_IMAGES:
            images.add(image)

    def counts(self) -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        for (key, value), images in sorted(self.images.items()):
            counts[key][value] = len(images)
        return counts


class CandidateFinder:
    """Lists a question's candidates, from what at least `images` training images show."""

    def __init__(self, known_arguments: KnownArguments, images: int, rare_plurals: bool = True) -> None:
        self.known_arguments = known_arguments
        self.images = images
        self.rare_plurals = RARE_PLURALS if rare_plurals else ()
        self.domains = {
            argument: bits
            for argument, counts in known_arguments.known.items()
            if (bits := sum(1 << at for at, domain in enumerate(DOMAINS) if counts.get(domain, 0) >= images))
        }
        self._spellings = lru_cache(1 << 16)(self._find_spellings)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for argument in self.domains:
            found.setdefault(stem(argument), []).append(argument)
        return found

    @cached_property
    def _participles(self) -> dict[str, str]:
        return {stem(word): word for each in self.domains if (word := each.partition(" ")[0]).endswith("ing")}

    @cached_property
    def _beginnings(self) -> set[str]:
        return {each[:end] for each in [*self._by_stem, *self.known_arguments.synonyms] for end in range(len(each) + 1)}

    def candidates(self, question: str) -> Iterator[Candidate]:
        words = [(at, *word.span()) for at, word in enumerate(tokens(question)) if word[0][0].isalnum()]
        for index, (first, start, _) in enumerate(words):
            for last, _, end in words[index : index + LONGEST_KNOWN]:
                for argument, way, ending, familiarity, domains in self._spellings(question[start:end]):
                    if domains or last - first < LONGEST_NEW:
                        yield Candidate(argument, first, last, way, ending, familiarity, domains)
                if last - first + 1 >= LONGEST_NEW and stem(question[start:end]) not in self._beginnings:
                    break  # A longer span would have to be a known argument.

    def _find_spellings(self, span: str) -> list[tuple[str, int, int, int, int]]:
        verb, space, rest = span.partition(" ")
        spellings = {span: EXACT}
        spellings.setdefault(self._singular(span), SINGULAR)
        spellings.setdefault(self._participles.get(stem(verb), verb) + space + rest, PARTICIPLE)
        for argument in self._by_stem.get(stem(span), ()):
            spellings.setdefault(argument, RESPELT)
        for synonym in self.synonyms_by_rule(span):
            spellings.setdefault(synonym, SYNONYM)
        for synonym, count in self.known_arguments.synonyms.get(stem(span), {}).items():
            for argument in [synonym, *self._by_stem.get(stem(synonym), ())] if count >= self.images else ():
                spellings.setdefault(argument, SYNONYM)
        return [
            (argument, way, _ending(argument), self._familiarity(argument), self.domains.get(argument, 0))
            for argument, way in spellings.items()
            if len(argument) <= MAX_ARGUMENT_CHARACTERS
        ]

    def synonyms_by_rule(self, span: str) -> Iterable[str]:
        """What a span can stand for, beside what training showed."""
        return ()

    def _singular(self, span: str) -> str:
        """The regular singular, unless only one such as "bus", "cookie" or "leaf" is a known argument."""
        regular = _regular_singular(span)
        rare = [span.removesuffix(plural) + ending for plural, ending in self.rare_plurals if span.endswith(plural)]
        return next((each for each in (regular, *rare) if each in self.domains), regular)

    def _familiarity(self, argument: str) -> int:
        count = max(self.known_arguments.known.get(argument, {}).values(), default=0)
        return max(0, count + 1 - self.images).bit_length()


def _ending(phrase: str) -> int:
    return next(at for at, ending in enumerate(ENDINGS) if phrase.endswith(ending))


@lru_cache(maxsize=1 << 16)
def stem(phrase: str) -> str:
    """Rough enough that "trashcans" meets "trash can", and "sits on" meets "sitting on"."""
    return "".join(map(_word_stem, phrase.replace("y", "i").replace("-", " ").split(" ")))


@lru_cache(maxsize=1 << 16)
def _word_stem(word: str) -> str:
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word))


def _regular_singular(phrase: str) -> str:
    if phrase.endswith("ies"):
        return phrase[:-3] + "y"
    return re.sub(r"(?<=[cs]h|ss|.x)es$|(?<=\w[^\Ws])s$", "", phrase)
