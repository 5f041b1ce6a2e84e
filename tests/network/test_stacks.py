import operator
import random
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from nmn_core import Projection, Readout
from nmn_core.data.questions import Questions
from nmn_core.kit import row_wise
from nmn_core.kit.geometry import Relative, focus
from nmn_core.network.region_matrix import Rows
from nmn_core.network.schedule import make_schedule
from nmn_core.network.shared_layers import sharing_layers
from nmn_core.network.stacks import Stack, sharing_stacks
from nmn_schemas import Example
from programs import built_in_modules, random_program

SIZES = [2, 3, 1]


@pytest.fixture
def doubled():
    @row_wise
    def doubled(values):
        doubled.rows.append(len(values))
        return 2 * values

    doubled.rows = []
    return doubled


def parts_of(whole):
    return Stack(whole, SIZES, Rows(torch.arange(6), np.arange(6), 4)).parts


def test_a_row_wise_function_runs_once_per_wave_with_each_parts_own_gradient(doubled):
    whole = torch.arange(24.0).view(6, 4).requires_grad_()
    with sharing_stacks():
        first, _, last = parts_of(whole)
        results = [doubled(doubled(each)) for each in (first, last)]
    assert doubled.rows == [6, 6]
    torch.testing.assert_close(results, [4 * whole[:2], 4 * whole[5:]])
    (results[0].sum() + 10 * results[1].sum()).backward()
    assert whole.grad[:, 0].tolist() == [4, 4, 0, 0, 0, 40]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_body_may_change_its_inputs_and_results_in_place(doubled, mode):
    with mode(), sharing_stacks():
        first, second, last = parts_of(torch.ones(6, 4, requires_grad=True) * 1)
        first.add_(1)
        doubled(second).zero_()
        assert [doubled(each).unique().item() for each in (first, second, last)] == [4, 2, 2]


def test_a_result_made_without_gradients_is_not_handed_to_another_body(doubled):
    with sharing_stacks():
        first, second, _ = parts_of(torch.ones(6, 4, requires_grad=True))
        with torch.no_grad():
            doubled(first)
        assert doubled(second).requires_grad


def test_a_wave_reads_only_what_earlier_waves_wrote():
    source, modules = random.Random(0), built_in_modules()
    questions = Questions.of(Example(str(row), "image", "q", random_program(source)) for row in range(300))
    specs = [modules[name] for name in questions.modules]
    schedule = make_schedule(questions.steps(np.arange(300)), specs)
    assert sorted(schedule.order) == list(range(questions.step_counts.sum()))
    for wave in schedule.waves:
        for name, reading in wave.readings.items():
            rows, asking = schedule.reads[:, reading.places]
            written = schedule.by_type[name][rows]
            assert written.max() < wave.groups[0].start
            assert schedule.questions[written].tolist() == asking.tolist() == reading.questions.tolist()


def test_relative_boxes_as_worked_by_hand():
    subject, inside, apart = torch.tensor([[0.1, 0.2, 0.5, 0.4], [0.2, 0.3, 0.3, 0.9], [0.7, 0.0, 0.9, 0.1]])
    offset, sides, other_sides = torch.tensor([[0.1, -0.6], [0.41, 0.21], [0.11, 0.61]])
    shared = torch.tensor([0.2, 0.2])
    scales = [1.5 * offset, (4 * offset).tanh(), (15 * offset).tanh()]
    expected = torch.cat([*scales, (sides / other_sides).log(), shared / sides, shared / other_sides])
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(Relative()(subject, inside), expected)
        assert not Relative()(subject, apart)[8:].any()


def test_a_body_sees_the_gradients_of_its_own_input_and_result(doubled):
    with sharing_stacks():
        first, second, _ = parts_of(torch.ones(6, 4, requires_grad=True))
        doubled(doubled(first))
        between = doubled(second)
        gradients = torch.autograd.grad((doubled(between) + second).sum(), [between, second])
    assert doubled.rows == [6, 6] and [each.unique().item() for each in gradients] == [2, 5]


def test_a_body_may_use_checkpointing():
    torch.manual_seed(0)
    layer = Projection(4, 3)

    def gradient(apply):
        with sharing_layers(), sharing_stacks():
            part = parts_of(torch.arange(24.0).view(6, 4).requires_grad_())[1]
            output = apply(lambda each: layer(focus(each)), part)
        return torch.autograd.grad(output.sum(), [part, layer.weight])

    torch.testing.assert_close(gradient(partial(checkpoint, use_reentrant=False)), gradient(operator.call))


@pytest.mark.parametrize("shape", [(8,), (0, 8), (3, 0, 8), (2, 3, 8)])
def test_a_readout_takes_any_leading_axes(shape):
    readout, hidden = Readout(8, bias=0.5), torch.ones(shape)
    torch.testing.assert_close(readout(hidden), hidden @ readout.weight + 0.5)
