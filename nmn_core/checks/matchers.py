"""The checks of a matcher."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_core.base.registry import load
from nmn_core.base.settings import settings_of
from nmn_core.checks.networks import gradients
from nmn_core.checks.sample_run import BFLOAT16
from nmn_core.checks.samples import MORE_REGIONS, ORDER, REGIONS
from nmn_core.checks.suite import Suite, check, expect, expect_near, expect_same, expect_tensor

# Objects by regions: a clear match, two boxes on one object, and a poor best box.
OVERLAPS = np.array([[0.9, 0.1, 0, 0, 0], [0, 0.7, 0.6, 0.05, 0], [0, 0, 0.02, 0.3, 0.1]], np.float32)
TARGETS = torch.tensor([[1.0, 0, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 1, 0]])
EVERY = torch.ones_like(TARGETS, dtype=torch.bool)


class MatcherSuite(Suite):
    def _run(self, logits: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        """Per call, its memberships and then its loss."""
        memberships, loss = self.matcher.activate(logits, mask), self.matcher.loss(logits, target, mask)
        expect_tensor(memberships, logits.shape, "the output of `activate`")
        expect_tensor(loss, logits.shape[:1], "the loss")
        expect(not memberships[~mask].any(), "`activate` is not 0 at padding")
        return torch.cat([memberships[:, :REGIONS], loss[:, None]], dim=1)

    def _plain(self) -> Tensor:
        return self._run(self.logits, TARGETS, EVERY)

    @check(
        "output",
        "`match` returns a boolean (objects, regions) array, `activate` (calls, regions) memberships from 0 to 1, "
        "`logits` finite numbers even for 0 and 1, and `loss` one number per call.",
    )
    def has_the_right_shapes(self) -> None:
        self.matcher = load(self.spec.matcher)(settings_of(self.spec, self.config))
        self.logits = 3 * torch.randn(TARGETS.shape)
        matches = self.matcher.match(OVERLAPS)
        expect(
            matches.shape == OVERLAPS.shape and matches.dtype == bool, f"`match` gives {matches.dtype}{matches.shape}"
        )
        memberships = self._plain()[:, :REGIONS]
        expect(memberships.min() >= 0 and memberships.max() <= 1, "`activate` leaves the range from 0 to 1")
        expect_tensor(self.matcher.logits(TARGETS), TARGETS.shape, "the output of `logits`")

    @check("batch", "Reduce over regions (dim=1), and never over calls.")
    def batch_equals_single_calls(self) -> None:
        alone = [self._run(*call) for call in zip(self.logits.split(1), TARGETS.split(1), EVERY.split(1), strict=True)]
        expect_same(torch.cat(alone), self._plain(), "one at a time")

    @check("padding", "Leave out regions where `mask` or `scored` is false, also from any softmax or mean.")
    def ignores_padding(self) -> None:
        more = (0, MORE_REGIONS - REGIONS)
        padded = (
            functional.pad(self.logits, more, value=4.0),
            functional.pad(TARGETS, more),
            functional.pad(EVERY, more),
        )
        expect_same(self._run(*padded), self._plain(), "with padding")

    @check("region order", "Treat all regions alike.")
    def ignores_region_order(self) -> None:
        expect(
            (self.matcher.match(OVERLAPS[:, ORDER]) == self.matcher.match(OVERLAPS)[:, ORDER]).all(), "`match` changes"
        )
        shuffled = self._run(self.logits[:, ORDER], TARGETS[:, ORDER], EVERY)
        expect_same(shuffled, self._plain()[:, [*ORDER, REGIONS]], "with the regions in another order")

    @check(
        "gradients",
        "The loss must fall as the logits move towards the target, and stay finite where the target is empty or "
        "nothing is scored: clamp each divisor.",
    )
    def gradients_arrive(self) -> None:
        logits = self.logits.clone().requires_grad_()
        slope = gradients(self.matcher.loss(logits, TARGETS, EVERY).sum(), {"the logits": logits})
        expect(
            slope and (slope["the logits"] * (2 * TARGETS - 1)).sum() < 0, "the loss does not pull towards the target"
        )
        unscored = self.matcher.loss(logits, 0 * TARGETS, ~EVERY)
        expect_tensor(unscored, logits.shape[:1], "with nothing scored, the loss")
        gradients(unscored.sum(), {"the logits": logits}, " with nothing scored")

    @check("bfloat16", "Logits arrive in float32, but autocast lowers matrix products: avoid them here.")
    def runs_in_bfloat16(self) -> None:
        with BFLOAT16.autocast():
            found = self._plain()
        expect_near(found, self._plain())
