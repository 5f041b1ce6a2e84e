import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from conftest import TINY_DEMO
from nmn_core import load_data, load_run, train
from nmn_core.base.registry import registry
from nmn_core.data.questions import Questions
from nmn_core.runs.frozen_run import rewritten
from nmn_plugins.models.classic_nmn import ClassicSettings
from nmn_plugins.models.classic_nmn.bodies import surroundings
from nmn_plugins.models.classic_nmn.dependency import PIPELINE, question_tree
from nmn_plugins.models.classic_nmn.network import Network
from nmn_schemas import Example, ModuleSpec, NmnError, ProgramBuilder, format_program, parse_program
from nmn_schemas.program import check_program

needs_spacy = pytest.mark.skipif(not (find_spec("spacy") and find_spec(PIPELINE)), reason=f"needs {PIPELINE}")
CLASSIC = TINY_DEMO | {"model": "classic-nmn", "precision": "float32"}


def layout_of(program=None, question="", **settings):
    example = Example("7", "image", question, program and parse_program(program))
    return format_program(Network.rewrite(example, ClassicSettings(**settings)).program)


@pytest.fixture(scope="module")
def run(tmp_path_factory, cache):
    return train(tmp_path_factory.mktemp("classic") / "run", settings=CLASSIC)


@pytest.fixture(scope="module")
def shapes_run(tmp_path_factory, cache, samples):
    return train(tmp_path_factory.mktemp("shapes") / "run", model="classic-nmn", data=samples / "shapes", device="cpu")


def batch_of(run, rows):
    data = run.data()
    return run.inputs(rewritten(data.questions("test"), run.config), run.image_source(data, ["test"])).batch(
        np.array(rows)
    )


@pytest.mark.parametrize(
    ("program", "layout"),
    [
        (
            "AnswerLogic(Exist(Fusion(Select[red], RelateSub[above](Select[circle]))))",
            "Measure[is](Combine[and](Attend[red], ReAttend[above](Attend[circle])))",
        ),
        (
            "QueryAttr[color](FilterNot[small](Select[cup]))",
            "Classify[color](Combine[except](Attend[cup], Attend[small]))",
        ),
        ("Count(RelateObj[on](Select[cup]))", "Measure[count](ReAttend[inverse on](Attend[cup]))"),
        (
            "AnswerLogic(VerifyRelSub[on](Select[table], Select[cup]))",
            "Measure[is](Combine[and](Attend[cup], ReAttend[on](Attend[table])))",
        ),
        ("AnswerLogic(Same[size](Select[a], Select[b]))", "Classify[same size](Combine[or](Attend[a], Attend[b]))"),
        (
            "AnswerLogic(CountMore(Select[a], AllObjects))",
            "Measure[count more](Combine[count more](Attend[a], Attend[all objects]))",
        ),
        (
            "x = Select[a]; AnswerLogic(And(Exist(x), VerifyAttr[b](x)))",
            "x1 = Attend[a]; Measure[is](Combine[and](ReAttend[anywhere](x1), "
            "ReAttend[anywhere](Combine[and](x1, Attend[b]))))",
        ),
        ("Measure[is](Attend[red])", "Measure[is](Attend[red])"),
    ],
)
def test_programs_become_layouts(program, layout):
    assert layout_of(program) == layout


def test_every_module_has_a_well_typed_layout():
    installed, own = registry().all(ModuleSpec), registry().modules(["classic-nmn"])
    enders = {"attention": ["Count"], "boolean": ["AnswerLogic"], "answer": []}
    for spec in registry().modules(["attention", "boolean", "answer", "clevr"]).values():
        builder = ProgramBuilder()
        inputs = [builder.add("Select", [f"thing {place}"]) for place in range(len(spec.inputs))]
        inputs = [builder.add("Exist", [], [each]) for each in inputs] if "boolean" in spec.inputs else inputs
        last = builder.add(
            spec.name, [slot.closed[at] if slot.closed else slot.name for at, slot in enumerate(spec.slots)], inputs
        )
        for name in enders[spec.output]:
            builder.add(name, [], [last])
        layout = layout_of(format_program(check_program(builder.finish()[0], installed)))
        check_program(parse_program(layout), own)
        assert all(f"Attend[thing {place}]" in layout for place in range(len(spec.inputs))), spec.name


@needs_spacy
@pytest.mark.parametrize(
    ("question", "tree"),
    [
        ("what material are the boxes made of?", "what(material, box)"),
        ("is the red shape blue?", "is(and(red, blue))"),
        ("  What  material are the BOXES made of", "what(material, box)"),
        ("is there a red shape above a circle?", "is(and(red, above(circle)))"),
        ("is a square right of above a red shape", "is(and(square, right(above(red))))"),
        ("is a triangle above above a circle", "is(and(triangle, above(above(circle))))"),
        ("are there any red cubes or blue spheres?", "is(or(and(red, cube), and(blue, sphere)))"),
        ("what is the color of the cube to the left of the sphere?", "what(color, cube, left(sphere))"),
        ("what shape is the red thing?", "what(shape, red)"),
        ("is the cube which is red small?", "is(and(cube, red, small))"),
        ("is the cube not red?", "is(and(cube, not(red)))"),
        ("who is holding the umbrella?", "who(hold(umbrella))"),
        ("how many cubes are behind the metal sphere?", "count(and(cube, behind(and(metal, sphere))))"),
    ],
)
def test_dependency_trees(question, tree):
    assert str(question_tree(question)) == tree


@needs_spacy
def test_the_layout_rule_on_dependency_trees():
    def parsed(question):
        return layout_of(question=question, layout="dependency")

    assert parsed("is the red shape blue?") == "Measure[is](Combine[and](Attend[red], Attend[blue]))"
    assert parsed("where are the dogs?") == "Classify[where](Attend[dog])"
    assert parsed("what is this?") == "Classify[what](Attend[thing])"
    with pytest.raises(NmnError, match="question '7' has no layout"):
        parsed("a " * 300)


@needs_spacy
def test_dependency_layouts_need_no_programs(tmp_path, samples):
    for path in (samples / "shapes").glob("val.*"):
        if path.suffix != ".query":
            shutil.copy(path, tmp_path)
    settings = {"model": "classic-nmn", "data": tmp_path, "train_splits": ["val"], "epochs": 1, "device": "cpu"}
    run = train(tmp_path / "run", settings=settings | {"classic-nmn.layout": "dependency"})
    assert run.config.parser is None
    assert {"is", "and", "above", "right", "circle"} <= set(run.vocabulary.words)


def test_each_cell_sees_the_map_by_offset():
    heat = torch.zeros(1, 3, 3)
    heat[0, 1, 2] = 1
    one_below = surroundings(heat).view(3, 3, 5, 5)[:, :, 3, 2]
    assert one_below.nonzero().tolist() == [[0, 2]]


def test_a_batch_of_layouts_answers_as_each_does_alone(run):
    model = run.model.eval()
    together = batch_of(run, range(24))
    assert len(together.schedule.groups) < len(together.schedule.order) / 4
    alone = torch.cat([model(batch_of(run, [row])).logits for row in range(24)])
    torch.testing.assert_close(model(together).logits, alone, atol=1e-4, rtol=1e-4)


def test_a_question_trains_only_its_own_words_and_also_lenet_and_the_lstm(run):
    run, question = load_run(run.path), "Is there a red circle?"
    example = Example("1", "test-0", question, parse_program("Measure[is](Combine[and](Attend[red], Attend[circle]))"))
    batch = run.inputs(Questions.of([example]), run.image_source(run.data(), ["test"])).batch(np.arange(1))
    run.model(batch).logits[0, 1].backward()
    rows = run.model.bodies["Attend"].layer.weight.grad.flatten(1).any(dim=1).nonzero()[:, 0]
    assert {run.vocabulary.words[row - 1] for row in rows} == {"red", "circle"}
    assert run.model.lenet.layers[0].weight.grad.any() and run.model.question[0].words.weight.grad.any()


def test_an_unknown_word_attends_nowhere_in_particular(run):
    heat = run.execute("Measure[is](Attend[giraffe])", "test-0").steps[0].value
    assert heat.shape == (4, 4) and heat.unique().numel() == 1


def test_forward_makes_no_tensor_on_the_default_device(run):
    """On CUDA the default device is the wrong one. Here the meta device stands in for it."""
    batch, model = batch_of(run, range(32)), run.model.eval()
    with torch.device("meta"):
        logits = model(batch).logits
    torch.testing.assert_close(logits, model(batch).logits)


def test_the_dense_modules_train_without_the_lstm(tmp_path):
    run = train(tmp_path / "run", settings=CLASSIC | {"classic-nmn.dense": True, "classic-nmn.lstm_size": 0})
    first, last = (json.loads(line)["loss"] for line in run.folder.metrics.read_text().splitlines())
    assert last < first and run.model.question is None
    assert run.model.bodies["ReAttend"].first.weight.shape[1:] == (16, 32)


def test_the_five_modules_are_listed_and_conform(nmn):
    listed = {each["name"] for each in nmn("modules", "list", "--json").json if each["plugin"] == "classic-nmn"}
    assert listed == {"Attend", "ReAttend", "Combine", "Classify", "Measure"}
    assert nmn("plugins", "check", "classic-nmn").code == 0


def test_shapes_is_learned_beyond_the_papers_score(shapes_run, nmn, tmp_path, samples):
    assert nmn("predict", shapes_run.path, "--split", "val", "--out", tmp_path / "val.json").code == 0
    predicted = {each["questionId"]: each["prediction"] for each in json.loads((tmp_path / "val.json").read_text())}
    truths = (samples / "shapes" / "val.output").read_text().split()
    right = [predicted[str(row)] == {"true": "yes", "false": "no"}[truth] for row, truth in enumerate(truths)]
    assert np.mean(right) > 0.95


def test_heat_is_on_the_named_colour_though_only_answers_were_taught(shapes_run, samples):
    dataset, found, true = load_data(samples / "shapes").dataset, [], []
    for image in (f"val-{row}" for row in range(10)):
        found.append(shapes_run.execute("Measure[is](Attend[red])", image).steps[0].display.grid)
        true.append(np.asarray(dataset.picture(image))[5::10, 5::10, 0] > 128)
    heat, red = np.array(found), np.array(true)
    assert heat[red].min() > heat[~red].max()
