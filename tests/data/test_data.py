import json
import re
from collections import Counter

import h5py
import numpy as np
import pytest

from conftest import TINY, sets
from nmn_core import Regions, load_data, write_regions
from nmn_core.base.settings import build_config, read_config_file
from nmn_core.data.questions import program_keys
from nmn_core.runs.blind import BlindBaseline
from nmn_plugins.datasets.demo.world import render
from nmn_schemas import Example, NmnError, Scene, parse_program
from programs import built_in_modules, copy_of_demo, rewrite_lines


@pytest.fixture
def folder(tiny_run, tmp_path):
    return copy_of_demo(tiny_run, tmp_path / "mes données")


def test_the_demo_uses_all_modules_with_balanced_answers_and_imperfect_boxes():
    data = load_data("demo", {"demo.images": 150, "demo.test_images": 1})
    questions, scenes = data.questions("train"), data.scenes("train")
    assert set(questions.modules) == set(built_in_modules())
    answers = Counter(each.answer for each in questions)
    assert abs(answers["yes"] - answers["no"]) < 0.15 * answers["yes"]
    from nmn_core.network.matching import Alignment

    pairs = zip(questions.images, data.dataset.regions(["train"]).read(questions.images), strict=True)
    alignments = [Alignment(Scene(scenes[image]), regions.corners, None) for image, regions in pairs]
    assert any(each.best.min() < 0.1 for each in alignments), "missed"
    assert any(each.matches.sum(axis=1).max() > 1 for each in alignments), "doubled"
    assert any(not each.matches.any(axis=0).all() for each in alignments), "background"
    assert np.array_equal(data.dataset.picture("train-0"), render(scenes["train-0"]))


def test_the_cogent_split_tests_unseen_pairs():
    data = load_data("demo", {"demo.images": 30, "demo.test_images": 30, "demo.questions": 1, "demo.cogent": True})

    def colors(split):
        scenes = data.scenes(split)
        return {each.attributes["color"] for image in scenes for each in scenes[image].objects if each.name == "square"}

    assert len(colors("train")) == len(colors("test")) == 3 and colors("train").isdisjoint(colors("test"))


def test_the_blind_baseline_backs_off():
    def keys(*texts):
        return np.array([program_keys(Example("", "", "", parse_program(text)), built_in_modules()) for text in texts])

    seen = ["QueryAttr[color](Select[sky])", *["QueryAttr[color](Select[leaf])"] * 2, *["QueryName(Select[pet])"] * 3]
    blind = BlindBaseline.fit(keys(*seen), np.array([0, 1, 1, 2, 2, 2]))
    asked = keys(seen[0], "QueryAttr[color](Select[car])", "QueryAttr[size](Select[car])", "Count(Select[sky])")
    assert blind.predict(asked).tolist() == [0, 1, 1, 2]


def test_untidy_lines_read_like_clean_ones(tiny_run, folder):
    def untidy(record):
        record |= {
            "answer": f" {record['answer'].upper()} ",
            "program": record["program"].swapcase().replace("(", " ( "),
            "note": 1,
        }
        return dict(reversed(record.items()))

    clean, path = load_data(folder), folder / "test.questions.jsonl"
    examples, graph = list(clean.questions("test")), clean.scenes("test")["test-0"]
    rewrite_lines(path, untidy)
    scenes = folder / "test.scenes.jsonl"
    scenes.write_text(re.sub(r'"id":"(\d)"', r'"id":\1.0', scenes.read_text()))
    scenes.write_text(re.sub(r'"(\d)"', r"\1", scenes.read_text()).replace('"red"', '"Red "'))
    for file in (path, scenes):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n \r\n"))
    assert list(load_data(folder).questions("test")) == examples
    assert load_data(folder).scenes("test")["test-0"] == graph
    assert tiny_run.evaluate("test", folder)["accuracy"] == tiny_run.evaluate("test")["accuracy"]


def test_predict_needs_no_answers_or_scenes(tiny_run, folder, nmn, tmp_path):
    rewrite_lines(
        folder / "test.questions.jsonl", lambda record: {key: record[key] for key in record if key != "answer"}
    )
    for path in [*folder.glob("train.*"), folder / "test.scenes.jsonl"]:
        path.unlink()
    assert nmn("predict", tiny_run.path, "--data", folder, "--out", tmp_path / "p.json").code == 0
    assert [tuple(each.values()) for each in json.loads((tmp_path / "p.json").read_text())] == list(tiny_run.predict())
    assert "Use `nmn predict`" in nmn("eval", tiny_run.path, "--data", folder).err


def test_changed_files_never_reuse_the_cache(tiny_run, folder):
    before = tiny_run.evaluate("test", folder)
    with h5py.File(folder / "regions.h5", "r+") as file:
        file["features"][:] = file["features"][:][::-1]
    assert tiny_run.evaluate("test", folder)["attention_accuracy"] != before["attention_accuracy"]
    rewrite_lines(
        folder / "test.questions.jsonl", lambda record: record | {"program": "QueryName(Scene)", "answer": "never"}
    )
    (folder / "test.scenes.jsonl").unlink()
    assert tiny_run.evaluate("test", folder)["accuracy"] == 0


def test_check_lists_every_problem_at_once(folder, nmn):
    path = folder / "train.questions.jsonl"
    lines = path.read_text().splitlines()
    first = json.loads(lines[0])
    bad = [
        {"id": "ill", "program": "QueryName(Exist(Select[a]))"},
        {"id": "long", "question": "a " * 501},
        {},
        {"id": "lost", "image": "nowhere"},
    ]
    path.write_text("\n".join([*lines, *(json.dumps(first | each) for each in bad), lines[0][:30]]))
    scenes = folder / "test.scenes.jsonl"
    scenes.write_text(re.sub(r'"box":\[[^]]*\]', '"box":[500,0,600,9]', scenes.read_text(), count=1))
    with h5py.File(folder / "regions.h5", "r+") as file:
        file["features"][0, 0] = np.nan
        file["boxes"][-1] = [0, 0, 900, 900]
    outcome = nmn("data", "check", folder, "--json")
    problems = "\n".join(json.loads(outcome.out)["problems"])
    assert outcome.code == 1
    for expected in [
        r"train.questions.jsonl, line 401: question 'ill': QueryName needs attention",
        r"line 402: question 'long': a question may have 1,000 characters",
        r"'train-0-1' occurs twice",
        r"no regions for 1 image\(s\), such as 'nowhere'",
        r"line 405: Invalid JSON",
        r"test.scenes.jsonl, line 1: the box .* is outside",
        r"regions.h5, image 'train-0': its features or boxes hold NaN",
        r"regions.h5, image 'test-7': the box .* is outside",
    ]:
        assert re.search(expected, problems), expected
    with pytest.raises(NmnError, match="line 401"):
        load_data(folder).questions("train")


@pytest.mark.parametrize(
    ("boxes", "message"), [([[0, 0, 9, 9]] * 1001, "1 to 1,000"), ([[0.1, 0.1, 0.5, 0.5]], "must be pixels")]
)
def test_impossible_regions_are_refused(tmp_path, boxes, message):
    with pytest.raises(NmnError, match=message):
        write_regions(tmp_path / "r.h5", "mine", [("a", Regions(99, 99, np.array(boxes), np.ones((len(boxes), 2))))])


def test_a_region_file_of_a_later_format_is_refused(tiny_run, folder, nmn):
    with h5py.File(folder / "regions.h5", "r+") as file:
        file.attrs["format"] = 2
    assert "Upgrade nmn" in nmn("eval", tiny_run.path, "--data", folder).err


def test_an_image_id_cannot_leave_the_folder(folder):
    with pytest.raises(NmnError, match="must not hold a path"):
        load_data(folder).dataset.picture("../images/test-0")


def test_two_datasets_that_claim_a_folder(folder, nmn):
    (folder / "train_balanced_questions.json").write_text("{}")
    assert "gqa and jsonl. Pick one with --dataset" in nmn("data", "check", folder).err
    assert nmn("data", "check", folder, "--dataset", "jsonl").code == 0


def test_an_untidy_configuration_file(tmp_path):
    (tmp_path / "c.toml").write_bytes(
        b'\xef\xbb\xbfMatching = " Hard"\r\n\r\nbatch-size = 8\r\n[NMN]\r\nwidth = 64\r\n'
    )
    config = build_config(read_config_file(tmp_path / "c.toml"))
    assert (config.matching, config.batch_size, config.settings["nmn"]["width"]) == ("hard", 8, 64)
    (tmp_path / "c.toml").write_text("[nmn]\nwidht = 64")
    with pytest.raises(NmnError, match=r"c.toml: There is no setting 'nmn.widht'. Did you mean 'width'"):
        read_config_file(tmp_path / "c.toml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "no such folder"], "is not a folder"),
        (["--set", "epoch=3"], "Did you mean 'epochs'"),
        (["--set", "loss_weights.atention=3"], "Did you mean 'attention'"),
        (["--epochs", "0"], "epochs: Input should be greater than 0"),
        (["--matching", "sofft"], "Did you mean 'soft'"),
        (["--preset", "papper"], "Did you mean 'paper'"),
        (["--train-split", "dev"], "has no split 'dev'"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--device", "abacus"], "Try --device cpu"),
    ],
)
def test_bad_requests(nmn, tmp_path, arguments, message):
    outcome = nmn("train", *sets(TINY), *arguments, "--out", tmp_path / "run")
    assert outcome.code == 1 and message in outcome.err
    assert not (tmp_path / "run").exists()
