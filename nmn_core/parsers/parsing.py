"""The interface of a parser plugin, and the folder that a trained parser lives in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from nmn_core.datasets.questions import Questions
from nmn_core.hardware import Hardware
from nmn_core.learning.training_set import TrainingSet
from nmn_core.parsers.grammar import Grammar
from nmn_core.registry import load, registry
from nmn_core.run_folder import TrainingFolder
from nmn_core.seeds import seeded
from nmn_core.settings import settings_of
from nmn_core.weights import load_weights
from nmn_schemas import Example, NmnError, ParserSpec, Program, RunConfig
from nmn_schemas.limits import MAX_QUESTION_CHARACTERS
from nmn_schemas.program import canonical
from nmn_schemas.run_record import TrainingRecord
from nmn_schemas.words import normal_question

PARSER_FORMAT = 1
BATCH_CHARACTERS = 16_000  # some 300 usual questions, or 16 of the longest


class ParserRecord(TrainingRecord):
    format: int = PARSER_FORMAT
    parser: str
    max_steps: int


class ParserFolder(TrainingFolder[ParserRecord]):
    noun, command, request_name, record_kind = "parser", "nmn parser train", "parser-request.json", ParserRecord

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.texts = path / "texts.safetensors"  # hashes of the training questions
        self.own = path / "frozen"  # what the plugin's `freeze` wrote


@dataclass
class ParserBlueprint:
    config: RunConfig
    settings: Any  # the parser's own
    grammar: Grammar
    files: Path  # the folder that `Parser.freeze` fills
    hardware: Hardware


class Parser(nn.Module, ABC):
    """A plugin gives `loss` and `generate`. The core trains, resumes, stores, batches and scores it."""

    needs_programs = True  # False: `loss` also gets examples that have only an answer

    def __init__(self, blueprint: ParserBlueprint) -> None:
        """Builds the network from the blueprint alone, without the training data or the network connection."""
        super().__init__()
        self.blueprint, self.grammar, self.hardware = blueprint, blueprint.grammar, blueprint.hardware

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

    def parse(self, questions: Sequence[str]) -> list[Program]:
        """Each question's program, in canonical order. Case, spacing and the question mark make no difference."""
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


def has_words(question: str) -> bool:
    return any(map(str.isalnum, question))


def checked_question(question: str) -> str:
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise NmnError(f"A question may have {MAX_QUESTION_CHARACTERS:,} characters, not {len(question):,}.")
    text = normal_question(question.encode(errors="replace").decode())  # A terminal can send broken bytes.
    if not has_words(text):
        raise NmnError(f"The question {question!r} has no words to parse.")
    return text


def parser_examples(questions: Questions, rows: Iterable[Any], grammar: Grammar) -> Iterator[Example]:
    """These rows as a parser sees them: the question in normal form, and the program, if any, in canonical order."""
    for row in rows:
        example = questions[row]
        if has_words(example.question):  # Some of GQA's records have a program alone.
            example.question = normal_question(example.question)
            example.program = example.program and canonical(example.program, grammar.modules)
            yield example


def parser_blueprint(folder: ParserFolder, record: ParserRecord, hardware: Hardware) -> ParserBlueprint:
    registry().require(record.origins)
    modules = registry().recorded_modules(record.modules, folder.record)
    settings = settings_of(registry().get(ParserSpec, record.parser), record.config)
    return ParserBlueprint(record.config, settings, Grammar(modules, record.max_steps), folder.own, hardware)


def build_parser(record: ParserRecord, blueprint: ParserBlueprint) -> Parser:
    """The parser with its first weights."""
    with seeded(record.config.seed, "parser"):
        return load(registry().get(ParserSpec, record.parser).parser)(blueprint).to(blueprint.hardware.device)


def load_parser(path: str | Path, hardware: Hardware | None = None) -> Parser:
    """A trained parser, with the weights of its best epoch."""
    folder = ParserFolder(Path(path))
    record, weights = folder.read_record(), folder.require_weights()
    parser = build_parser(record, parser_blueprint(folder, record, hardware or Hardware()))
    load_weights(parser, weights)
    return parser.eval()
