"""The semantic parser: a bidirectional GRU reads the question, and a GRU cell makes the grammar's choices."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from nmn_core import Parser, ParserBlueprint, TrainingSet
from nmn_core.kit import read_record, write_text
from nmn_plugins.models.nscl.decoding import Chooser, Decoded, Decoding, Encoded
from nmn_plugins.models.nscl.mentions import ConceptVocabulary, SegmentedQuestion
from nmn_plugins.models.nscl.writers import Writer
from nmn_schemas import DOMAINS, Example, Program, Vocabulary, has_words

VOCABULARY_FILE = "wordbook.json"


class GruParser(Parser):
    """Trained from programs."""

    writer: type[Writer] = Writer
    embeds_concepts = True

    def __init__(self, blueprint: ParserBlueprint) -> None:
        super().__init__(blueprint)
        width = blueprint.settings.width
        self.vocabulary = read_record(blueprint.files / VOCABULARY_FILE, ConceptVocabulary)
        self.tokens = nn.Embedding(Vocabulary.first_token + len(self.vocabulary.tokens), width)
        self.domains = nn.Embedding(1 << len(DOMAINS), width)
        self.encoder = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.outputs = nn.Linear(width, len(self.grammar.symbols) + len(self.vocabulary.arguments))
        self.chosen = nn.Embedding(self.outputs.out_features, width)
        self.places = nn.Embedding(len(self.grammar.places), width)
        self.decoder = nn.GRUCell(width, width)
        self.attend = nn.Linear(width, width)
        self.point = nn.Linear(width, width)
        self.votes = nn.Linear(width, self.outputs.out_features)
        self.combine = nn.Linear(2 * width, width)
        self.used = nn.Parameter(torch.tensor(-4.0))  # added to the score of a mention that the program has already
        for embedding in (self.tokens, self.domains, self.chosen, self.places):
            nn.init.normal_(embedding.weight, std=0.5)

    @classmethod
    def defaults(cls, training: TrainingSet, settings: Any) -> dict[str, Any]:
        epochs = min(40, max(2, round(45_000 / len(training.rows))))
        return {"epochs": epochs, "batch_size": 64, "learning_rate": 8e-3, "clip": 5.0}

    @classmethod
    def freeze(cls, blueprint: ParserBlueprint, training: TrainingSet) -> None:
        concepts: dict[str, set[Any]] = defaultdict(set)
        for word, domain in cls.concepts(blueprint, training):
            concepts[word].add(domain)
        vocabulary = ConceptVocabulary(concepts={word: sorted(domains) for word, domains in sorted(concepts.items())})
        questions = (training.questions[row].question for row in training.rows)
        units = {unit for question in questions if has_words(question) for unit in vocabulary.units(question)}
        vocabulary.tokens = sorted(units if cls.embeds_concepts else units - concepts.keys())
        write_text(blueprint.files / VOCABULARY_FILE, vocabulary.model_dump_json())

    @classmethod
    def concepts(cls, blueprint: ParserBlueprint, training: TrainingSet) -> Iterator[tuple[str, str]]:
        """The words that can be arguments, each with a domain."""
        for example in blueprint.examples(training.questions, training.rows):
            for step in example.program or ():
                slots = blueprint.grammar.modules[step.module].slots
                yield from zip(step.arguments, (slot.domain for slot in slots), strict=True)

    def loss(self, examples: list[Example]) -> Tensor:
        segmented = [self.vocabulary.segment(example.question) for example in examples]
        programs = [example.program or () for example in examples]
        true_outputs = [iter(self._outputs_for(*pair)) for pair in zip(segmented, programs, strict=True)]

        def follow(scores: Tensor) -> Tensor:
            return torch.tensor([next(outputs, 0) for outputs in true_outputs], device=scores.device)

        return -self.decode(segmented, 1, follow).log_probabilities.mean()

    def _outputs_for(self, segmented: SegmentedQuestion, program: Program) -> list[int]:
        writer = Writer(self.grammar, self.vocabulary, segmented)
        outputs = []
        for choice in self.grammar.spell(program):
            outputs.append(writer.output_for(choice))
            writer.add(outputs[-1])
        return outputs

    def generate(self, questions: list[str]) -> list[Program]:
        decoded = self.decode(list(map(self.vocabulary.segment, questions)), 1, lambda scores: scores.argmax(dim=1))
        return [writer.draft.program for writer in decoded.writers]

    def decode(self, segmented: list[SegmentedQuestion], tries: int, choose: Chooser) -> Decoded:
        writers = [self.writer(self.grammar, self.vocabulary, each) for each in segmented for _ in range(tries)]
        # The matrices are too small to gain from bfloat16.
        with torch.autocast(self.used.device.type, enabled=False):
            return Decoding(self, self._encode(segmented), writers).finish(choose)

    def _encode(self, segmented: list[SegmentedQuestion]) -> Encoded:
        tokens = self._padded([each.tokens for each in segmented])
        domains = self._padded([each.domains for each in segmented])
        lengths = torch.tensor([len(each.tokens) for each in segmented])
        embedded = self.tokens(tokens) + self.domains(domains)
        states, ends = self.encoder(rnn.pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False))
        units = rnn.pad_packed_sequence(states, batch_first=True)[0] + embedded
        return Encoded(units, present=tokens > 0, question=torch.cat(list(ends), dim=1))

    def _padded(self, rows: list[list[int]]) -> Tensor:
        return rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.used.device)
