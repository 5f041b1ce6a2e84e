"""Trains the semantic parser from answers alone: it tries programs, and those that give the answer are reinforced."""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import Any, cast

import torch
from torch import Tensor

from nmn_core import ParserBlueprint, TrainingSet
from nmn_core.kit import Synthesizer
from nmn_plugins.models.nscl.decoding import NEVER
from nmn_plugins.models.nscl.gru import GruParser
from nmn_plugins.models.nscl.rewards import Attempt, RunReward, SceneReward
from nmn_plugins.models.nscl.writers import FaithfulWriter
from nmn_schemas import Example, NmnError, Scene

FIRST_MENTIONS, LAST_MENTIONS = 2, 8  # the curriculum's limit at its start and at its end
CURRICULUM_SHARE = 0.5  # of training


class ReinforcedParser(GruParser):
    needs_programs = False
    writer = FaithfulWriter
    embeds_concepts = False  # It sees only their domains, so what it finds for "red" holds for "blue".
    updates: Tensor
    reward: Callable[[list[Attempt]], list[bool]]

    def __init__(self, blueprint: ParserBlueprint) -> None:
        super().__init__(blueprint)
        self.register_buffer("updates", torch.tensor(0))

    @classmethod
    def defaults(cls, training: TrainingSet, settings: Any) -> dict[str, Any]:
        epochs = min(200, max(2, round(45_000 / len(training.rows))))
        return {"epochs": epochs, "batch_size": 32, "learning_rate": 6e-3, "clip": 2.0}

    @classmethod
    def concepts(cls, blueprint: ParserBlueprint, training: TrainingSet) -> Iterator[tuple[str, str]]:
        """As in the paper, the parser is told which words are concepts. No program is read for that."""
        heldout = set(training.heldout_images)
        scenes = (Scene(training.scenes[image]) for image in training.scenes if image not in heldout)
        found = Synthesizer({}, scenes, 0).words
        if not found.by_domain:
            raise NmnError(
                f"{training.data.location} has no scene graphs to take concept words from. "
                "Train from programs with --parser gru."
            )
        yield from ((word, domain) for domain, words in found.by_domain.items() for word in words)
        yield from ((word, "attribute") for word in found.types)
        yield from ((word, "attribute type") for word in found.by_type)
        slots = [slot for spec in blueprint.grammar.specs for slot in spec.slots]
        yield from ((word, slot.domain) for slot in slots for word in slot.values)

    def prepare(self, training: TrainingSet) -> None:
        config = self.blueprint.config
        run = self.blueprint.settings.run
        self.reward = RunReward(training, run) if run else SceneReward(training)
        self.all_updates = config.epochs * ceil(len(training.rows) / config.batch_size)

    def loss(self, examples: list[Example]) -> Tensor:
        settings = self.blueprint.settings
        progress = int(self.updates) / self.all_updates
        self.updates += 1
        segmented = [self.vocabulary.segment(example.question) for example in examples]
        limit = FIRST_MENTIONS + (LAST_MENTIONS - FIRST_MENTIONS + 1) * progress / CURRICULUM_SHARE
        rows = [row for row, each in enumerate(segmented) if len(each.mentions) <= limit or progress > CURRICULUM_SHARE]
        if not rows:
            return self.used.new_zeros(())
        exploration = settings.exploration * (1 - progress / 2)
        decoded = self.decode([segmented[row] for row in rows], settings.tries, partial(_sample, exploration))
        tried = [
            (rows[at // settings.tries], writer.draft.program if cast(FaithfulWriter, writer).faithful else ())
            for at, writer in enumerate(decoded.writers)
        ]
        distinct = [(row, program) for row, program in dict.fromkeys(tried) if program]
        right = dict(zip(distinct, self.reward([(examples[row], program) for row, program in distinct]), strict=True))
        # A program that was tried twice counts once.
        rewarded = torch.tensor(
            [bool(program) and right.pop((row, program), False) for row, program in tried], device=self.used.device
        ).view(len(rows), -1)
        # REINFORCE's Σ r p ∇log p over the programs found, divided by the expected reward so that hard questions count.
        expected_reward = decoded.log_probabilities.masked_fill(~rewarded, NEVER).logsumexp(dim=1)
        return -(expected_reward * rewarded.any(dim=1)).sum() / len(examples)

    def score(self, examples: list[Example]) -> float:
        """The share of right answers, so that no program chooses the checkpoint either."""
        programs = self.parse([example.question for example in examples])
        return sum(self.reward(list(zip(examples, programs, strict=True)))) / len(examples)


def _sample(exploration: float, scores: Tensor) -> Tensor:
    """Now and then any allowed choice, or the parser would never leave a wrong program that it is sure of."""
    allowed = (scores > NEVER / 2).float()
    chances = torch.lerp(scores.exp(), allowed / allowed.sum(dim=1, keepdim=True), exploration)
    cumulative = chances.cumsum(dim=1)
    drawn = (1 - torch.rand(len(scores), 1, device=scores.device)) * cumulative[:, -1:]
    return (cumulative < drawn).sum(dim=1)
