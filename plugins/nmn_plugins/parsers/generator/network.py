"""The generator: an encoder, and a decoder that picks each of the grammar's choices or points at the question."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from nmn_core import Parser, ParserBlueprint, TrainingSet
from nmn_core.kit import Choice, in_float32, read_record, write_text
from nmn_plugins.parsers.generator.arrays import (
    QuestionArrays,
    Targets,
    flags,
    outputs_for,
    question_arrays,
    spell_targets,
    stacked,
)
from nmn_plugins.parsers.generator.blocks import DecoderBlock, Memory, positions
from nmn_plugins.parsers.generator.candidates import (
    ENDINGS,
    FAMILIARITY_LEVELS,
    KNOWN_ARGUMENTS,
    LONGEST_KNOWN,
    WAYS,
    CandidateFinder,
    KnownArguments,
)
from nmn_plugins.parsers.generator.encoders import PUBLISHED, LocalEncoder, PieceEncoder, T5Encoder
from nmn_schemas import DOMAINS, LOCAL, Example, Program, normal_question

TARGETS_KEPT = 50_000
NEVER = -1e4
LIKELY_OUTPUTS = 8
LEAST_CHANCE = 1e-12


class Pick(NamedTuple):
    choice: Choice
    within: range  # the words of the question that it is copied from
    chance: float


class Encoded(NamedTuple):
    memories: list[Memory]  # per decoder block
    words: Tensor  # (questions, words), false at padding
    candidates: Tensor  # (questions, candidates, width)
    present: Tensor  # (questions, candidates), false at padding
    covers: Tensor  # (questions, candidates, words), 1 at the words that each is made from

    def take(self, rows: Tensor) -> "Encoded":
        return Encoded([(keys[rows], values[rows]) for keys, values in self.memories], *(e[rows] for e in self[1:]))


def _shared(marks: Tensor) -> Tensor:
    """The marked outputs of each choice share a weight of 1."""
    weights = marks.float()
    return weights / weights.sum(dim=2, keepdim=True).clamp(min=1)


def _likeliest(logits: Tensor) -> tuple[list[list[float]], list[list[int]]]:
    """Each row's highest probabilities, and their outputs.

    Of candidates that the network cannot tell apart, such as "man" and "mane" for "men", the first comes first.
    """
    outputs = logits.topk(LIKELY_OUTPUTS, sorted=False).indices.sort().values
    chances, order = logits.softmax(dim=1).gather(1, outputs).sort(descending=True, stable=True)
    return chances.tolist(), outputs.gather(1, order).tolist()


class Generator(Parser):
    pretrained_encoder: Any = T5Encoder  # a `PieceEncoder`
    finder_kind = CandidateFinder
    unseen_share = 0.06  # of the copied words, which training passes off as never seen

    def __init__(self, blueprint: ParserBlueprint) -> None:
        super().__init__(blueprint)
        settings = blueprint.settings
        width = blueprint.settings.width
        self.known_arguments = read_record(blueprint.files / KNOWN_ARGUMENTS, KnownArguments)
        self.unspoken = {word: at for at, word in enumerate(self.known_arguments.unspoken)}
        self.finder = self.finder_kind(self.known_arguments, 1)
        self.training_finder = self.finder_kind(self.known_arguments, 2, settings.learn_rare_plurals)
        self._doubts: dict[str, float] = {}  # of the questions that were parsed last
        self._targets = lru_cache(TARGETS_KEPT)(self._spell_targets)

        kind = LocalEncoder if blueprint.config.encoder == LOCAL else self.pretrained_encoder
        self.encoder = kind(blueprint.files, settings)
        self.word_domains = nn.Linear(2 * len(DOMAINS), width)
        self.word_norm = nn.LayerNorm(width)
        self.first = nn.Linear(width, width)
        self.last = nn.Linear(width, width)
        self.domains = nn.Linear(len(DOMAINS), width)
        self.ways = nn.Embedding(len(WAYS) * len(ENDINGS), width)
        self.fames = nn.Embedding(FAMILIARITY_LEVELS, width)  # Stored parsers' weights have this name.
        self.lengths = nn.Embedding(LONGEST_KNOWN, width)
        self.candidate = nn.Sequential(nn.ReLU(), nn.Linear(width, width))
        self.fixed = nn.Parameter(torch.randn(len(self.grammar.symbols) + len(self.unspoken), width) / 2)
        self.places = nn.Embedding(len(self.grammar.places), width)
        self.previous = nn.Linear(width, width)
        self.blocks = nn.ModuleList(DecoderBlock(width, settings.dropout) for _ in range(settings.layers))
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width + 2))
        for embedding in (self.ways, self.fames, self.lengths, self.places):
            nn.init.normal_(embedding.weight, std=0.3)

    @classmethod
    def defaults(cls, training: TrainingSet, settings: Any) -> dict[str, Any]:
        # A dataset that needs no download should not need one for its parser.
        encoder = training.data.config.encoder or (PUBLISHED if training.data.spec.files else LOCAL)
        count = len(training.rows)
        shared = {"encoder": encoder, "clip": 1.0, "weight_decay": 0.01}
        if encoder != LOCAL:
            epochs = min(20, max(2, round(72_000 / count)))
            return shared | {"epochs": epochs, "batch_size": 32 if count < 100_000 else 128, "learning_rate": 8e-4}
        return shared | {
            "epochs": min(30, max(3, round(130_000 / count))),
            "batch_size": 48,
            "learning_rate": 3e-3,
            "generator.width": 96,
            "generator.dropout": 0.0,
        }

    @classmethod
    def freeze(cls, blueprint: ParserBlueprint, training: TrainingSet) -> None:
        def examples() -> Iterator[Example]:
            return blueprint.examples(training.questions, training.rows)

        if blueprint.config.encoder == LOCAL:
            LocalEncoder.freeze(blueprint.files, (example.question for example in examples()))
        else:
            cls.pretrained_encoder.freeze(blueprint.files, str(blueprint.config.encoder))
        known_arguments = KnownArguments.learn(
            examples, blueprint.grammar.modules, blueprint.settings.learn_rare_plurals, cls.finder_kind
        )
        write_text(blueprint.files / KNOWN_ARGUMENTS, known_arguments.model_dump_json())

    def prepare(self, training: TrainingSet) -> None:
        if isinstance(self.encoder, PieceEncoder):
            self.encoder.load_published(str(self.blueprint.config.encoder))

    def loss(self, examples: list[Example]) -> Tensor:
        targets = [self._targets(example.question, example.program) for example in examples]
        copied = np.zeros((len(targets), max(len(each.question.words) for each in targets)), bool)
        for row, each in zip(copied, targets, strict=True):
            row[each.copied] = True
        unseen = torch.from_numpy(copied) & (torch.rand(copied.shape) < self.unseen_share)
        unseen = unseen.to(self.fixed.device)
        arrays = [each.question for each in targets]
        mask = self._word_mask(arrays)
        encoded = self._encode(arrays, self.encoder(arrays, mask, unseen), mask, unseen)
        places = self._tensor(stacked([each.places for each in targets], -1))
        right = self._marked([each.right for each in targets], places.shape[1], encoded)
        previous = functional.pad(right, (0, 0, 1, -1))
        allowed = self._tensor(stacked([each.allowed for each in targets]))
        logits = self._decode(previous, previous.cumsum(dim=1), places.clamp(min=0), allowed, encoded)[0]
        losses = logits.logsumexp(dim=2) - logits.masked_fill(right == 0, NEVER).logsumexp(dim=2)
        return (losses * (places >= 0)).sum() / len(examples)

    def parse(self, questions: Sequence[str]) -> list[Program]:
        self._doubts = {}
        with parametrize.cached():  # An encoder's scaled weights are then computed once.
            return super().parse(questions)

    def doubt(self, question: str, program: Program) -> float:
        text = normal_question(question.encode(errors="replace").decode())
        if text not in self._doubts:
            self.parse([question])
        return self._doubts[text]

    def generate(self, questions: list[str]) -> list[Program]:
        arrays = [question_arrays(self.as_read(question), self.finder) for question in questions]
        mask = self._word_mask(arrays)
        states = self.encoder(arrays, mask, torch.zeros_like(mask))
        # The decoder's shapes change at every step, and in bfloat16 a CPU compiles a kernel for each.
        with in_float32(states):
            encoded = self._encode(arrays, states.float(), mask, torch.zeros_like(mask))
            programs, doubts = self._write_programs(arrays, encoded)
        self._doubts.update(zip(questions, doubts, strict=True))
        return programs

    def as_read(self, question: str) -> str:
        """The text that the encoder gets for a question in normal form."""
        return question

    def _write_programs(self, arrays: list[QuestionArrays], encoded: Encoded) -> tuple[list[Program], list[float]]:
        """Greedy decoding, which also gives the doubts. A question leaves the batch when its program is done."""
        symbols = len(self.grammar.symbols)
        drafts = [self.grammar.start() for _ in arrays]
        doubts = [0.0] * len(arrays)
        active = list(range(len(arrays)))
        past = None
        previous = so_far = self.fixed.new_zeros(len(arrays), 1, len(self.fixed) + encoded.present.shape[1])
        while active:
            allowed = self._tensor(flags([drafts[at].allowed() for at in active], symbols))[:, None]
            places = self._tensor(np.array([drafts[at].place for at in active]))[:, None]
            logits, past = self._decode(previous, so_far, places, allowed, encoded, past)
            likely = _likeliest(logits[:, 0])
            picks = []
            for at, chances, outputs in zip(active, *likely, strict=True):
                choice, within, chance = self._best(chances, outputs, arrays[at])
                # The decoder goes on from its own choice, since a word that it did not expect would derail it.
                picks.append(outputs_for(choice, arrays[at], symbols, self.unspoken, within))
                doubts[at] -= math.log(min(max(chance, LEAST_CHANCE), 1))
                drafts[at].add(choice)
            previous = _shared(self._tensor(flags(picks, so_far.shape[2]))[:, None])
            so_far = so_far + previous
            going = [row for row, at in enumerate(active) if not drafts[at].done]
            if len(going) < len(active):
                rows = self._tensor(np.array(going, np.int64))
                active = [active[row] for row in going]
                encoded = encoded.take(rows)
                previous = previous[rows]
                so_far = so_far[rows]
                past = [(keys[rows], values[rows]) for keys, values in past]
        return [draft.program for draft in drafts], doubts

    def _best(self, chances: list[float], outputs: list[int], question: QuestionArrays) -> Pick:
        """A word that several outputs spell gets the sum of their probabilities, and the place of the likeliest."""
        symbols = len(self.grammar.symbols)
        fixed = len(self.fixed)
        if outputs[0] < symbols:
            return Pick(outputs[0], range(0), chances[0])
        unspoken = self.known_arguments.unspoken
        totals: dict[str, float] = {}
        likeliest: dict[str, int] = {}  # of each word's candidates
        for chance, output in zip(chances, outputs, strict=True):
            if chance > 0:
                word = unspoken[output - symbols] if output < fixed else question.arguments[output - fixed]
                totals[word] = totals.get(word, 0) + chance
                if output >= fixed:
                    likeliest.setdefault(word, output - fixed)
        best = max(totals, key=totals.__getitem__)
        if best not in likeliest:
            return Pick(best, range(0), totals[best])
        first = int(question.candidates[likeliest[best], 0])
        return Pick(best, range(first, first + 1), totals[best])

    def _spell_targets(self, question: str, program: Program) -> Targets:
        return spell_targets(question_arrays(question, self.training_finder), program, self.grammar, self.unspoken)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.fixed.device)

    def _word_mask(self, arrays: list[QuestionArrays]) -> Tensor:
        """(questions, words), false at padding."""
        return self._tensor(stacked([np.ones(len(each.words), bool) for each in arrays]))

    def _encode(self, arrays: list[QuestionArrays], states: Tensor, mask: Tensor, unseen: Tensor) -> Encoded:
        """`states` are the encoder's, one for each word. `unseen` marks the words to treat as never seen."""
        table = self._tensor(stacked([each.candidates for each in arrays], -1)).long()
        first, last, ways, endings, familiarity, bits = table.clamp(min=0).unbind(dim=2)  # each (questions, candidates)
        at = torch.arange(mask.shape[1], device=mask.device)
        covers = (first[..., None] <= at) & (at <= last[..., None])  # (questions, candidates, words)
        familiar = ~(covers & unseen[:, None]).any(dim=2)
        bits = bits * familiar
        familiarity = familiarity * familiar
        domains = (bits[..., None] >> torch.arange(len(DOMAINS), device=mask.device) & 1).float()
        # Each word is told which known arguments it is, and which it is a part of.
        several = (last > first)[..., None]
        parts = covers.transpose(1, 2).float() @ torch.cat([domains * several, domains * ~several], dim=2)
        words = self.word_norm(states + self.word_domains(parts.clamp(max=1)))
        ends = (first[..., None] == at).float() @ self.first(words) + (last[..., None] == at).float() @ self.last(words)
        kinds = self.ways(ways * len(ENDINGS) + endings) + self.fames(familiarity) + self.domains(domains)
        kinds = kinds + self.lengths((last - first).clamp(max=LONGEST_KNOWN - 1))
        memories = [cast(DecoderBlock, block).question.remember(words) for block in self.blocks]
        return Encoded(memories, mask, ends + self.candidate(ends + kinds), table[..., 0] >= 0, covers.float())

    def _marked(self, pairs: list[np.ndarray], choices: int, encoded: Encoded) -> Tensor:
        """(questions, choices, outputs), where the outputs that make a choice share a weight of 1."""
        marks = np.zeros((len(pairs), choices, len(self.fixed) + encoded.present.shape[1]), bool)
        marks[np.repeat(np.arange(len(pairs)), list(map(len, pairs))), *np.concatenate(pairs).T] = True
        return _shared(self._tensor(marks))

    def _decode(
        self,
        previous: Tensor,
        so_far: Tensor,
        places: Tensor,
        allowed: Tensor,
        encoded: Encoded,
        past: list[Memory] | None = None,
    ) -> tuple[Tensor, list[Memory]]:
        """The logits, (questions, choices, outputs), and what the next call needs as `past`.

        `previous` marks the outputs of the choice before each, and `so_far` those of all earlier choices.
        """
        fixed = len(self.fixed)
        first = past[0][0].shape[2] if past else 0
        states = self.previous(previous[..., :fixed] @ self.fixed + previous[..., fixed:] @ encoded.candidates)
        states = states + self.places(places) + positions(first, places.shape[1], states) / 2
        # Knowing which words are spent keeps the decoder from naming one thing twice and skipping another.
        used = (so_far[..., fixed:] @ encoded.covers).float().clamp(max=1)
        present = []
        for at, block in enumerate(self.blocks):
            states, own = block(states, encoded.memories[at], encoded.words, used, past[at] if past else None)
            present.append(own)
        query, again, overlap = self.query(states).split([states.shape[2], 1, 1], dim=2)
        query = query / states.shape[2] ** 0.5
        spent = used @ encoded.covers.transpose(1, 2) / encoded.covers.sum(dim=2)[:, None]
        pointers = query @ encoded.candidates.transpose(1, 2) + 2 * (overlap - 1) * spent
        logits = torch.cat([query @ self.fixed.T, pointers], dim=2).float() + 2 * again * (so_far > 0)
        word = ~allowed.any(dim=2, keepdim=True)
        possible = torch.cat([allowed, word.expand(-1, -1, len(self.unspoken)), word & encoded.present[:, None]], dim=2)
        return logits.masked_fill(~possible, NEVER), present
