import numpy as np
import pytest
import torch

from conftest import TINY
from nmn_core import Regions
from nmn_core.api.run import start_run
from nmn_core.network.matching import Alignment
from nmn_core.teaching.teacher import Teacher
from nmn_core.teaching.weak_teacher import detected_graph
from nmn_plugins.datasets.gqa.programs import convert
from nmn_plugins.matchers.matchers import Hard, Soft
from nmn_plugins.modules.attention.value import Attention
from nmn_schemas import Example, Scene, SceneGraph, parse_program
from programs import built_in_modules

OBJECTS = [
    {"id": "01", "name": "cup", "box": [0, 0, 20, 20], "attributes": {"color": "red"}, "relations": {"on": ["03"]}},
    {"id": "02", "name": "cup", "box": [60, 0, 80, 20], "attributes": {"color": "blue"}},
    {"id": "03", "name": "table", "box": [0, 30, 100, 60]},
    {"id": "04", "name": "fly", "box": [90, 90, 92, 92]},
]
# Two boxes on the first cup, one on the second, and a poor one on the table.
BOXES = np.array([[0, 0, 20, 21], [2, 0, 22, 20], [60, 0, 80, 20], [0, 30, 30, 60]], np.float32)


@pytest.fixture
def scene():
    return Scene(SceneGraph(image="i", width=100, height=100, objects=OBJECTS))


def teach(text, scene, answer=None, objects=None, weak=False):
    return Teacher(built_in_modules()).teach(
        Example("q", "i", "", parse_program(text), answer, objects or {}), scene, weak
    )


def target(scene, matcher, name, ids=None):
    taught = teach(f"Count(Select[{name}])", scene, objects=ids and {0: ids})
    row = Attention(matcher).target(taught.truths[0], taught.possible[0], Alignment(scene, BOXES / 100, matcher))
    return row if row is None else np.nan_to_num(row.astype(float), nan=-1).tolist()


def test_soft_and_hard_matching(scene):
    assert target(scene, Soft(None), "cup") == [1, 1, 1, 0]
    assert target(scene, Hard(None), "cup") == [1, 0, 1, 0]
    assert target(scene, Soft(None), "table") == [0, 0, 0, 1]


def test_no_object_is_a_target_and_an_undetected_one_is_unknown(scene):
    assert target(scene, Soft(None), "dog") == [0, 0, 0, 0]
    assert target(scene, Soft(None), "fly") is None


def test_a_namesake_that_the_ids_leave_out_gets_no_loss(scene):
    assert target(scene, Soft(None), "cup", ("01",)) == [1, 1, -1, 0]


def test_hard_matching_has_a_slot_for_nothing():
    hard, mask = Hard(None), torch.tensor([[True, True, False]] * 2)
    logits = torch.tensor([[3.0, 2.0, 9.0], [-5.0, -6.0, 9.0]])
    shares = torch.cat([logits[:, :2], torch.zeros(2, 1)], dim=1).softmax(dim=1)
    torch.testing.assert_close(hard.activate(logits, mask), shares / shares.amax(dim=1, keepdim=True) * mask)
    expected = torch.stack([-shares[0, :2].log().mean(), -shares[1, 2].log()])
    torch.testing.assert_close(hard.loss(logits, torch.tensor([[1.0, 1, 0], [0, 0, 0]]), mask), expected)


@pytest.mark.parametrize(
    ("module", "answer", "implied"),
    [("And", "yes", True), ("And", "no", None), ("Or", "no", False), ("Or", "yes", None)],
)
def test_booleans_follow_from_the_answer_without_a_scene(module, answer, implied):
    truths = teach(f"AnswerLogic({module}(Exist(Select[a]), Exist(Select[b])))", None, answer).truths
    assert truths == [None, implied, None, implied, answer == "yes", answer]


def test_what_contradicts_the_answer_becomes_unknown(scene):
    taught = teach("AnswerLogic(And(Exist(Select[cup]), Exist(Select[dog])))", scene, "yes")
    assert taught.own_answer == "no"
    assert len(taught.truths[0]) == 2
    assert taught.truths[1:] == [True, None, True, True, "yes"]


@pytest.mark.parametrize(("candidate", "answer"), [("01", "yes"), ("02", "no"), ("-", "no")])
def test_an_id_before_exist_counts_only_with_the_relation(scene, candidate, answer):
    semantic = [
        {"operation": "select", "argument": "table (03)", "dependencies": []},
        {"operation": "relate", "argument": f"cup,on,s ({candidate})", "dependencies": [0]},
        {"operation": "exist", "argument": "?", "dependencies": [1]},
    ]
    modules = built_in_modules()
    program, objects, _ = convert(semantic, {}, lambda name: modules[name].output)
    assert Teacher(modules).teach(Example("q", "i", "", program, None, objects), scene).own_answer == answer


def test_the_weak_teacher_says_nothing_of_what_the_detector_missed():
    labels = [("cup", "red"), ("cup", ""), ("mug", ""), ("", "")]
    scene = Scene(detected_graph("i", Regions(100, 100, BOXES, np.zeros((4, 1)), labels)))
    assert teach("QueryName(RelateSub[to the right of](Select[cup]))", scene, weak=True).own_answer == "mug"
    assert teach("Count(Select[cup])", scene, weak=True).own_answer == "1"
    assert teach("Count(Select[table])", scene, weak=True).truths == [None, None]


def test_several_processes_teach_as_one_does(tmp_path, monkeypatch):
    def targets(threads):
        monkeypatch.setenv("NMN_CACHE", str(tmp_path / str(threads)))
        monkeypatch.setattr("torch.get_num_threads", lambda: threads)
        start_run(settings=TINY)
        return next((tmp_path / str(threads)).glob("targets-*.h5")).read_bytes()

    monkeypatch.setattr("nmn_core.teaching.targets.IMAGES_AT_ONCE", 3)
    assert targets(2) == targets(1)
