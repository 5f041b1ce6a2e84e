import operator
from functools import partial

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from nmn_core import Projection, Readout
from nmn_core.kit import Relative, focus


def test_relative_boxes_as_worked_by_hand():
    subject, inside, apart = torch.tensor([[0.1, 0.2, 0.5, 0.4], [0.2, 0.3, 0.3, 0.9], [0.7, 0.0, 0.9, 0.1]])
    offset, sides, other_sides = torch.tensor([[0.1, -0.6], [0.41, 0.21], [0.11, 0.61]])
    shared = torch.tensor([0.2, 0.2])
    scales = [1.5 * offset, (4 * offset).tanh(), (15 * offset).tanh()]
    expected = torch.cat([*scales, (sides / other_sides).log(), shared / sides, shared / other_sides])
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(Relative()(subject, inside), expected)
        assert not Relative()(subject, apart)[8:].any()


@pytest.mark.parametrize("shape", [(8,), (0, 8), (3, 0, 8), (2, 3, 8)])
def test_a_readout_takes_any_leading_axes(shape):
    readout, hidden = Readout(8, bias=0.5), torch.ones(shape)
    torch.testing.assert_close(readout(hidden), hidden @ readout.weight + 0.5)


def test_a_body_may_use_checkpointing():
    torch.manual_seed(0)
    layer = Projection(4, 3)

    def gradient(apply):
        attention = torch.arange(24.0).view(6, 4).requires_grad_()
        return torch.autograd.grad(apply(lambda each: layer(focus(each)), attention).sum(), [attention, layer.weight])

    torch.testing.assert_close(gradient(partial(checkpoint, use_reentrant=False)), gradient(operator.call))
