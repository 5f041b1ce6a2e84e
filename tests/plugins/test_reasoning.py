"""The plugin `reasoning`. Its neural bodies run on a made-up street, where each Select is told its true regions."""

import numpy as np
import pytest

from conftest import ON_FOLDER, TINY, TINY_DEMO
from nmn_core import Regions, load_data, load_run, train, write_regions
from nmn_core.base.registry import registry
from nmn_core.kit import JsonlLayout, Teacher
from nmn_schemas import Example, GraphObject, NmnError, Scene, SceneGraph, parse_program
from plugin_tools import ROOT, plugin_text

STREET = {
    "small car": (2, 50, 12, 56),
    "large car": (20, 55, 50, 75),
    "middling car": (75, 52, 95, 64),
    "front wheel": (38, 66, 44, 72),
    "tall tree": (62, 2, 72, 30),
}
GRAPH = SceneGraph(
    image="street",
    width=100,
    height=100,
    objects=[GraphObject(id=key, name=key.split()[1], box=box) for key, box in STREET.items()],
)
# The detector finds the large car twice.
SHOWN = [*STREET, "large car"]
BOXES = np.array([*STREET.values(), (22, 54, 53, 77)], np.float32)
CARS, WHEELS, TREES, DOGS = (f"Select[{name}]" for name in ("car", "wheel", "tree", "dog"))
ONE_OPTION = "Pick(Option[{0}](Exist(Select[{0}])))"
THREE_OPTIONS = "Pick(Either(Either(Option[dog](Exist({})), Option[tree](Exist({}))), Option[wheel](Exist({}))))"
TRUTHS = {
    f"Equal(Quantity({CARS}), Number[3])": True,
    f"Equal(Quantity({DOGS}), Number[0])": True,
    f"MoreThan(Quantity({CARS}), Number[3])": False,
    f"MoreThan(Quantity({CARS}), Number[2.5])": True,
    f"MoreThan(Quantity({CARS}), Quantity({TREES}))": True,
    f"LessThan(Quantity({CARS}), Number[1000])": True,
    f"LessThan(Quantity({TREES}), Quantity({WHEELS}))": False,
    f"AtLeast(Quantity({CARS}), Number[3])": True,
    f"AtLeast(Quantity({CARS}), Number[4])": False,
    f"AtMost(Quantity({CARS}), Number[3])": True,
    f"AtMost(Quantity({DOGS}), Number[-1])": False,
    "Equal(Number[100], Number[200])": False,
    f"Not(AtLeast(Quantity({DOGS}), Number[1]))": True,
    f"All({CARS}, Union({CARS}, {TREES}))": True,
    f"All({CARS}, Extreme[largest]({CARS}))": False,
    f"All({DOGS}, {CARS})": False,
    f"Exceeds[taller]({TREES}, Extreme[largest]({CARS}))": True,
    f"Exceeds[wider]({TREES}, Extreme[largest]({CARS}))": False,
    f"Extreme[largest]({CARS})": {"large car"},
    f"Extreme[smallest]({CARS})": {"small car"},
    f"Extreme[rightmost]({CARS})": {"middling car"},
    f"Extreme[nearest]({CARS})": {"large car"},
    f"Extreme[highest](Union({CARS}, {TREES}))": {"tall tree"},
    f"Extreme[largest]({DOGS})": set(),
    f"Nth[2, leftmost]({CARS})": {"large car"},
    f"Nth[3, leftmost]({CARS})": {"middling car"},
    f"Nth[2, largest]({CARS})": {"middling car"},
    f"Nth[4, leftmost]({CARS})": set(),
    f"Nth[0, leftmost]({CARS})": set(),
    f"Except({CARS}, Extreme[largest]({CARS}))": {"small car", "middling car"},
    f"Closest({CARS}, {WHEELS})": {"large car"},
    f"Closest({CARS}, Extreme[smallest]({CARS}))": {"large car"},
    f"Closest({CARS}, {DOGS})": set(),
    f"Farthest({CARS}, Extreme[smallest]({CARS}))": {"middling car"},
    f"Between({CARS}, {CARS})": {"large car", "front wheel"},
    f"Between({TREES}, {TREES})": set(),
    f"Between({CARS}, {DOGS})": set(),
    f"PartOf({CARS})": {"front wheel"},
    f"PartOf({WHEELS})": set(),
    f"PartOf({DOGS})": set(),
    THREE_OPTIONS.format(DOGS, DOGS, WHEELS): "wheel",
    THREE_OPTIONS.format(DOGS, TREES, DOGS): "tree",
}


@pytest.fixture(scope="module")
def street(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("street")
    graphs = [GRAPH.model_copy(update={"image": image}) for image in ("street", "again", "once more")]
    examples = [
        Example(graph.image + name, graph.image, name, parse_program(ONE_OPTION.format(name)), name)
        for graph in graphs
        for name in ("car", "wheel", "tree", "dog")
    ]
    JsonlLayout(folder).write("train", examples, [])
    write_regions(folder / "regions.h5", "boxes", ((each.image, Regions(100, 100, BOXES, BOXES)) for each in graphs))
    return train(folder / "run", settings=ON_FOLDER, data=folder, modules=["reasoning"])


def executed(run, text, sure=1.0):
    program = parse_program(text)
    force = {
        number: [sure * (key.split()[1] == step.arguments[0]) for key in SHOWN]
        for number, step in enumerate(program, 1)
        if step.module == "Select"
    }
    return run.execute(program, "street", force=force)


@pytest.mark.parametrize(("text", "truth"), TRUTHS.items())
def test_both_bodies_give_the_truth(street, text, truth):
    taught = Teacher(street.model.blueprint.modules).execute(parse_program(text), Scene(GRAPH), {})[-1]
    seen = executed(street, text)
    value = seen.steps[-1].value
    if isinstance(truth, set):
        assert {each.id for each in taught} == truth
        assert value.tolist() == pytest.approx([float(key in truth) for key in SHOWN], abs=0.3)
    elif isinstance(truth, bool):
        assert taught is truth and value.item() == pytest.approx(float(truth), abs=0.05)
    else:
        assert taught == truth == seen.answer


def test_doubt_about_objects_becomes_doubt_about_their_number(street):
    seen = executed(street, f"AtLeast(Quantity({CARS}), Number[2])", sure=0.8)
    assert seen.steps[1].display.text == "3 (0.51), 2 (0.38), 1 (0.10)"
    assert seen.steps[-1].value.item() == pytest.approx(0.8**3 + 3 * 0.8**2 * 0.2)


def test_nothing_is_confident_about_what_is_not_there(street):
    assert executed(street, f"Extreme[largest]({CARS})", sure=0.05).steps[-1].value.max() <= 0.05
    assert executed(street, f"Closest({CARS}, {TREES})", sure=0.05).steps[-1].value.max() <= 0.05
    assert executed(street, f"Exceeds[larger]({CARS}, {DOGS})").steps[-1].value.item() == pytest.approx(0.5)
    assert executed(street, THREE_OPTIONS.format(DOGS, DOGS, DOGS)).answers[0][1] == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize("text", [f"Extreme[shortest](Union({CARS}, {WHEELS}))", f"Exceeds[larger]({CARS}, {DOGS})"])
def test_the_teacher_leaves_open_what_it_cannot_call(text):
    teacher = Teacher(registry().modules(["attention", "reasoning"]))
    assert teacher.execute(parse_program(text), Scene(GRAPH), {})[-1] is None


def test_a_number_and_a_choice_can_be_forced(street):
    assert street.execute(f"Equal(Quantity({CARS}), Number[70])", "street", force={2: "70"}).answer == "yes"
    choice = THREE_OPTIONS.format(DOGS, TREES, WHEELS)
    last_either = len(parse_program(choice)) - 1
    assert street.execute(choice, "street", force={last_either: "dog"}).answer == "dog"
    with pytest.raises(NmnError, match="no option 'car'"):
        street.execute(choice, "street", force={last_either: "car"})
    with pytest.raises(NmnError, match="a number in digits"):
        street.execute(f"Equal(Quantity({CARS}), Number[1])", "street", force={2: "many"})


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"Exist(FilterPos[banana]({CARS}))", "one of left, right"),
        (f"Exist(Extreme[tastiest]({CARS}))", "one of largest, smallest"),
        (f"Exist(Nth[second, largest]({CARS}))", "a number in digits"),
        (f"Equal(Quantity({CARS}), Number[many])", "a number in digits"),
    ],
)
def test_a_slot_refuses_what_it_does_not_take(street, nmn, text, wanted):
    outcome = nmn("ask", street.path, "street", "--program", f"AnswerLogic({text})")
    assert outcome.code == 1 and wanted in " ".join(outcome.err.split())


def test_the_demo_asks_about_every_module_and_keeps_its_own_questions():
    usual, data = load_data(settings=TINY_DEMO), load_data(settings=TINY_DEMO, modules=["reasoning"])
    own, examples = list(usual.examples("train")), list(data.examples("train"))
    assert len(usual.modules) == 32 and examples[: len(own)] == own
    assert {step.module for each in examples for step in each.program} == set(data.modules)
    for program in (each.program for each in examples):
        assert all([program[source].module for source in step.inputs] != ["Number"] * 2 for step in program)
        assert sum(step.module == "Option" for step in program) != 1


@pytest.mark.parametrize(
    ("declaration", "gone"),
    [
        ('ModuleSpec(name="Not", inputs=["attention"], output="attention", neural=Rest)', {"Not"}),
        (
            'ValueTypeSpec(name="number", handler="nmn_plugins.modules.boolean.value:Boolean", truth=bool), '
            'ModuleSpec(name="Not", inputs=["attention"], output="attention", neural=Rest)',
            {"Not", "Number", "Quantity", "MoreThan", "LessThan", "AtLeast", "AtMost", "Equal"},
        ),
    ],
)
def test_a_strangers_plugin_keeps_its_names(site, nmn, tmp_path, declaration, gone):
    ours = set(registry().modules(["reasoning"]))
    code = """
        from nmn_core import Exact, FixedBody
        class Rest(FixedBody):
            def forward(self, call, attention):
                return Exact((1 - attention) * call.mask)
    """
    site.install_text("nmn-stranger", "stranger", plugin_text(declaration, code=code))
    assert set(registry().modules(["reasoning"])) == ours - gone
    assert nmn("plugins", "check", "stranger").code == 0

    run = train(tmp_path / "run", settings=TINY | {"epochs": 1, "demo.images": 8}, modules=["stranger", "reasoning"])
    first, rest, _ = load_run(run.path).execute("Not(Not(Select[star]))", "test-0").steps
    assert rest.value.tolist() == pytest.approx((1 - first.value).tolist())
    assert "Not" not in load_run("zero-shot").record.modules


@pytest.fixture(scope="module")
def zero_shot(cache):
    return load_run("zero-shot")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("AnswerLogic(Equal(Quantity(Select[cup]), Number[1]))", "yes"),
        ("AnswerLogic(MoreThan(Quantity(Select[dog]), Quantity(Select[spoon])))", "no"),
        ("AnswerLogic(Exceeds[wider](Select[saucer], Select[spoon]))", "yes"),
        ("AnswerLogic(Exist(Extreme[largest](Select[dog])))", "no"),
        ("ChooseName[cup, spoon](Extreme[rightmost](Union(Select[cup], Select[spoon])))", "spoon"),
        ("Count(Except(Union(Select[cup], Select[spoon]), Select[cup]))", "1"),
        ("QueryName(Closest(Select[utensil], Select[cup]))", "spoon"),
        # No list has two of these words.
        (
            "Pick(Either(Either(Option[walrus](Exist(Select[walrus])), Option[dog](Exist(Select[dog]))), "
            "Option[teaspoon](Exist(Select[teaspoon]))))",
            "teaspoon",
        ),
    ],
)
def test_zero_shot_reasons_about_a_photograph(zero_shot, text, answer):
    assert zero_shot.ask(ROOT / "docs" / "photo.jpg", program=text).answer == answer
