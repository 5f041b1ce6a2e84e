"""The checks of a value type."""

import torch

from nmn_core.checks.networks import gradients
from nmn_core.checks.samples import ANSWERS, MORE_REGIONS, REGIONS
from nmn_core.checks.suite import Suite, check, expect, expect_tensor
from nmn_core.network.blueprint import value_types
from nmn_core.network.values import Display, ValueType

CALLS = 7


class ValueSuite(Suite):
    @check(
        "output",
        "`example` gives a row per call, with a column per region if `per_region`. `logits` and `activate` keep that "
        "shape and stay finite, and `show` returns a `Display` for one row.",
    )
    def keeps_its_shape(self) -> None:
        self.handler = handler = value_types([self.spec.name], self.config)[self.spec.name]
        mask = torch.ones(CALLS, REGIONS, dtype=torch.bool)
        self.value = value = handler.example(mask, len(ANSWERS))
        leading = mask.shape[: 1 + handler.per_region]
        expect_tensor(value, (*leading, *value.shape[len(leading) :]), "the example")
        expect_tensor(handler.activate(handler.logits(value), mask), value.shape, "the output of `activate`")
        expect(isinstance(handler.show(value[0], ANSWERS), Display), "`show` returns something else")

    @check(
        "teaching",
        "A type with a `target` needs a `loss`. Targets are padded with NaN to the widest in the batch, and are all "
        "NaN where unknown: take your own columns, and apply `nan_to_num` before computing with them.",
    )
    def copes_with_unknown_targets(self) -> None:
        handler, value = self.handler, self.value
        if type(handler).loss is ValueType.loss:
            expect(type(handler).target is ValueType.target, "it has no `loss`")
            return
        target = torch.full((CALLS, value[0].numel() + MORE_REGIONS), torch.nan)
        logits = handler.logits(value).clone().requires_grad_()
        loss = handler.loss(logits, target)
        expect_tensor(loss, (CALLS,), "the loss")
        expect(gradients(loss.sum(), {"the logits": logits}), "no gradient reaches the logits")
        expect_tensor(handler.forced(target, value), value.shape, "the output of `forced`")
        for flags in handler.score(value, target):
            expect_tensor(flags, (CALLS,), "each output of `score`")
