import json
import pickle

import numpy as np
import pytest

from nmn_core import load_data
from nmn_core.base.registry import registry
from nmn_core.teaching.teacher import Teacher
from nmn_plugins.datasets.shapes.queries import query_program
from nmn_schemas import GraphObject, ModuleSpec, NmnError, Scene, SceneGraph, format_program

FILES = {
    "query": "(is green (left_of red))\n(is red red)\n",
    "query_str.txt": "is a green shape left of a red shape\nis a red shape red\n",
    "output": "false\ntrue\n",
}
OFFSETS = {"left of": (0, 1), "right of": (0, -1), "above": (1, 0), "below": (-1, 0)}


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "formes géométriques"
    root.mkdir()
    pictures = np.zeros((2, 30, 30, 3), np.uint8)
    pictures[1, :10, :10, 2] = 255
    np.save(root / "val.input.npy", pictures)
    for suffix, text in FILES.items():
        (root / f"val.{suffix}").write_text(text)
    return root


def read(folder):
    return list(load_data(folder).examples("val"))


def test_a_row_is_a_question_with_its_program_and_answer(folder):
    first, second = read(folder)
    assert (first.id, first.question, first.answer) == ("0", "is a green shape left of a red shape", "no")
    assert format_program(first.program) == "AnswerLogic(Exist(Fusion(Select[green], RelateSub[left of](Select[red]))))"
    assert (second.id, second.image, second.answer) == ("1", "val-1", "yes")


def test_pictures_are_turned_from_bgr(folder):
    dataset = load_data(folder).dataset
    assert dataset.picture("val-1").getpixel((0, 0)) == (255, 0, 0)
    assert [dataset.picture(image) for image in ("val-2", "val--1", "test-0", "../val-0", "val")] == [None] * 5


def test_a_worker_gets_no_copy_of_the_pictures(folder):
    dataset = load_data(folder).dataset
    unopened = len(pickle.dumps(dataset))
    dataset.picture("val-1")
    assert len(pickle.dumps(dataset)) == unopened
    assert pickle.loads(pickle.dumps(dataset)).picture("val-1").getpixel((0, 0)) == (255, 0, 0)


def test_files_saved_on_windows_read_the_same(folder):
    clean = read(folder)
    (folder / "val.query").write_bytes(b"\xef\xbb\xbf( IS Green  (Left_Of red) ) \r\n\r\n(is red red)")
    (folder / "val.output").write_bytes(b"\xef\xbb\xbfFALSE\r\n True\r\n\r\n")
    assert read(folder) == clean


def test_queries_and_answers_may_be_absent(folder):
    (folder / "val.query").unlink()
    (folder / "val.output").unlink()
    assert [(each.program, each.answer) for each in read(folder)] == [(None, None)] * 2


@pytest.mark.parametrize(
    "query", ["red", "()", "(is red)", "(is red blue", "(is red blue))", "(is red (above))", "(or a b)", "(" * 5000]
)
def test_a_malformed_query_is_refused(query):
    with pytest.raises(NmnError, match="is not a query"):
        query_program(query)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("output", b"true\n", "val.output has 1 lines for 2 pictures"),
        ("output", b"true\n\nmaybe\n", "val.output, line 3: an answer must be true or false"),
        ("query", b"(is red red)\n(is red\n", "val.query, line 2: .* is not a query"),
        ("query_str.txt", b"a\n" + b"b" * 2000, "val.query_str.txt, line 2: a question may have"),
        ("query_str.txt", None, "val.query_str.txt is missing"),
        ("input.npy", None, "val.input.npy cannot be read"),
        ("input.npy", b"", "val.input.npy cannot be read"),
        ("input.npy", pickle.dumps([1]), "val.input.npy cannot be read"),
    ],
)
def test_a_bad_file_is_named(folder, suffix, content, message):
    path = folder / f"val.{suffix}"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(NmnError, match=message):
        read(folder)


def test_pictures_must_be_whole_and_in_bytes(folder):
    path = folder / "val.input.npy"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(NmnError, match="cannot be read"):
        read(folder)
    np.save(path, np.zeros((2, 30, 30, 3)))
    with pytest.raises(NmnError, match="holds float64"):
        read(folder)


def test_data_check_reads_on_after_a_bad_line(folder, nmn):
    (folder / "val.output").write_text("maybe\ntrue\n")
    report = json.loads(nmn("data", "check", folder, "--json").out)
    assert (report["splits"]["val"]["questions"], report["splits"]["val"]["converted"]) == (2, 1)
    assert len(report["problems"]) == 1


def test_the_real_programs_give_the_real_answers_on_the_real_pictures(samples):
    """Colours are read off the pixels, so this checks their order, the rows' order and each relation's direction."""
    data = load_data(samples / "shapes")
    teacher = Teacher(registry().all(ModuleSpec))
    asked = [each for each in data.examples("val") if not {"circle", "square", "triangle"} & set(each.question.split())]
    assert len(asked) == 448
    for example in asked:
        centres = np.asarray(data.dataset.picture(example.image))[5::10, 5::10]
        objects = [
            GraphObject(
                id=str((row, column)),
                name=("red", "green", "blue")[centres[row, column].argmax()] if centres[row, column].any() else "gap",
                box=(column, row, column + 1, row + 1),
                relations={
                    word: [str((row + down, column + across))]
                    for word, (down, across) in OFFSETS.items()
                    if 0 <= row + down < 3 and 0 <= column + across < 3
                },
            )
            for row, column in np.ndindex(3, 3)
        ]
        scene = Scene(SceneGraph(image=example.image, width=3, height=3, objects=objects))
        assert teacher.teach(example, scene).own_answer == example.answer, example
