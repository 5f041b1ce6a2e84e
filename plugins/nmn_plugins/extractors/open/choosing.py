"""Which of the detector's proposals become regions."""

import torch
from torch import Tensor

from nmn_core.kit import box_overlaps

DUPLICATE = 0.5  # the overlap above which the less certain of two boxes with one name is dropped
SIZE_BONUS = 0.3  # per unit of log area, since questions are mostly about large things
NEARLY = 0.8  # a proposal can stand for a given box if it overlaps it nearly as much as the best one does


def stand_ins(given: Tensor, proposed: Tensor, certainty: Tensor) -> Tensor:
    """For each given box, the place of the most certain of the proposals that lie on it."""
    overlap = box_overlaps(torch.cat([given, proposed])[None])[0, : len(given), len(given) :]
    near = overlap >= NEARLY * overlap.amax(dim=1, keepdim=True)
    return torch.where(near, certainty, -torch.inf).argmax(dim=1)


def best_proposals(proposed: Tensor, certainty: Tensor, names: Tensor, most: int) -> Tensor:
    """Their places, best first. Only boxes of one name compete, so that a coat does not hide the person in it."""
    areas = (proposed[:, 2:] - proposed[:, :2]).prod(dim=1)
    order = (certainty + SIZE_BONUS * (areas + 1e-4).log()).argsort(descending=True, stable=True)
    alike = (box_overlaps(proposed[None, order])[0] > DUPLICATE) & (names[order, None] == names[order])
    return order[_survivors(alike.triu(diagonal=1))][:most]


def _survivors(hides: Tensor) -> Tensor:
    """Greedy suppression in a few rounds over all boxes: a box stays unless a better one that stays hides it."""
    kept = hides.new_ones(len(hides))
    while not (unhidden := ~(hides & kept[:, None]).any(dim=0)).equal(kept):
        kept = unhidden
    return kept
