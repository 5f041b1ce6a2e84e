import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_core import Matcher, logit
from nmn_core.kit import EPSILON

NEVER = -1e4


class Soft(Matcher):
    """Regions are labelled one by one: a sigmoid and binary cross-entropy."""

    def match(self, iou: np.ndarray) -> np.ndarray:
        return self.near_boxes(iou)

    def activate(self, logits: Tensor, mask: Tensor) -> Tensor:
        return logits.sigmoid() * mask

    def logits(self, memberships: Tensor) -> Tensor:
        return logit(memberships)

    def loss(self, logits: Tensor, target: Tensor, scored: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
        return (losses * scored).sum(dim=1) / scored.sum(dim=1).clamp(min=1)


class Hard(Matcher):
    """Regions compete: a softmax and cross-entropy, with one more slot, at logit 0, for "nothing"."""

    def match(self, iou: np.ndarray) -> np.ndarray:
        return self.best_boxes(iou)

    def activate(self, logits: Tensor, mask: Tensor) -> Tensor:
        # The softmax divided by its maximum.
        logits = logits.masked_fill(~mask, NEVER)
        return (logits - logits.amax(dim=1, keepdim=True).relu()).exp()

    def logits(self, memberships: Tensor) -> Tensor:
        nothing = 1 - memberships.amax(dim=1, keepdim=True)
        return torch.log(memberships + EPSILON) - torch.log(nothing + EPSILON)

    def loss(self, logits: Tensor, target: Tensor, scored: Tensor) -> Tensor:
        shares = functional.pad(logits.masked_fill(~scored, NEVER), (0, 1)).log_softmax(dim=1)
        objects = target.sum(dim=1)
        return -torch.where(objects > 0, (shares[:, :-1] * target).sum(dim=1) / objects.clamp(min=1), shares[:, -1])
