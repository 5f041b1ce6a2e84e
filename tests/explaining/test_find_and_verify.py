"""Programs that end in an attention or a boolean, and questions about a folder of pictures."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from nmn_core import load_run
from nmn_core.kit import overlaps
from plugin_tools import ROOT, plugin_text

PHOTO = ROOT / "docs" / "photo.jpg"
SPOON = np.array([[325, 65, 425, 328]])
BOTH = "And(Exist(Select[star]), Exist(Select[ring]))"


@pytest.fixture(scope="module")
def zero_shot(cache):
    return load_run("zero-shot")


def test_a_phrase_gives_boxes_in_pixels(nmn):
    result = nmn("find", "zero-shot", PHOTO, "The spoon to the right of the cup.", "--json").json
    assert overlaps(np.array([result["found"][0]["box"]]), SPOON).item() > 0.5 and result["reason"] is None
    assert {step["type"] for step in result["steps"]} == {"attention"}
    assert result["question"] == "The spoon to the right of the cup."


def test_a_phrase_that_nothing_fits_gives_no_box(zero_shot):
    seen = zero_shot.find(PHOTO, "a giraffe")
    assert (seen.found, seen.reason) == ([], "no giraffe could be found")
    assert "No box" in str(seen) and "0 found" in seen._repr_html_()


def test_a_statement_shows_the_part_that_fails(zero_shot, tmp_path):
    assert zero_shot.verify(PHOTO, "there is a cup and a spoon").answer == "yes"
    seen = zero_shot.verify(PHOTO, "there is a cup and a giraffe")
    assert (seen.answer, list(seen.failing.values())) == ("no", ["Exist(Select[giraffe])"])
    assert seen.steps[-1].type == "boolean" and seen._repr_html_().count('"tag">fails') == 1
    seen.save(tmp_path / "trace.png")


@pytest.mark.parametrize(("truths", "failing"), [((0, 1), [1]), ((1, 0), [3]), ((0, 0), [1, 3]), ((1, 1), [])])
def test_each_false_part_is_named(tiny_run, truths, failing):
    seen = tiny_run.verify("test-0", program=BOTH, force={2: float(truths[0]), 4: float(truths[1])})
    assert (seen.answer, list(seen.failing)) == ("no" if failing else "yes", failing)


def test_overlapping_boxes_are_one_object_and_come_best_first(zero_shot):
    plain = zero_shot.find(PHOTO, program="Select[cup]")
    shares = np.linspace(0.6, 1, len(plain.boxes), dtype=np.float32)
    found = zero_shot.find(PHOTO, program="Select[cup]", force={1: shares}).found
    boxes = np.array([each.box for each in found])
    np.testing.assert_allclose(boxes[0], plain.boxes[-1] * np.tile(Image.open(PHOTO).size, 2), atol=0.1)
    assert 1 < len(found) < len(shares) and np.triu(overlaps(boxes, boxes), 1).max() <= 0.51


def test_a_program_must_end_as_the_command_needs(nmn, tiny_run):
    assert "must end in attention" in nmn("find", tiny_run.path, "test-0", "--program", BOTH).err
    assert "must end in boolean" in nmn("verify", tiny_run.path, "test-0", "--program", "Select[star]").err


def test_a_strangers_module_never_stands_in_for_exist(site, nmn):
    code = "from nmn_core import Exact, FixedBody\nclass Absent(FixedBody):\n"
    code += "    def forward(self, call, attention): return Exact(1 - attention.amax(dim=1))"
    module = 'ModuleSpec(name="Absent", inputs=["attention"], output="boolean", neural=Absent, model="open-nmn")'
    site.load_text("idea", plugin_text(module, code=code))
    seen = load_run("zero-shot", settings={"modules": ["Absent"]}).find(PHOTO, program="Select[cup]")
    assert seen.found and seen.answer == "yes"


def test_a_folder_gives_a_row_for_each_picture(nmn, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name in ("=a.jpg", "=a.png"):
        shutil.copy(PHOTO, folder / name)
    rows = nmn("verify", "zero-shot", folder, "there is a cup", "--json", "--out", tmp_path / "rows.csv").json
    assert [(each["image"], each["answer"]) for each in rows] == [("=a.jpg", "yes"), ("=a.png", "yes")]
    with (tmp_path / "rows.csv").open() as file:
        assert [(each["image"], each["answer"]) for each in csv.DictReader(file)] == [
            ("'=a.jpg", "yes"),
            ("'=a.png", "yes"),
        ]
    assert nmn("find", "zero-shot", folder, "the cup", "--out", tmp_path / "page.html").out.count("[[") == 2
    assert (
        "A figure shows one picture" in nmn("ask", "zero-shot", folder, "Is it red?", "--out", tmp_path / "a.png").err
    )
    (folder / "c.jpg").write_text("not a picture")
    assert "c.jpg" in nmn("ask", "zero-shot", folder, "Is there a cup?").err
