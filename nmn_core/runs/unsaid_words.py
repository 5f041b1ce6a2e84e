"""Finds the words of a question that its program leaves out, since such a program answers another question.

Many words are rightly left unsaid: those that only build a sentence, and those that a parser's training programs go
without, as "shiny" does where CLEVR's say `metal`. Such a word may still call for some step, which must then be there.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import BaseModel

from nmn_schemas import Example, ModuleSpec, Program, normal_word

FUNCTION_WORDS = frozenset(
    """
    a an the this that these those there here it its they them their he she him his her
    is are was were be been being am do does did has have had can could would will s re ve
    you i me we us please tell show see think say know
    what which who whom whose how
    of in on at to by for with as from or and both either any some
    picture image photo photograph scene kind type sort thing object item one
    look looks appear appears seem seems visible shown called located
    """.split()  # noqa: SIM905
)
NEGATIONS = frozenset(["not", "no", "non", "without", "never", "neither", "nor", "none", "t", "cannot", "except"])
QUANTIFIERS = frozenset(["every", "each", "all"])
UNSAID_SHARE = 0.15  # of a word's uses, above which programs may go without it
CALLS_FOR, FEWEST_USES = 0.98, 10  # A word calls for a step that is there this often, in at least so many uses.
MOST_EXAMPLES = 100_000
STEM = 4


class UnsaidWords(BaseModel):
    words: dict[str, list[str]] = {}  # each with the modules and arguments that it calls for

    @classmethod
    def learn(cls, examples: Iterable[Example]) -> Self:
        uses: Counter[str] = Counter()
        unsaid: Counter[str] = Counter()
        beside: dict[str, Counter[str]] = defaultdict(Counter)
        for example in examples:
            if example.program:
                words = _words(example.question)
                uses.update(words)
                for word in _unmatched(words, example.program):
                    unsaid[word] += 1
                    beside[word].update(_parts(example.program))
        return cls(
            words={
                word: sorted(
                    part for part, times in beside[word].items() if times >= max(CALLS_FOR * count, FEWEST_USES)
                )
                for word, count in sorted(unsaid.items())
                if count >= UNSAID_SHARE * uses[word] or count >= FEWEST_USES
            }
        )

    def left_out(self, question: str, program: Program, modules: Mapping[str, ModuleSpec]) -> list[str]:
        parts = _parts(program)
        phrases = {word for step in program for word in _words(modules[step.module].phrase)}
        negates = bool(NEGATIONS & {*phrases, *(word for part in parts for word in _words(part))})
        missing = []
        for word in _unmatched(_words(question), program):
            if word in NEGATIONS:
                explained = negates
            elif word in QUANTIFIERS:
                explained = bool(QUANTIFIERS & phrases)
            else:
                explained = word in FUNCTION_WORDS or word in phrases or parts.issuperset(self.words.get(word, [""]))
            if not explained:
                missing.append("not" if word == "t" else word)
        return missing


def _words(text: str) -> list[str]:
    """The first half of "isn't" is dropped, and "t" stands for its negation."""
    return list(dict.fromkeys(re.findall(r"\w+", re.sub(r"\w*n['’]t\b", "t", normal_word(text)))))


def _parts(program: Program) -> set[str]:
    return {part for step in program for part in (step.module, *step.arguments)}


def _unmatched(words: list[str], program: Program) -> list[str]:
    written = [word for step in program for argument in step.arguments for word in _words(argument)]
    return [word for word in words if not any(_alike(word, other) for other in written)]


def _alike(word: str, other: str) -> bool:
    """Endings, compounds and spellings apart: "sits" and "sitting", "trashcan" and "trash", "colour" and "color"."""
    short, long = sorted((word, other), key=len)
    if len(short) < STEM - 1 or word in NEGATIONS:
        return word == other
    shared = len(os.path.commonprefix([word, other]))
    inflected = shared >= STEM - 1 and short[shared:] in ("", "s", "e", "y", "ed", "es")
    return inflected or shared >= STEM or len(short) >= STEM and short in long
