import base64
import csv
import io

import numpy as np
import pytest
from PIL import Image

from nmn_core import load_data
from nmn_schemas import NmnError

COLORS = ["blue", "red", "green"]


def save(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(rows)


def read(folder, split="test", **settings):
    return list(load_data(folder, settings).examples(split))


def answers_of(folder, answers, options=COLORS, heading="answer", **settings):
    rows = [["a.jpg", "Which?", *options, answer] for answer in answers]
    save(folder / "test.tsv", [["image", "question", "A", "B", "C", heading], *rows])
    return [each.answer for each in read(folder, **settings)]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        (["A", "B", "C", "D"], [*COLORS, ""]),
        (["A", "B", "C", "D"], [*COLORS, "nan"]),
        (["option_c", "option_b", "option_a"], COLORS[::-1]),
        (["Choice 1", "Choice 2", "Choice 3"], COLORS),
        (["a0", "a1", "a2"], COLORS),
        (["choices"], ['["blue", "red", "green"]']),
        (["choices"], ["['blue' 'red'\n 'green']"]),
        (["options"], ["['A. Blue', 'B. Red', 'C. Green']"]),
        (["options"], ['{"B": "red", "A": "blue", "C": "green"}']),
        (["options"], ["blue | red | green"]),
        (["options"], ["blue, red, green"]),
        (["options"], ["(A) blue (B) red (C) green"]),
        (["options"], ["(a) blue (b) red (c) green"]),
        (["options"], ["(A) blue (B) red (C) green Answer with the letter."]),
    ],
)
def test_options_are_read_however_they_are_laid_out(tmp_path, headings, cells):
    save(tmp_path / "test.tsv", [["image", "question", *headings, "answer"], ["a", "What color?", *cells, "B"]])
    (example,) = read(tmp_path)
    assert (example.question, example.options, example.answer) == ("What color?", tuple(COLORS), "red")


@pytest.mark.parametrize(
    "typed",
    [
        " (A) blue (B) red (C) green",
        "\nOptions: A: blue, B: red, C: green",
        "\n\nA. blue\nB. red\nC. green\nPlease answer directly with only the letter.",
    ],
)
def test_options_are_taken_out_of_the_question(tmp_path, typed):
    rows = [["a", f"What color?{typed}", "B"], ["a", "Is it plan A. or plan B. here?", "neither"]]
    save(tmp_path / "test.tsv", [["image", "question", "answer"], *rows])
    assert [(each.question, each.options, each.answer) for each in read(tmp_path)] == [
        ("What color?", tuple(COLORS), "red"),
        (rows[1][1], (), "neither"),
    ]


@pytest.mark.parametrize(
    "answers",
    [
        ["A", "b", "C."],
        ["(A)", "B)", "Option C"],
        ["A. blue", "(B) Red", "C: green"],
        ["Blue", "red.", "C"],
        ["0", "1", "2"],
        ["1", "2.0", "3"],
    ],
)
def test_an_answer_becomes_its_options_text(tmp_path, answers):
    assert answers_of(tmp_path, answers) == COLORS


def test_numbers_that_may_count_from_0_or_1_need_a_setting(tmp_path):
    with pytest.raises(NmnError, match=r"row 2.*from 0 \('red'\) or .*from 1 \('blue'\).*table.answers_as=from-0"):
        answers_of(tmp_path, ["1", "2"])
    assert answers_of(tmp_path, ["1", "2"], **{"table.answers_as": "from-0"}) == ["red", "green"]
    assert answers_of(tmp_path, ["1", "2"], **{"table.answers_as": "from-1"}) == ["blue", "red"]


def test_another_split_can_tell_where_numbers_start(tmp_path):
    answers_of(tmp_path, ["0"])
    (tmp_path / "test.tsv").rename(tmp_path / "train.tsv")
    assert answers_of(tmp_path, ["1"]) == ["red"]


def test_options_that_look_like_letters_or_numbers_follow_the_whole_table(tmp_path):
    assert answers_of(tmp_path, ["2", "7"], ["2", "1", "7"]) == ["2", "7"]
    assert answers_of(tmp_path, ["2", "0"], ["2", "1", "7"]) == ["7", "2"]
    assert answers_of(tmp_path, ["2", "0"], ["2", "1", "0"], "answer_index") == ["0", "2"]
    assert answers_of(tmp_path, ["B", "C"], ["B", "A", "none"]) == ["a", "none"]


@pytest.mark.parametrize("answer", ["D", "pink", "A, C", "B. green", "3"])
def test_an_answer_that_is_no_option_is_refused(tmp_path, answer):
    with pytest.raises(NmnError, match=r"row 4: its answer .* is none of its options \(blue, red, green\)"):
        answers_of(tmp_path, ["0", "0", answer])


def test_a_gap_keeps_the_letters_and_answers_may_be_withheld(tmp_path):
    assert answers_of(tmp_path, ["C", "?", "", "-1"], ["blue", "", "green"]) == ["green", None, None, None]
    assert answers_of(tmp_path, ["B"], ["", "", ""]) == ["b"]


def test_an_answer_may_spell_its_option_otherwise(tmp_path):
    assert answers_of(tmp_path, ["coffee_cup", "fork"], ["A fork.", "The coffee cup", "pen"]) == ["coffee cup", "fork"]


def test_an_option_that_looks_like_a_list_is_one_option(tmp_path):
    assert answers_of(tmp_path, ["B", "C"], ["[]", "['x', 'y']", "z"]) == ["['x', 'y']", "z"]


def test_letters_without_options_are_refused_unless_they_are_meant(tmp_path):
    save(tmp_path / "test.tsv", [["image", "question", "first", "answer"], *(["a", "Which?", "cup", x] for x in "AB")])
    with pytest.raises(NmnError, match="test.tsv.*every answer is a letter"):
        read(tmp_path)
    assert [each.answer for each in read(tmp_path, **{"table.answers_as": "text"})] == ["a", "b"]


def test_vlmevalkit_holds_each_picture_once_in_base64(tmp_path):
    def encoded(width):
        noise = np.random.default_rng(0).integers(256, size=(300, width, 3), dtype=np.uint8)
        Image.fromarray(noise).save(file := io.BytesIO(), "PNG")
        return base64.b64encode(file.getvalue()).decode()

    pictures = ["12", encoded(200), encoded(201), "11", encoded(200)]
    rows = [[index, "Which?", "", "cup", "fork", "B", cell, "dev"] for index, cell in enumerate(pictures, 10)]
    save(tmp_path / "MMBench_DEV_EN.tsv", [["index", "question", "hint", "A", "B", "answer", "image", "split"], *rows])
    data = load_data(tmp_path)
    examples = list(data.examples("val"))
    assert [(each.id, each.answer) for each in examples] == [(str(index), "fork") for index in range(10, 15)]
    assert [data.dataset.picture(each.image).width for each in examples] == [201, 200, 201, 200, 200]
    assert len({each.image for each in examples}) == 2


def test_a_benchmarks_files_name_their_splits_among_other_words(tmp_path):
    for name in ("Bench_DEV_EN", "Bench_TEST_EN"):
        save(tmp_path / f"{name}.tsv", [["image_path", "question"], ["a.jpg", "Which?"]])
    assert load_data(tmp_path).splits == ["test", "val"]


def test_an_answer_may_be_the_heading_of_its_option(tmp_path):
    header = ["image", "question", "option1", "option2", "option3", "answer"]
    save(tmp_path / "test.tsv", [header, ["a", "What color?", *COLORS, "option2"]])
    assert [each.answer for each in read(tmp_path)] == ["red"]
