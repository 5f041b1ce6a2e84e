"""The semantic parser's decoder: a GRU cell makes the grammar's choices, for several tries per question at once."""

from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_plugins.models.nscl.writers import Writer

if TYPE_CHECKING:
    from nmn_plugins.models.nscl.gru import GruParser

NEVER = -1e4
STRONGEST_VOTE = 4
ATTENTION_TEMPERATURE = 4
# From (writers, outputs) log-probabilities to an output for every writer.
Chooser = Callable[[Tensor], Tensor]


class Encoded(NamedTuple):
    units: Tensor  # (questions, units, width)
    present: Tensor  # (questions, units), false at padding
    question: Tensor  # (questions, width)


class Decoded(NamedTuple):
    writers: list[Writer]  # each question's tries, one question after another
    log_probabilities: Tensor  # (questions, tries)


class Decoding:
    """The state of one batch. An output is a fixed one, which is a symbol or a concept, or else a unit to copy."""

    def __init__(self, parser: "GruParser", encoded: Encoded, writers: list[Writer]) -> None:
        self.parser = parser
        self.writers = writers
        self.units = encoded.units
        self.tries = len(writers) // len(self.units)
        self.fixed_outputs = parser.outputs.out_features
        self.state = encoded.question.repeat_interleave(self.tries, dim=0)  # (writers, width)
        self.last_output = torch.zeros_like(self.state)  # (writers, width)
        self.padding = (NEVER * ~encoded.present).repeat_interleave(self.tries, dim=0)  # (writers, units)
        self.copied = self.state.new_zeros(self.padding.shape)  # (writers, units)
        # Each unit votes for outputs, as "red" after "non-" does for FilterNot, and is later copied for what it chose.
        self.votes = STRONGEST_VOTE * parser.votes(self.units).tanh()  # (questions, units, fixed outputs)
        self.vote_odds = self.votes.exp()
        self.support = torch.zeros_like(self.copied)  # (writers, units): each unit's part in the last output

    def finish(self, choose: Chooser) -> Decoded:
        log_probabilities = self.state.new_zeros(len(self.writers))
        while not all(writer.draft.done for writer in self.writers):
            hidden, attention = self._advance()
            scores = self._output_scores(hidden, attention)
            outputs = choose(scores.detach())
            log_probabilities = log_probabilities + scores.gather(1, outputs[:, None])[:, 0]
            self._emit(outputs, hidden, attention)
        return Decoded(self.writers, log_probabilities.view(-1, self.tries))

    def _advance(self) -> tuple[Tensor, Tensor]:
        """One step of the cell: the (writers, width) vector that chooses, and the (writers, units) attention."""
        parser = self.parser
        places = torch.tensor([writer.draft.place for writer in self.writers], device=self.units.device)
        self.state = parser.decoder(self.last_output + parser.places(places), self.state)
        attention = (self._unit_scores(parser.attend(self.state)) + self.padding).softmax(dim=1)
        hidden = parser.combine(torch.cat([self.state, self._pool(attention, self.units)], dim=1)).tanh()
        return hidden, attention

    def _output_scores(self, hidden: Tensor, attention: Tensor) -> Tensor:
        """(writers, outputs) log-probabilities."""
        fixed = self.parser.outputs(hidden) + self._pool(attention, self.vote_odds).log()
        copies = self._unit_scores(self.parser.point(hidden)) + self.support
        return torch.cat([fixed, copies], dim=1).masked_fill(~self._allowed(), NEVER).log_softmax(dim=1)

    def _allowed(self) -> Tensor:
        """(writers, outputs). A finished writer is left one output, which is then certain and adds nothing."""
        options = [[0] if writer.draft.done else writer.allowed() for writer in self.writers]
        rows = np.repeat(np.arange(len(options)), list(map(len, options)))
        allowed = np.zeros((len(options), self.fixed_outputs + self.units.shape[1]), bool)
        allowed[rows, list(chain(*options))] = True
        return torch.from_numpy(allowed).to(self.units.device)

    def _emit(self, outputs: Tensor, hidden: Tensor, attention: Tensor) -> None:
        sizes = [self.fixed_outputs, self.units.shape[1]]
        fixed, copies = functional.one_hot(outputs, sum(sizes)).float().split(sizes, dim=1)
        is_fixed = outputs[:, None] < self.fixed_outputs
        self.support = self._pool(fixed, self.votes.mT) + (attention + 1e-3).log() * is_fixed
        self.last_output = hidden + self._pool(copies, self.units) + fixed @ self.parser.chosen.weight
        self.copied = self.copied.maximum(copies)
        for writer, output in zip(self.writers, outputs.tolist(), strict=True):
            if not writer.draft.done:
                writer.add(output)

    def _unit_scores(self, queries: Tensor) -> Tensor:
        """(writers, width) to (writers, units)"""
        return self._pool(queries, self.units.mT) / ATTENTION_TEMPERATURE + self.parser.used * self.copied

    def _pool(self, weights: Tensor, tables: Tensor) -> Tensor:
        """Each writer's weights times its own question's table: (writers, n) and (questions, n, m) to (writers, m)."""
        return (weights.view(len(tables), self.tries, -1) @ tables).flatten(0, 1)
