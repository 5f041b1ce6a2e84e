import random

import numpy as np
import pytest
import torch

from conftest import TINY
from nmn_core import Projection, load_run, train
from nmn_core.data.questions import Questions, Steps
from nmn_core.network.batch import Guidance
from nmn_core.network.losses import Losses
from nmn_core.network.region_matrix import RegionMatrix, Rows
from nmn_core.network.teacher_forcing import flip_coins, forcing_probabilities
from nmn_core.teaching.multi_task_loss import MultiTaskLoss, module_losses
from nmn_schemas import Example, NmnError, RunConfig, parse_program
from programs import built_in_modules, random_program


@pytest.fixture
def run(tiny_run):
    run = load_run(tiny_run.path, "cpu", "float32")
    run.model.eval()
    return run


@pytest.fixture(scope="module")
def plain_hard_run(tmp_path_factory):
    return train(
        tmp_path_factory.mktemp("plain") / "run", settings=TINY, preset="plain", matching="hard", precision="float32"
    )


def batches_of(run, programs):
    examples = [
        Example(
            str(number),
            f"test-{number % 8}",
            "is the red circle left of the star",
            parse_program(each) if isinstance(each, str) else each,
        )
        for number, each in enumerate(programs)
    ]
    inputs = run.inputs(Questions.of(examples), run.image_source(run.data(), ["test"]))
    return lambda *rows: inputs.batch(np.array(rows or range(len(programs)))).to(run.hardware)


@pytest.mark.parametrize("which", ["run", "plain_hard_run"])
def test_a_batch_equals_one_question_at_a_time(which, request):
    run = request.getfixturevalue(which)
    model, source = run.model.eval(), random.Random(0)
    programs = [random_program(source, name) for name in built_in_modules()] + [
        random_program(source) for _ in range(16)
    ]
    batch = batches_of(run, programs)
    assert len(set(batch().regions.mask.sum(dim=1).tolist())) > 1, "the batch should have padding"
    assert batch().regions.repeats and not batch(0).regions.repeats, "the batch should share its images' projections"
    weights = torch.randn(len(programs), len(run.vocabulary.answers), generator=torch.Generator().manual_seed(0))

    def with_gradients(logits):
        gradients = torch.autograd.grad(
            (logits.softmax(dim=1) * weights).sum(), list(model.parameters()), materialize_grads=True
        )
        return logits, dict(zip(dict(model.named_parameters()), gradients, strict=True))

    together = with_gradients(model(batch()).logits)
    apart = with_gradients(torch.cat([model(batch(row)).logits for row in range(len(programs))]))
    torch.testing.assert_close(together, apart, atol=1e-3, rtol=1e-3)
    assert together[1]["parts.layers.regions_layer.weight"].abs().max() > 0.01


def test_the_shared_products_have_autograds_gradients():
    torch.manual_seed(0)
    features, layer = torch.randn(300, 20, 6), torch.nn.Linear(6, 5)
    host = np.array([0, 0, 7, 299, 250])
    rows = Rows(torch.from_numpy(host), host, 20)
    weights, vectors = torch.rand(5, 20, requires_grad=True), torch.randn(5, 5, requires_grad=True)
    shared, copied = RegionMatrix(features, layer), layer(features).relu()[host]
    ours = [shared.pool(rows, weights), shared.score(rows, vectors).add_(0), shared.copy(rows)]
    plain = [(weights[:, :, None] * copied).sum(dim=1), (copied * vectors[:, None]).sum(dim=2), copied]
    gradients = [
        torch.autograd.grad(sum(each.sin().sum() for each in outputs), [weights, vectors, *layer.parameters()])
        for outputs in (ours, plain)
    ]
    torch.testing.assert_close((ours, gradients[0]), (plain, gradients[1]), atol=1e-4, rtol=1e-4)


def test_a_look_at_one_gradient_changes_no_other(run):
    model, source = run.model, random.Random(0)
    batch = batches_of(run, [random_program(source) for _ in range(16)])()

    def gradients(looking):
        loss = model(batch).logits.softmax(dim=1)[:, 0].sum()
        if looking:
            torch.autograd.grad(3 * loss, model.bodies.Select.topic.readout.weight, retain_graph=True)
        return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)

    torch.testing.assert_close(gradients(looking=True), gradients(looking=False), atol=0, rtol=0)
    with pytest.raises(NmnError, match="first-order"):
        torch.autograd.grad(model(batch).logits.sum(), model.parts.regions.weight, create_graph=True)


def test_the_six_modules_of_table_1(tmp_path):
    run = train(tmp_path / "run", settings=TINY, preset="plain", precision="float32", epochs=1)
    model, bodies = run.model.eval(), run.model.bodies
    text = "a = RelateSub[above](Select[star]); AnswerLogic(And(VerifyAttr[red](a), VerifyAttr[blue](a)))"
    batch = batches_of(run, [text, "ChooseAttr[blue, red](Select[star])", "QueryName(Select[star])"])

    def outputs(row):
        single = batch(row)
        trace = model(single).trace
        values = {
            group.module: trace.value(group, out)
            for group, out in zip(trace.schedule.groups, trace.outputs, strict=True)
        }
        return single.regions.features[0], model.argument_vectors(single), values

    def r(layer, vector):
        return (vector @ layer.weight.T + layer.bias).relu()

    def w(readout, vector):
        return vector @ readout.weight + readout.bias

    def pooled(attention):
        return attention[0] @ regions / attention.sum().clamp(min=1)

    def close(value, formula):
        torch.testing.assert_close(value, formula, atol=1e-5, rtol=1e-4)

    regions, t, values = outputs(0)
    projected, select, relation, verify = (
        r(model.parts.regions, regions),
        bodies.Select.topic,
        bodies.RelateSub.relation,
        bodies.VerifyAttr,
    )
    close(values["Select"][0], w(select.readout, r(select.text, t[0]) * projected).sigmoid())
    y = r(verify.visual, pooled(values["RelateSub"]))
    close(values["VerifyAttr"], w(verify.readout, r(verify.text, t[2:]) * y).sigmoid())
    close(values["And"][0], values["VerifyAttr"].prod())
    with torch.no_grad():  # Without the term for the boxes' relative position.
        relation.place.text.weight.zero_()
        relation.place.text.bias.zero_()
    regions, t, values = outputs(0)
    y = r(relation.visual, pooled(values["Select"]))
    close(values["RelateSub"][0], w(relation.readout, r(relation.text, t[1]) * y * projected).sigmoid())
    regions, t, values = outputs(1)
    choose = bodies.ChooseAttr
    hidden = r(choose.text, t[1:].mean(dim=0)) * r(choose.visual, pooled(values["Select"]))
    close(values["ChooseAttr"][0], (choose.answers.free.weight @ hidden + choose.answers.bias).softmax(dim=0))
    regions, t, values = outputs(2)
    query = bodies.QueryName
    close(
        values["QueryName"][0],
        (query.answers.free.weight @ r(query.visual, pooled(values["Select"])) + query.answers.bias).softmax(dim=0),
    )


def test_relations_are_not_symmetric(run):
    texts = [
        f"AnswerLogic(VerifyRelSub[above](Select[{a}], Select[{b}]))" for a, b in [("star", "ring"), ("ring", "star")]
    ]
    first, second = (run.execute(text, "test-0", "a question").steps[2].value for text in texts)
    assert abs(first - second) > 1e-4


def test_count_takes_doubled_boxes_once(run):
    boxes = torch.tensor([[[0.1, 0.1, 0.3, 0.3], [0.11, 0.1, 0.31, 0.3], [0.6, 0.6, 0.9, 0.9]]])
    assert run.model.bodies.Count.count(boxes, torch.ones(1, 3)).item() == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("forced", [False, True])
def test_a_forced_input_stops_the_gradient(run, forced):
    batch = batches_of(run, ["QueryPos[horizontal](Select[star])"])()
    targets = torch.zeros(2, batch.regions.mask.shape[1])
    targets[0, 0] = 1
    batch.guidance = Guidance(torch.tensor([0]), targets, torch.tensor([forced, False]))
    run.model(batch).logits[0, 0].backward()
    gradient = run.model.bodies.Select.topic.text.weight.grad
    assert (gradient.abs().sum() == 0) == forced
    assert run.model.bodies.QueryPos.boxes.weight.grad.abs().sum() > 0


def test_a_rare_module_weighs_as_much_as_a_frequent_one(run):
    def loss(copies):
        batch = batches_of(run, ["QueryName(Select[star])", "QueryAttr[color](Select[star])"])(*[0] * copies, 1)
        trace = run.model(batch).trace
        targets = torch.full((2 * copies + 2, batch.regions.mask.shape[1]), torch.nan)
        targets[batch.schedule.by_type["answer"], 0] = 2
        losses = module_losses(trace, targets, ["attention", "answer"])
        assert sorted(losses.counts[losses.counts > 0].tolist()) == [1, copies]
        return MultiTaskLoss([spec.family for spec in trace.modules.values()], {}, torch.device("cpu"))(losses).item()

    assert loss(50) == pytest.approx(loss(1), rel=1e-4)


def test_the_loss_is_the_weighted_sum_of_family_means():
    families, weights = (
        ["attention", "attention", "attention", "boolean", "answer"],
        {"attention": 0.7, "boolean": 0.2, "answer": 0.1},
    )
    losses = Losses(torch.tensor([100.0, 3.0, 0.0, 0.0, 8.0]), torch.tensor([100.0, 1.0, 0.0, 0.0, 2.0]))
    assert MultiTaskLoss(families, weights, torch.device("cpu"))(losses).item() == pytest.approx(0.7 * 2 + 0.1 * 4)
    by_call = MultiTaskLoss(families, weights, torch.device("cpu"), balanced=False)
    assert by_call(losses).item() == pytest.approx(0.7 * 103 / 101 + 0.1 * 4)


def test_no_target_at_all_gives_a_loss_of_zero(run):
    batch = batches_of(run, ["AnswerLogic(Exist(Select[star]))"])()
    with torch.autocast("cpu", torch.bfloat16):
        trace = run.model(batch).trace
        losses = module_losses(trace, torch.full((3, batch.regions.mask.shape[1]), torch.nan), trace.types)
    assert losses.sums.abs().sum() == 0 == losses.counts.sum()
    assert trace.types["boolean"].logits(torch.tensor([0, 1], dtype=torch.bfloat16)).isfinite().all()


def test_forcing_decays_by_epoch_with_a_coin_per_step():
    select = built_in_modules()["Select"]
    rates = [forcing_probabilities(RunConfig(), epoch, 1, [select]).item() for epoch in (0, 1, 10, 20)]
    assert rates == [1, 0.9, 0, 0]
    assert not forcing_probabilities(RunConfig(teacher_forcing=False), 0, 3, [select]).any()

    def coins(seed, rows):
        return flip_coins(seed, 3, Steps(rows, None, rows % 2, None, None), np.array([0.7, 0.2]))

    rows = np.arange(20_000)
    assert [coins(0, rows)[module::2].mean() for module in (0, 1)] == pytest.approx([0.7, 0.2], abs=0.02)
    assert (coins(0, rows[::-7]) == coins(0, rows)[::-7]).all()
    assert (coins(1, rows) != coins(0, rows)).any()


@pytest.mark.parametrize("rows", [0, 5, 8, 130])
def test_rounding_the_rows_up_changes_no_product_or_gradient(rows):
    torch.manual_seed(0)
    layer, states = Projection(772, 768), torch.randn(rows, 772, requires_grad=True)
    weights = torch.randn(rows, 768)

    def with_gradients(project):
        with torch.autocast("cpu", torch.bfloat16):
            output = project(states)
        return output, torch.autograd.grad((output * weights).sum(), [states, *layer.parameters()])

    plain = with_gradients(lambda each: torch.nn.Linear.forward(layer, each).relu())
    torch.testing.assert_close(with_gradients(layer), plain, atol=0.05, rtol=0.02)
