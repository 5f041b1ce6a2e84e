"""The packages in examples/. `.ci/examples` installs them for real, and trains with them."""

import json
import runpy

import numpy as np
import pytest
from PIL import Image, ImageDraw

from nmn_core import load_data
from nmn_schemas import GraphObject, NmnError, Scene, SceneGraph, format_program
from plugin_tools import EXAMPLES, plugin_text

SUPERLATIVE, EASY_VQA = EXAMPLES / "superlative", EXAMPLES / "easy-vqa" / "nmn_easy_vqa"


def test_the_whole_module_is_at_most_40_lines():
    files = [SUPERLATIVE / "nmn_superlative" / name for name in ("__init__.py", "neural.py")]
    assert sum(len(file.read_text().splitlines()) for file in files) <= 40


def test_superlative_passes_its_own_test(site):
    site.install(SUPERLATIVE)
    runpy.run_path(str(SUPERLATIVE / "tests" / "test_superlative.py"))["test_it_keeps_the_contract"]()


def test_a_superlative_needs_a_clear_winner_among_several():
    boxes = {"left": (0, 0, 20, 20), "big": (40, 0, 90, 50), "twin": (70, 60, 91, 81)}
    objects = [GraphObject(id=name, name=name, box=box) for name, box in boxes.items()]
    scene = Scene(SceneGraph(image="1", width=100, height=100, objects=objects))
    superlative = runpy.run_path(str(SUPERLATIVE / "nmn_superlative" / "__init__.py"))["superlative"]
    everything = frozenset(scene.objects)
    assert superlative(scene, everything, "largest") == {scene.by_id["big"]}
    assert superlative(scene, everything, "leftmost") == {scene.by_id["left"]}
    for objects, word in [(everything, "smallest"), (everything, "oldest"), (frozenset(scene.objects[:1]), "largest")]:
        assert superlative(scene, objects, word) is None


def test_choose_larger_is_taken_over_only_in_runs_that_name_the_module(site, tmp_path):
    steps = [("select", "cat (1)", []), ("select", "dog (2)", []), ("choose larger", "", [0, 1])]
    semantic = [dict(zip(("operation", "argument", "dependencies"), step, strict=True)) for step in steps]
    question = {"imageId": "7", "question": "Which is larger, the cat or the dog?", "answer": "dog"}
    (tmp_path / "train_balanced_questions.json").write_text(json.dumps({"1": question | {"semantic": semantic}}))

    def program(**options):
        return format_program(load_data(tmp_path, **options).questions("train")[0].program)

    usual = program()
    assert usual.startswith("Compare[larger")
    site.install(SUPERLATIVE)
    assert program() == usual
    assert program(modules=["superlative"]) == "QueryName(Superlative[largest](Union(Select[cat], Select[dog])))"
    site.uninstall("nmn-superlative")
    operation = 'OperationSpec(dataset="gqa", operation="choose larger", module="QueryName", convert=first)'
    site.load_text("first", plugin_text(operation, code="first = lambda b, _, i: b.add('QueryName', [], i[:1])"))
    assert program() == usual and program(modules=["QueryName"]) == "QueryName(Select[cat])"


def test_easy_vqa_programs_come_from_the_text():
    program_for = runpy.run_path(str(EASY_VQA / "programs.py"))["program_for"]
    expected = {
        "is no red shape present?": "AnswerLogic(Negate(Exist(FilterAttr[red](Select[shape]))))",
        "does the image contain a circle?": "AnswerLogic(Exist(Select[circle]))",
        "what is the color of the triangle?": "QueryAttr[color](Select[triangle])",
        "what is the teal shape?": "QueryName(FilterAttr[teal](Select[shape]))",
    }
    assert {question: format_program(program_for(question)) for question in expected} == expected
    with pytest.raises(NmnError, match="fits none"):
        program_for("how many shapes are there?")


def test_easy_vqa_regions_come_from_the_pixels():
    find_regions = runpy.run_path(str(EASY_VQA / "regions.py"))["find_regions"]
    picture = Image.new("RGB", (64, 64), (240, 235, 250))
    assert find_regions(picture).problem() is None
    ImageDraw.Draw(picture).rectangle((10, 20, 29, 49), fill=(255, 0, 0))
    regions = find_regions(picture)
    assert regions.boxes.tolist() == [[10, 20, 30, 50]] and regions.labels is None
    np.testing.assert_allclose(regions.features[0], [1, 0, 0, *[1] * 25], atol=1e-5)
