"""Data that cannot mean what it seems to is read rightly, or refused by `data check` and `train` alike."""

import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from conftest import ON_FOLDER, sets
from nmn_core import Regions, load_data, train, write_regions
from nmn_schemas import NmnError
from plugin_tools import plugin_text
from programs import rewrite_lines


def in_questions(change):
    return lambda folder: rewrite_lines(folder / "train.questions.jsonl", change)


def in_scenes(change):
    return lambda folder: rewrite_lines(folder / "train.scenes.jsonl", change)


def next_image(image):
    return f"train-{(int(image.removeprefix('train-')) + 1) % 40}"


def in_regions(name, change):
    def edit(folder):
        with h5py.File(folder / "regions.h5", "r+") as file:
            values = change(file[name][:])
            del file[name]
            file[name] = values

    return edit


def as_fractions(graph):
    return graph | {"objects": [each | {"box": [edge / 160 for edge in each["box"]]} for each in graph["objects"]]}


FAULTS = {
    "NaN": (in_questions(lambda each: each | {"answer": float("nan")}), "an answer must be"),
    "impossible answer": (in_questions(lambda each: each | {"answer": "red"}), "is not one that its last step"),
    "stray object id": (in_questions(lambda each: each | {"objects": {"0": ["cup-9"]}}), "such as 'cup-9'"),
    "graphs with a suffix": (in_scenes(lambda each: each | {"image": each["image"] + ".png"}), "Spell both alike"),
    "unrelated ids": (in_scenes(lambda each: each | {"image": "x" + each["image"]}), "no scene graph belongs"),
    "other images' graphs": (
        in_scenes(lambda each: each | {"image": next_image(each["image"])}),
        "contradict the answers",
    ),
    "fractions": (in_scenes(as_fractions), "look like fractions"),
    "other images' regions": (in_regions("images", lambda images: np.roll(images, 1)), "another image's regions"),
    "more features": (in_regions("features", lambda rows: np.vstack([rows[:7], rows])), "`features` has the shape"),
    "flat features": (in_regions("features", np.ravel), "`features` has the shape"),
    "fewer sizes": (in_regions("sizes", lambda rows: rows[1:]), "`sizes` has the shape"),
    "numbers for ids": (in_regions("images", lambda images: np.arange(len(images))), "not a whole nmn region file"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_check_and_train_refuse_alike(nmn, demo_copy, tmp_path, name):
    damage, said = FAULTS[name]
    damage(demo_copy)
    checked = nmn("data", "check", demo_copy)
    trained = nmn("train", "--data", demo_copy, *sets(ON_FOLDER), "--out", tmp_path / "run")
    assert (checked.code, trained.code) == (1, 1)
    assert said in checked.out and said in trained.err


@pytest.mark.parametrize(
    "spelling",
    [
        {"yes": "True", "no": "FALSE"}.get,
        lambda answer, _: f"{answer.title()}.",
        {"1": "one", "2": "Two", "0": 0.0}.get,
    ],
)
def test_answers_as_people_spell_them_read_like_clean_ones(demo_copy, spelling):
    clean = load_data(demo_copy).questions("train").digest
    rewrite_lines(
        demo_copy / "train.questions.jsonl", lambda each: each | {"answer": spelling(each["answer"], each["answer"])}
    )
    assert load_data(demo_copy).questions("train").digest == clean


def test_missing_corrupt_and_rival_pictures_are_problems(nmn, demo_copy):
    assert nmn("data", "check", demo_copy).code == 0
    images = demo_copy / "images"
    (images / "train-1.png").unlink()
    (images / "train-2.png").write_bytes((images / "train-2.png").read_bytes()[:200])
    Image.new("RGB", (9, 9)).save(images / "train-3.jpg")
    corrupt, rival, missing = json.loads(nmn("data", "check", demo_copy, "--json").out)["problems"]
    assert "train-2.png cannot be read" in corrupt and "both have the id 'train-3'" in rival
    assert "line 11: the question 'train-1-1' is about the image 'train-1', which has no picture" in missing

    shutil.rmtree(images)
    assert nmn("data", "check", demo_copy).code == 0
    (demo_copy / "regions.h5").unlink()
    assert "neither region features nor pictures" in nmn("data", "check", demo_copy).out


def test_a_failing_write_keeps_the_region_file_that_was_there(demo_copy):
    before = (demo_copy / "regions.h5").read_bytes()
    with pytest.raises(NmnError, match="NaN"):
        write_regions(demo_copy / "regions.h5", "mine", [("a", Regions(9, 9, [[0, 0, 5, 5]], [[np.nan]]))])
    assert (demo_copy / "regions.h5").read_bytes() == before


@pytest.mark.parametrize(
    "converter", ["lambda builder, argument, inputs: inputs[5]", "lambda builder, *_: builder.add('Count')"]
)
def test_a_bug_in_a_converter_is_the_plugins_and_not_the_datas(site, nmn, tmp_path, converter):
    operation = f'OperationSpec(dataset="gqa", operation="select", module="Select", convert={converter})'
    site.load_text("buggy", plugin_text(operation))
    steps = [{"operation": "select", "argument": "cup", "dependencies": []}]
    (tmp_path / "train_balanced_questions.json").write_text(json.dumps({"1": {"imageId": "a", "semantic": steps}}))
    refused = nmn("data", "check", tmp_path, "--modules", "Select")
    assert refused.code == 1 and "of the plugin 'buggy' failed" in refused.err and "question '1'" not in refused.err


def each_object(change):
    return lambda graph: graph | {"objects": [each | change(each) for each in graph["objects"]]}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda graph: graph | {"width": 200, "height": 200}, "at the regions' width and height"),
        (each_object(lambda each: {"box": [each["box"][at] for at in (1, 0, 3, 2)]}), "x and y exchanged"),
        (each_object(lambda each: {"relationships": each.get("relations", {}), "relations": {}}), "as `relations`"),
    ],
)
def test_graphs_in_another_convention_are_refused(nmn, demo_copy, change, said):
    rewrite_lines(demo_copy / "train.scenes.jsonl", change)
    checked = nmn("data", "check", demo_copy)
    assert checked.code == 1 and said in " ".join((checked.out + checked.err).split())


def test_a_misnamed_file_of_graphs_is_refused(demo_copy, tmp_path):
    (demo_copy / "train.scenes.jsonl").rename(demo_copy / "train.scene.jsonl")
    with pytest.raises(NmnError, match=r"read from train\.scenes\.jsonl"):
        train(tmp_path / "run", data=demo_copy, settings=ON_FOLDER)
