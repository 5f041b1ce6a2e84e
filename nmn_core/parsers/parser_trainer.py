"""The trainer of every parser."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from nmn_core.datasets.questions import Questions
from nmn_core.learning.loop import Loop
from nmn_core.learning.sampler import Sampler, program_difficulty
from nmn_core.network.batch import Batch
from nmn_core.network.model import Model, Result
from nmn_core.parsers.parsing import Parser, parser_examples
from nmn_core.seeds import seed_for
from nmn_core.teaching.multi_task_loss import Losses

POOL = 16  # batches whose questions are sorted by length together
MOST_HELDOUT = 5000


class _Learner(nn.Module):
    """A parser as the model that `Optimizer` takes."""

    terms = {"the parser": "program"}

    def __init__(self, parser: Parser, questions: Questions) -> None:
        super().__init__()
        self.parser, self.questions = parser, questions

    def forward(self, batch: Batch) -> Result:
        return Result(self.parser.loss(list(parser_examples(self.questions, batch.rows, self.parser.grammar))))

    def loss(self, batch: Batch, result: Result) -> Losses:
        count = result.logits.new_full((1,), len(batch.rows), dtype=torch.float32)
        return Losses(result.logits * count, count)


class ParserTrainer(Loop):
    def __init__(self, parser: Parser, questions: Questions, rows: np.ndarray, heldout: np.ndarray) -> None:
        self.parser, config = parser, parser.blueprint.config
        self.heldout = list(parser_examples(questions, heldout[:: -(-len(heldout) // MOST_HELDOUT)], parser.grammar))
        self.lengths = np.array([len(example.question) for example in questions])
        sampler = Sampler(rows, config, program_difficulty(questions) if config.curriculum else None)
        super().__init__(cast(Model, _Learner(parser, questions)), parser, sampler, parser.folder, parser.hardware)

    def batches(self, epoch: int, first: int) -> Iterator[Batch | None]:
        """Questions of like length go together, so that little of a batch is padding."""
        drawn, batches = self.sampler.batches(epoch), list[np.ndarray]()
        for start in range(0, len(drawn), POOL):
            rows = np.concatenate(pool := drawn[start : start + POOL])
            batches += np.array_split(rows[np.argsort(self.lengths[rows], kind="stable")], len(pool))
        for at in np.random.default_rng(seed_for(self.config.seed, "batches", epoch)).permutation(len(batches))[first:]:
            share = batches[at][self.hardware.rank :: self.hardware.processes]
            yield Batch(share) if share.size else None

    def judge(self, losses: Losses) -> tuple[float, dict[str, Any], str]:
        score = self.parser.score(self.heldout)
        return score, {"heldout_score": score}, f"held-out score {score:.1%}"
