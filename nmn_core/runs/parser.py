"""The interface of a parser plugin."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.files import content_hash, read_record
from nmn_core.base.hardware import Hardware
from nmn_core.data.questions import Questions
from nmn_core.data.training_set import TrainingSet
from nmn_core.runs.folders import ParserFolder
from nmn_core.runs.grammar import Grammar
from nmn_core.runs.unsaid_words import UnsaidWords
from nmn_schemas import Example, NmnError, Program, RunConfig, has_words, normal_question
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS
from nmn_schemas.program import canonical

BATCH_CHARACTERS = 16_000  # some 300 usual questions, or 16 of the longest


@dataclass
class ParserBlueprint:
    config: RunConfig
    settings: Any  # the parser's own
    grammar: Grammar
    files: Path  # the folder that `Parser.freeze` fills
    hardware: Hardware

    def examples(self, questions: Questions, rows: Iterable[Any]) -> Iterator[Example]:
        """These rows as a parser sees them: the question in normal form, and any program in canonical order."""
        for row in rows:
            example = questions[row]
            if has_words(example.question):  # Some of GQA's records have a program alone.
                example.question = normal_question(example.question)
                example.program = example.program and canonical(example.program, self.grammar.modules)
                yield example


class Parser(nn.Module, ABC):
    """A plugin gives `loss` and `generate`. The core trains, resumes, stores, batches and scores it."""

    needs_programs = True  # False: `loss` also gets examples that have only an answer

    def __init__(self, blueprint: ParserBlueprint) -> None:
        """Builds the network from the blueprint alone, without the training data or the network connection."""
        super().__init__()
        self.blueprint = blueprint
        self.grammar = blueprint.grammar
        self.hardware = blueprint.hardware

    @property
    def folder(self) -> ParserFolder:
        return ParserFolder(self.blueprint.files.parent)

    @classmethod
    def defaults(cls, training: TrainingSet, settings: Any) -> dict[str, Any]:
        """Settings that suit this data, by their `--set` keys. The user's win."""
        return {}

    @classmethod
    def freeze(cls, blueprint: ParserBlueprint, training: TrainingSet) -> None:
        """Writes vocabularies and the like into `blueprint.files`, from `training.rows` of `training.questions`."""

    def prepare(self, training: TrainingSet) -> None:
        """Called before training starts or resumes. A checkpoint's weights are loaded afterwards."""

    @abstractmethod
    def loss(self, examples: list[Example]) -> Tensor:
        """The mean loss per example. Questions are in normal form, and programs in canonical order."""

    @abstractmethod
    def generate(self, questions: list[str]) -> list[Program]:
        """Programs for one batch of questions in normal form."""

    def score(self, examples: list[Example]) -> float:
        """Chooses the checkpoint, on held-out images. By default it is the exact match."""
        programs = self.parse([example.question for example in examples])
        matches = [program == example.program for program, example in zip(programs, examples, strict=True)]
        return sum(matches) / len(matches)

    def decline(self, question: str, program: Program) -> str | None:
        """Why no program can answer this question, if none can. `program` is what `parse` wrote for it."""
        return None

    def doubt(self, question: str, program: Program) -> float:
        """Minus the log of the probability that it gives to `program`, which `parse` has just written."""
        return 0.0

    def doubts(self, questions: Sequence[str]) -> list[float]:
        return [self.doubt(*pair) for pair in zip(questions, self.parse(questions), strict=True)]

    def left_out(self, question: str, program: Program) -> list[str]:
        """The words that matter to the question, and that the program has no trace of."""
        return self.unsaid.left_out(question, program, self.grammar.modules)

    def objection(self, question: str, program: Program) -> str | None:
        """Why this program is not to be run for this question, if it is not. Every command goes by this."""
        if reason := self.decline(question, program):
            return reason
        for step in program:
            for slot, word in zip(self.grammar.modules[step.module].slots, step.arguments, strict=True):
                if wanted := slot.objection(word):
                    return f"the {slot.name} must be {wanted}, and the question has {word!r}"
        words = self.left_out(question, program)
        return "the program leaves out " + " and ".join(f'"{word}"' for word in words) if words else None

    @cached_property
    def unsaid(self) -> UnsaidWords:
        """Its `words` are those that training programs go without, each with the steps that it calls for."""
        return read_record(self.folder.unsaid, UnsaidWords) if self.folder.unsaid.exists() else UnsaidWords()

    @cached_property
    def key(self) -> object:
        """Changes whenever its programs may have."""
        return [content_hash(self.folder.weights), code_stamp(type(self))]

    def parse(self, questions: Sequence[str]) -> list[Program]:
        """Each question's program, in canonical order. Case, spacing and the question mark make no difference."""
        if isinstance(questions, str):
            raise NmnError("`parse` takes a list of questions. Put this one in a list.")
        texts = [checked_question(question) for question in questions]
        distinct = sorted(set(texts), key=lambda text: (-len(text), text))
        programs: dict[str, Program] = {}
        self.eval()
        with torch.no_grad(), self.hardware.autocast():
            while (first := len(programs)) < len(distinct):
                batch = distinct[first : first + BATCH_CHARACTERS // len(distinct[first])]
                for text, program in zip(batch, self.generate(batch), strict=True):
                    programs[text] = canonical(program, self.grammar.modules)
        return [programs[text] for text in texts]


def checked_question(question: str) -> str:
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise NmnError(f"A question may have {MAX_QUESTION_CHARACTERS:,} characters, not {len(question):,}.")
    text = normal_question(question.encode(errors="replace").decode())  # A terminal can send broken bytes.
    if not has_words(text):
        raise NmnError(f"The question {question!r} has no words to parse.")
    return text
