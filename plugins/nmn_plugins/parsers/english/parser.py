"""The generator with a small pretrained encoder, which also knows what to decline."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

from nmn_core import TrainingSet
from nmn_plugins.parsers.english import IMPLIED_NAMES
from nmn_plugins.parsers.english.declining import reason_to_decline
from nmn_plugins.parsers.english.encoder import PUBLISHED, SmallBert
from nmn_plugins.parsers.english.logic_words import FILLERS, NEEDS, invented_number, literal, number_words, unmet
from nmn_plugins.parsers.english.misreadings import misreading
from nmn_plugins.parsers.english.numbers import in_digits
from nmn_plugins.parsers.english.repairs import repaired
from nmn_plugins.parsers.english.rewording import reworded
from nmn_plugins.parsers.english.tidying import Speller, without_asides
from nmn_plugins.parsers.generator.candidates import SYNONYM, Candidate, CandidateFinder
from nmn_plugins.parsers.generator.network import Generator
from nmn_schemas import Program, normal_question, question_tokens

COPYING = ("Select", "FilterAttr", "FilterNot", "VerifyAttr")  # Their arguments come from the question.
COMMON = 10  # images with an argument. The invented words of training have fewer.
_LIGHT_AS_NOUN = re.compile(r"\b(?:the|traffic|street) (light \w+)(?:\?| or\b)")
_SOMEONE = re.compile(r"\b(?:who[ms]?|(?:some|any|every|no) ?(?:one|body)s?|people|humans?|i|we|you|they)\b|'s\b")
_OWNERS_NAME = re.compile(r"\b[A-Z][a-z]+(?=['’]s\b)")


def _joined_pairs(question: str) -> list[str]:
    """As "side walk" is "sidewalk"."""
    return [one + other.removesuffix("s") for one, other in pairwise(question_tokens(question))]


class EnglishFinder(CandidateFinder):
    @cached_property
    def reads_numbers(self) -> bool:
        """Only a parser that learned to write numbers is offered them."""
        return "2" in self.domains

    def candidates(self, question: str) -> Iterator[Candidate]:
        """In "Is the light red?", "light red" is no shade."""
        excluded = [span for span in _LIGHT_AS_NOUN.findall(question) if not self._is_name(span)]
        return (candidate for candidate in super().candidates(question) if candidate.argument not in excluded)

    def _is_name(self, span: str) -> bool:
        """As "light switch" is. A parser from before numbers keeps the candidates that it has always had."""
        return self.reads_numbers and "name" in self.known_arguments.known.get(span, ())

    def synonyms_by_rule(self, span: str) -> Iterable[str]:
        return [digits] if self.reads_numbers and (digits := in_digits(span)) else []

    def respelt_words(self, question: str, arguments: set[str]) -> set[str]:
        """The words that these arguments spell otherwise, as "teapot" does "tea pot"."""
        words = question_tokens(question)
        found = [each for each in self.candidates(question) if each.argument in arguments and each.way != SYNONYM]
        return {word for each in found for word in words[each.first : each.last + 1]}

    def says(self, question: str, argument: str) -> bool:
        """Most arguments are one word of the question, which is found without listing the candidates."""
        if argument in question_tokens(question) or argument in _joined_pairs(question):
            return True
        return any(candidate.argument == argument for candidate in super().candidates(question))


class English(Generator):
    pretrained_encoder = SmallBert
    finder_kind = EnglishFinder
    finder: EnglishFinder
    unseen_share = 0.25

    @classmethod
    def defaults(cls, training: TrainingSet, settings: Any) -> dict[str, Any]:
        return {
            "encoder": PUBLISHED,
            "epochs": 2,
            "batch_size": 48,
            "learning_rate": 2e-3,
            "clip": 1.0,
            "weight_decay": 0.01,
            "english.width": 128,
            "english.dropout": 0.05,
        }

    def as_read(self, question: str) -> str:
        if not self.blueprint.settings.tidy:
            return question
        text = self._speller.mend(without_asides(question))
        return reworded(text) if self._rewords else text

    @cached_property
    def _rewords(self) -> bool:
        """The rewordings and repairs lead to modules that a parser trained on GQA alone does not have."""
        return self.blueprint.settings.tidy and {"Number", "Not", "Extreme", "Union"} <= self.grammar.modules.keys()

    def generate(self, questions: list[str]) -> list[Program]:
        programs = super().generate(questions)
        return list(map(repaired, map(self.as_read, questions), programs)) if self._rewords else programs

    @cached_property
    def _speller(self) -> Speller:
        vocabulary = self.encoder.tokenizer.get_vocab() if isinstance(self.encoder, SmallBert) else {}
        common = [each for each, counts in self.known_arguments.known.items() if max(counts.values()) >= COMMON]
        familiar = [word for argument in common for word in argument.split()]
        return Speller(familiar, vocabulary.__contains__)

    def decline(self, question: str, program: Program) -> str | None:
        text = self._plain(question)
        if reason := reason_to_decline(text, program):
            return reason
        if invented := self._invented_word(text, program) or invented_number(text, program):
            return f'the parser misread it as a question about "{invented}". Try other words'
        return misreading(text, program)

    def _invented_word(self, text: str, program: Program) -> str | None:
        """A misread question can make the decoder write a name or an attribute that nobody has mentioned."""
        names = [step.arguments[0] for step in program if step.module in COPYING]
        # Training shows what some words stand for, as "tap" does for "faucet".
        meant = {part for word in question_tokens(text) for part in self.unsaid.words.get(word, ())}
        meant.update(name for name in IMPLIED_NAMES if name != "person" or _SOMEONE.search(text))
        return next((name for name in names if name not in meant and not self.finder.says(text, name)), None)

    def left_out(self, question: str, program: Program) -> list[str]:
        text = literal(self._plain(question))
        judged_apart = {*FILLERS, *NEEDS, *number_words(text)}
        if any(step.arguments == ("person",) for step in program):
            judged_apart.update(name.lower() for name in _OWNERS_NAME.findall(question))
        unsaid = [word for word in super().left_out(text, program) if word not in judged_apart]
        if unsaid:
            respelt = self.finder.respelt_words(text, {argument for step in program for argument in step.arguments})
            unsaid = [word for word in unsaid if word not in respelt]
        return list(dict.fromkeys([*unmet(text, program), *unsaid]))

    def _plain(self, question: str) -> str:
        return self.as_read(normal_question(question)).replace("’", "'")
