"""The run's answers as words, and the prior that training gives them."""

import torch
from torch import Tensor, nn

from nmn_plugins.models.open_nmn.descriptions import ROLES
from nmn_plugins.models.open_nmn.lexicon import Lexicon, Words

UNKNOWN = "unknown"


class Answers(nn.Module):
    """Each buffer has a row per answer. None is saved, since all follow from the word lists."""

    vectors: Tensor
    box: Tensor
    concept: Tensor
    nameable: Tensor  # false for a position, for UNKNOWN, and for a place that is reserved for an option
    unknown: Tensor
    listed: Tensor
    seldom: Tensor
    commonness: Tensor

    def __init__(self, answers: list[str], words: Words, lexicon: Lexicon, reserved: list[int]) -> None:
        super().__init__()
        seldom = {member for each in lexicon.lists.seldom.values() for word in each for member in lexicon.members(word)}
        unknown = torch.tensor([answer == UNKNOWN for answer in answers], device=words.concrete.device)
        nameable = words.concrete & ~unknown
        nameable[reserved] = False
        facts = {
            "vectors": words.vectors,
            "box": words.box,
            "concept": words.concept,
            "nameable": nameable,
            "unknown": unknown,
            "listed": torch.tensor([answer in lexicon.places for answer in answers]),
            "seldom": torch.tensor([answer in seldom for answer in answers]),
            "commonness": torch.tensor([lexicon.commonness(answer) for answer in answers]),
        }
        for name, values in facts.items():
            self.register_buffer(name, values, persistent=False)

    def among(self, concepts: Tensor) -> Tensor:
        """From (calls, concepts) masks to (calls, answers) ones."""
        return concepts[:, self.concept] & (self.concept >= 0)


class Recall(nn.Module):
    """From the memory's counts to (calls, answers) logits. They start at zero."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(2 * (len(ROLES) + 1)))

    def forward(self, counts: Tensor) -> Tensor:
        return self.weights @ torch.cat([counts.log1p(), counts.clamp(max=1)], dim=1)
