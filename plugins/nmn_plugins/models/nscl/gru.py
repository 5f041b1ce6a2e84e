"""The semantic parser: a bidirectional GRU reads the question, and a GRU cell makes the grammar's choices."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from nmn_core import Parser, ParserBlueprint, TrainingSet
from nmn_core.kit import read_record, write_text
from nmn_plugins.models.nscl.reading import ConceptMentions, Wordbook
from nmn_plugins.models.nscl.writers import Writer
from nmn_schemas import DOMAINS, Example, Program, Vocabulary, has_words

WORDBOOK = "wordbook.json"
NEVER = -1e4
# From (writers, outputs) log-probabilities to an output for every writer.
Chooser = Callable[[Tensor], Tensor]


class Written(NamedTuple):
    writers: list[Writer]  # each question's tries, one question after another
    log_probabilities: Tensor  # (questions, tries)


class GruParser(Parser):
    """Trained from programs."""

    writer: type[Writer] = Writer
    embeds_concepts = True

    def __init__(self, blueprint: ParserBlueprint) -> None:
        super().__init__(blueprint)
        width = blueprint.settings.width
        self.wordbook = read_record(blueprint.files / WORDBOOK, Wordbook)
        self.tokens = nn.Embedding(Vocabulary.first_token + len(self.wordbook.tokens), width)
        self.domains = nn.Embedding(1 << len(DOMAINS), width)
        self.encoder = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.outputs = nn.Linear(width, len(self.grammar.symbols) + len(self.wordbook.arguments))
        self.chosen, self.places = (
            nn.Embedding(n, width) for n in (self.outputs.out_features, len(self.grammar.places))
        )
        self.decoder = nn.GRUCell(width, width)
        self.attend, self.point = nn.Linear(width, width), nn.Linear(width, width)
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
        wordbook = Wordbook(concepts={word: sorted(domains) for word, domains in sorted(concepts.items())})
        questions = (training.questions[row].question for row in training.rows)
        units = {unit for question in questions if has_words(question) for unit in wordbook.units(question)}
        wordbook.tokens = sorted(units if cls.embeds_concepts else units - concepts.keys())
        write_text(blueprint.files / WORDBOOK, wordbook.model_dump_json())

    @classmethod
    def concepts(cls, blueprint: ParserBlueprint, training: TrainingSet) -> Iterator[tuple[str, str]]:
        """The words that can be arguments, each with a domain."""
        for example in blueprint.examples(training.questions, training.rows):
            for step in example.program or ():
                slots = blueprint.grammar.modules[step.module].slots
                yield from zip(step.arguments, (slot.domain for slot in slots), strict=True)

    def loss(self, examples: list[Example]) -> Tensor:
        readings = [self.wordbook.read(example.question) for example in examples]
        scripts = [
            iter(self._script(reading, each.program or ())) for reading, each in zip(readings, examples, strict=True)
        ]

        def follow(scores: Tensor) -> Tensor:
            return torch.tensor([next(script, 0) for script in scripts], device=scores.device)

        return -self.write(readings, 1, follow).log_probabilities.mean()

    def _script(self, reading: ConceptMentions, program: Program) -> list[int]:
        writer, outputs = Writer(self.grammar, self.wordbook, reading), []
        for choice in self.grammar.spell(program):
            outputs.append(writer.output_for(choice))
            writer.add(outputs[-1])
        return outputs

    def generate(self, questions: list[str]) -> list[Program]:
        written = self.write(list(map(self.wordbook.read, questions)), 1, lambda scores: scores.argmax(dim=1))
        return [writer.draft.program for writer in written.writers]

    def _encode(self, readings: list[ConceptMentions]) -> tuple[Tensor, Tensor, Tensor]:
        """The units' vectors, where there are units, and the whole question's vector."""
        tokens, domains = (
            rnn.pad_sequence([torch.tensor(each) for each in column], batch_first=True).to(self.used.device)
            for column in ([each.tokens for each in readings], [each.domains for each in readings])
        )
        lengths = torch.tensor([len(each.tokens) for each in readings])
        embedded = self.tokens(tokens) + self.domains(domains)
        states, ends = self.encoder(rnn.pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False))
        return rnn.pad_packed_sequence(states, batch_first=True)[0] + embedded, tokens > 0, torch.cat(list(ends), dim=1)

    def write(self, readings: list[ConceptMentions], tries: int, choose: Chooser) -> Written:
        """The matrices are too small to gain from bfloat16."""
        with torch.autocast(self.used.device.type, enabled=False):
            return self._write(readings, tries, choose)

    def _write(self, readings: list[ConceptMentions], tries: int, choose: Chooser) -> Written:
        units, present, state = self._encode(readings)
        writers = [self.writer(self.grammar, self.wordbook, each) for each in readings for _ in range(tries)]
        count, fixed, device = len(writers), self.outputs.out_features, units.device
        state = state.repeat_interleave(tries, dim=0)
        previous, used = torch.zeros_like(state), state.new_zeros(count, units.shape[1])
        padding = (NEVER * ~present).repeat_interleave(tries, dim=0)
        totals, active = state.new_zeros(count), list(range(count))

        # Each unit votes for outputs, as "red" after "non-" does for FilterNot, and is later copied for what it chose.
        votes = 4 * self.votes(units).tanh()
        odds, voted = votes.exp(), torch.zeros_like(used)

        def score(queries: Tensor) -> Tensor:
            return (queries.view(len(units), tries, -1) @ units.mT).flatten(0, 1) / 4 + self.used * used

        def pool(weights: Tensor, table: Tensor = units) -> Tensor:
            return (weights.view(len(units), tries, -1) @ table).flatten(0, 1)

        while active:
            # A finished writer is left one output, which is then certain and adds nothing.
            options = [[0] if writer.draft.done else writer.allowed() for writer in writers]
            allowed = np.zeros((count, fixed + units.shape[1]), bool)
            allowed[np.repeat(np.arange(count), list(map(len, options))), list(chain(*options))] = True
            places = torch.tensor([writer.draft.place for writer in writers], device=device)
            state = self.decoder(previous + self.places(places), state)
            attention = (score(self.attend(state)) + padding).softmax(dim=1)
            hidden = self.combine(torch.cat([state, pool(attention)], dim=1)).tanh()
            logits = torch.cat(
                [self.outputs(hidden) + pool(attention, odds).log(), score(self.point(hidden)) + voted], dim=1
            )
            scores = logits.masked_fill(~torch.from_numpy(allowed).to(device), NEVER).log_softmax(dim=1)
            picks = choose(scores.detach())
            totals = totals + scores.gather(1, picks[:, None])[:, 0]
            named, pointed = functional.one_hot(picks, logits.shape[1]).float().split([fixed, units.shape[1]], dim=1)
            voted = pool(named, votes.mT) + (attention + 1e-3).log() * (picks < fixed)[:, None]
            previous = hidden + pool(pointed) + named @ self.chosen.weight
            used, outputs = used.maximum(pointed), picks.tolist()
            for row in active:
                writers[row].add(outputs[row])
            active = [row for row in active if not writers[row].draft.done]
        return Written(writers, totals.view(-1, tries))
