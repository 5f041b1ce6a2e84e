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
    specific: Tensor  # true for a kind of thing that has a plainer name
    plain: Tensor  # the place of that name, or else its own

    def __init__(self, answers: list[str], words: Words, lexicon: Lexicon, reserved: list[int]) -> None:
        super().__init__()
        seldom = {member for each in lexicon.lists.seldom.values() for word in each for member in lexicon.members(word)}
        unknown = torch.tensor([answer == UNKNOWN for answer in answers], device=words.concrete.device)
        nameable = words.concrete & ~unknown
        nameable[reserved] = False
        places = {answer: place for place, answer in enumerate(answers)}
        plain = {kind: places[name] for name, kinds in lexicon.lists.kinds.items() if name in places for kind in kinds}
        facts = {
            "vectors": words.vectors,
            "box": words.box,
            "concept": words.concept,
            "nameable": nameable,
            "unknown": unknown,
            "listed": torch.tensor([answer in lexicon.places for answer in answers]),
            "seldom": torch.tensor([answer in seldom for answer in answers]),
            "commonness": torch.tensor([lexicon.commonness(answer) for answer in answers]),
            "specific": torch.tensor([answer in plain for answer in answers]),
            "plain": torch.tensor([plain.get(answer, place) for place, answer in enumerate(answers)]),
        }
        for name, values in facts.items():
            self.register_buffer(name, values, persistent=False)

    def among(self, concepts: Tensor) -> Tensor:
        """From (calls, concepts) masks to (calls, answers) ones."""
        return concepts[:, self.concept] & (self.concept >= 0)

    def repeating(self, asked: Words) -> Tensor:
        """(calls, answers): the answer is the word that was asked about."""
        return (self.concept == asked.concept[:, None]) & (self.concept >= 0)

    def too_specific(self, asked: Words) -> Tensor:
        """(calls, answers): the answer is a kind of something, and that thing's kind was not asked for."""
        return self.specific & ~self.among(asked.kinds)

    def with_plain_names(self, fits: Tensor, asked: Words) -> Tensor:
        """What looks like an armchair looks like a chair as much. `fits` is (calls, answers)."""
        of_kinds = fits.masked_fill(~self.too_specific(asked), -torch.inf)
        return fits.scatter_reduce(1, self.plain.expand_as(fits), of_kinds, "amax")


class Recall(nn.Module):
    """From the memory's counts to (calls, answers) logits. They start at zero."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(2 * (len(ROLES) + 1)))

    def forward(self, counts: Tensor) -> Tensor:
        return self.weights @ torch.cat([counts.log1p(), counts.clamp(max=1)], dim=1)
