"""The generator with a small pretrained encoder, which also knows what to decline."""

import re
from collections.abc import Iterator
from typing import Any

from nmn_core import ParserBlueprint, TrainingSet
from nmn_plugins.parsers.english import IMPLIED_NAMES
from nmn_plugins.parsers.english.declining import reason_to_decline, without_rhetoric
from nmn_plugins.parsers.english.encoder import PUBLISHED, SmallBert
from nmn_plugins.parsers.generator.candidates import Candidate, CandidateFinder
from nmn_plugins.parsers.generator.network import Generator
from nmn_schemas import Program, normal_question, question_tokens

_LIGHT_AS_NOUN = re.compile(r"\b(?:the|traffic|street) (light \w+)(?:\?| or\b)")


class EnglishFinder(CandidateFinder):
    def candidates(self, question: str) -> Iterator[Candidate]:
        """In "Is the light red?", "light red" is no shade."""
        excluded = _LIGHT_AS_NOUN.findall(question)
        return (candidate for candidate in super().candidates(question) if candidate.argument not in excluded)

    def says(self, question: str, argument: str) -> bool:
        """Most arguments are one word of the question, which is found without listing the candidates."""
        is_word = argument.isalnum() and argument in question_tokens(question)
        return is_word or any(candidate.argument == argument for candidate in self.candidates(question))


class English(Generator):
    pretrained_encoder = SmallBert
    finder: EnglishFinder
    unseen_share = 0.25

    def __init__(self, blueprint: ParserBlueprint) -> None:
        super().__init__(blueprint)
        self.finder = EnglishFinder(self.known_arguments, 1)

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

    def decline(self, question: str, program: Program) -> str | None:
        return reason_to_decline(question, program) or self._invented_name(normal_question(question), program)

    def _invented_name(self, question: str, program: Program) -> str | None:
        """A misread question can make the decoder select something that nobody has mentioned."""
        names = [step.arguments[0] for step in program if step.module == "Select"]
        invented = [name for name in names if name not in IMPLIED_NAMES and not self.finder.says(question, name)]
        return f'the parser misread it as a question about "{invented[0]}". Try other words' if invented else None

    def left_out(self, question: str, program: Program) -> list[str]:
        return super().left_out(without_rhetoric(question), program)
