import csv
import dataclasses
import datetime
import re
import tracemalloc
import unicodedata
import zipfile

import numpy as np
import pytest
from openpyxl import Workbook, load_workbook
from PIL import Image

from nmn_core import Regions, load_data, write_regions
from nmn_core.api.run import load_run
from nmn_schemas import NmnError, format_program

HEADER = ["id", "image", "question", "answer", "split"]
ROWS = [
    ["001", "007", "Is the cup red, or blue?", "red", "train"],
    ["002", "café", "How many cups are there?", "2", "train"],
    ["003", "dog", 'Does it say "stop"; or not?', "yes", "test"],
    ["004", "12", "What is written there?", "na", "test"],
    ["005", "12", "Who is there?", "none", "val"],
]
CLEAN = """id,image,question,answer,split
001,007,"Is the cup red, or blue?",red,train
002,café,How many cups are there?,2,train
003,dog,"Does it say ""stop""; or not?",yes,test
004,12,What is written there?,NA,test
005,12,Who is there?,None,val
"""


def save(path, rows=(HEADER, *ROWS), **dialect):
    if path.suffix == ".xlsx":
        return save_sheets(path, {"Sheet1": rows})
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return None


def save_sheets(path, sheets, formats=()):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for place, number_format in formats:
        sheet[place].number_format = number_format
    workbook.save(path)


def read(folder, **settings):
    data = load_data(folder, settings)
    rows = [[x.id, x.image, x.question, x.answer, split] for split in data.splits for x in data.examples(split)]
    return sorted(rows)


def numbered(count):
    return [HEADER[1:4], *([f"p{image}.jpg", f"{word}?", "yes"] for image in range(count) for word in ("A", "B"))]


def images_in(folder, split, **settings):
    return {row[1] for row in read(folder, **settings) if row[4] == split}


@pytest.mark.parametrize(
    ("name", "dialect"),
    [
        ("questions.csv", {}),
        ("questions.csv", {"delimiter": ";"}),
        ("questions.tsv", {"delimiter": "\t"}),
        ("My Photos.CSV", {"quoting": csv.QUOTE_ALL}),
        ("questions.xlsx", {}),
    ],
)
def test_each_format_gives_the_same_questions_under_a_title(tmp_path, name, dialect):
    save(
        tmp_path / name,
        [["Each image, and a question; 2nd draft"], [], HEADER, *ROWS[:2], [""] * 5, *ROWS[2:]],
        **dialect,
    )
    assert read(tmp_path) == ROWS


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("id,image,question,answer,split", "\ufeffQuestion ID, Image_Name ,QUESTION,Answer:,Split,notes"),
        ("\n", "\r\n"),
        ("\n", ",\n\n"),
        ("red, or", "red,\nor"),
        (',"Is', ', "Is'),
        (",2,", ",2.0,"),
        (",12,", ",12.0,"),
        (",yes,", ",TRUE,"),
        (",red,", ", Red. ,"),
        (",dog,", ",dog.JPG,"),
        (",dog,", ",./images/dog.png,"),
        (",dog,", ",photos/images/dog.png,"),
        (",dog,", r",C:\photos\images\dog.png,"),
        ("café", unicodedata.normalize("NFD", "café")),
        (",val", ",Validation"),
        ("2,train", "2,Train."),
        ("004,", "id,image,question,answer,split\n004,"),
    ],
)
def test_a_table_as_people_type_it_reads_like_a_clean_one(tmp_path, clean, typed):
    assert clean in CLEAN
    (tmp_path / "questions.csv").write_bytes(CLEAN.replace(clean, typed).encode())
    assert read(tmp_path) == ROWS


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ('"Is the cup red, or blue?"', "Is the cup red, or blue?", "row 2: it has 6 cells.*quotes"),
        ('or blue?"', "or blue?", "line 2: a quote is left open"),
        (",question,", ",frage,", "no column `question`.*id, image, frage"),
        ("id,image", "answer,image", "two columns named 'answer'"),
        (",dog,", ",,", "row 4: it has no image"),
        ("Who is there?", "['Who?' 'Why?']", "row 6: it has a list of questions"),
        ("Who is there?", " ", "row 6: it has no question"),
        (",dog,", ",../pets/dog.png,", "row 4: its image .* is outside"),
        (",dog,", ",1.23457E+11,", "rounded a long number"),
        (",red,", ",#N/A,", "error #N/A"),
        (",red,", ",\"['red', pink]\",", "cannot be read as a list"),
        (",val", ",", "row 6: it has no split"),
        ("2,train", "2,trainn", "row 3: its split is 'trainn'"),
        ("Who is there?,None,val", "Kim, or not?,val,", "row 6: its question 'Kim' seems to go on"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, clean, typed, message):
    (tmp_path / "questions.csv").write_bytes(CLEAN.replace(clean, typed).encode())
    with pytest.raises(NmnError, match=f"questions.csv.*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "photos.csv").write_bytes(CLEAN.encode(encoding))
    with pytest.raises(NmnError, match="photos.csv.*Save it as.*UTF-8"):
        read(tmp_path)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    answers = [2.0, True, 0.1 + 0.2, 0.25, 0]
    rows = [HEADER[1:], *([7, "Two_x000D_\nlines?", answer, "train"] for answer in answers)]
    save_sheets(tmp_path / "book.xlsx", {"Notes": [["Ask Kim"]], "Data": rows}, [("A2", "000"), ("C5", "0%")])
    expected = [["007-1", "2"], ["7-1", "yes"], ["7-2", "0.3"], ["7-3", "25%"], ["7-4", "0"]]
    assert [[row[0], row[3]] for row in read(tmp_path)] == expected
    assert {row[2] for row in read(tmp_path)} == {"Two lines?"}


def test_a_date_is_refused_only_in_a_column_that_is_read(tmp_path):
    day = datetime.date(2020, 1, 2)
    save(tmp_path / "questions.xlsx", [[*HEADER, "taken"], *([*row, day] for row in ROWS)])
    assert read(tmp_path) == ROWS
    save(tmp_path / "questions.xlsx", [HEADER, ["1", "cake", "How much is left?", day, "train"]])
    with pytest.raises(NmnError, match="sheet 'Sheet1', row 2.*date.*Format the column as text"):
        read(tmp_path)


def test_a_workbook_that_understates_its_size_is_read_whole(tmp_path):
    save(path := tmp_path / "questions.xlsx")
    edit_sheet_xml(path, b"A1:E6", b"A1:E2")
    assert read(tmp_path) == ROWS


def test_a_damaged_workbook_is_named(tmp_path):
    save(path := tmp_path / "questions.xlsx")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(NmnError, match="questions.xlsx cannot be read as a workbook"):
        read(tmp_path)


def test_splits_may_be_files_or_sheets(tmp_path):
    splits = {split: [HEADER[:4], *(row[:4] for row in ROWS if row[4] == split)] for split in ("train", "val", "test")}
    for folder in ("files", "sheets"):
        (tmp_path / folder).mkdir()
    for name, rows in zip(["Train.csv", "dev_questions.xlsx", "questions-test.tsv"], splits.values(), strict=True):
        save(tmp_path / "files" / name, rows)
    save_sheets(tmp_path / "sheets" / "questions.xlsx", splits)
    assert read(tmp_path / "files") == read(tmp_path / "sheets") == ROWS
    save(tmp_path / "files" / "hard.csv", splits["test"])
    data = load_data(tmp_path / "files")
    assert {split: data.dataset.estimate(split) for split in data.splits} == {
        "hard": 2,
        "test": 2,
        "train": 2,
        "val": 1,
    }


def test_a_split_column_must_agree_with_the_name_of_its_file(tmp_path):
    save(tmp_path / "train.csv")
    with pytest.raises(NmnError, match="row 4: its split is test, in a table that is named for train"):
        read(tmp_path)


@pytest.mark.parametrize(
    "names",
    [("a.csv", "b.csv"), ("questions.csv", "test.csv"), ("val.csv", "dev.csv")],
)
def test_rival_tables_are_refused(tmp_path, names):
    for name in names:
        save(tmp_path / name, numbered(3))
    with pytest.raises(NmnError, match="both hold questions"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["questions.xlsx", "photos.xlsx"])
def test_lock_files_and_tables_of_other_things_are_passed_over(tmp_path, name):
    save(tmp_path / name)
    for litter in (f"~${name}", f"._{name}", f".~lock.{name}#", "broken.xlsx"):
        (tmp_path / litter).write_bytes(b"\x05Kim\x00\xff")
    save(tmp_path / "test-comparison.csv", [["run", "questions", "accuracy"], ["a", 5, 0.5]])
    save(tmp_path / "metadata.csv", [["file_name", "camera"], ["dog.jpg", "phone"]])
    save(tmp_path / "captions.tsv", [["image", "caption"], ["dog", "A dog."]], delimiter="\t")
    assert read(tmp_path) == ROWS


@pytest.mark.parametrize(("mark", "dataset"), [("val_balanced_questions.json", "gqa"), ("a.questions.jsonl", "jsonl")])
def test_another_dataset_keeps_its_folder(tmp_path, mark, dataset):
    (tmp_path / "images").mkdir()
    (tmp_path / mark).write_text("{}")
    (tmp_path / "vg_gqa_obj36.tsv").write_text("1\t480\t640\n")
    save(tmp_path / "questions.csv")
    assert load_data(tmp_path).spec.name == dataset
    assert read(tmp_path, dataset="table") == ROWS


def test_the_test_share_is_cut_by_image_and_follows_from_the_ids(tmp_path):
    save(tmp_path / "questions.csv", numbered(500))
    tested = images_in(tmp_path, "test")
    assert 75 < len(tested) < 125
    assert tested.isdisjoint(images_in(tmp_path, "train"))
    assert load_data(tmp_path).dataset.estimate("test") == 2 * len(tested)
    assert tested < images_in(tmp_path, "test", **{"table.test_share": 0.5})
    header, *rows = numbered(900)
    save(tmp_path / "questions.csv", [header, *reversed(rows)])
    assert {image for image in images_in(tmp_path, "test", seed=3) if int(image[1:]) < 500} == tested


@pytest.mark.parametrize(
    ("images", "share", "splits"),
    [
        (2, 0.01, ["test", "train"]),
        (2, 0.99, ["test", "train"]),
        (1, 0.5, ["train"]),
        (9, 0, ["train"]),
        (9, 1, ["test"]),
    ],
)
def test_a_few_images_fill_both_splits(tmp_path, images, share, splits):
    save(tmp_path / "questions.csv", numbered(images))
    assert load_data(tmp_path, {"table.test_share": share}).splits == splits


def test_questions_without_answers_are_all_for_predicting(tmp_path):
    save(tmp_path / "questions.csv", [row[:2] for row in numbered(20)])
    assert [row[3:] for row in read(tmp_path)] == [[None, "test"]] * 40


def test_pictures_are_found_or_the_near_miss_is_named(tmp_path):
    save(tmp_path / "questions.csv")
    (tmp_path / "images").mkdir()
    (tmp_path / "pets").mkdir()
    for name in ("images/007.png", unicodedata.normalize("NFD", "images/café.Png"), "pets/dog.png"):
        Image.new("RGB", (4, 3)).save(tmp_path / name)
    picture = load_data(tmp_path).dataset.picture
    assert picture("007").size == picture("café").size == (4, 3)
    assert picture("cat") is None
    with pytest.raises(NmnError, match="007.png.*leading zeros"):
        picture("7")
    with pytest.raises(NmnError, match="pets/dog.png.*with their folder"):
        picture("dog")


def test_memory_does_not_grow_with_the_rows(tmp_path):
    long_question = "Is it " + "very " * 40
    rows = ([f"p{row % 50}", f"{long_question}{row}?", "yes"] for row in range(20_000))
    save(path := tmp_path / "questions.csv", [HEADER[1:4], *rows])
    data = load_data(tmp_path)
    data.key(data.splits)
    tracemalloc.start()
    try:
        assert sum(1 for _ in data.examples("train")) > 10_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


def test_data_check_lists_every_bad_row(tmp_path, nmn):
    rows = [["a", "Any cups?", "yes", "Exits(Select[cup])"], ["a", "", "yes"], ["a", "Any dogs?", "no"]]
    save(tmp_path / "train.csv", [["image", "question", "answer", "program"], *rows])
    outcome = nmn("data", "check", tmp_path)
    assert outcome.code != 0
    assert "train.csv, row 2" in outcome.out + outcome.err
    assert "train.csv, row 3" in outcome.out + outcome.err


def test_a_table_with_programs_and_regions_trains_predicts_and_scores(tmp_path, nmn):
    program = "QueryName(Select[pet])"
    pets = {f"p{number}": number % 2 for number in range(40)}
    rows = [[f"{image}.jpg", "Which pet is it?", ("cat", "dog")[kind], program] for image, kind in pets.items()]
    save(tmp_path / "pets.csv", [["image", "question", "answer", "program"], *rows], delimiter=";")
    boxes = np.array([[0, 0, 8, 8]], np.float32)
    regions = ((image, Regions(8, 8, boxes, np.eye(4, dtype=np.float32)[[kind]])) for image, kind in pets.items())
    write_regions(tmp_path / "regions.h5", "one-hot", regions)
    assert format_program(next(load_data(tmp_path).examples("test")).program) == program
    run = tmp_path / "run"
    trained = nmn(
        "train", "--data", tmp_path, "--features", "fasttext", "--encoder", "local", "--epochs", 1, "--out", run
    )
    assert trained.code == 0, trained.err
    assert nmn("predict", run, "--out", tmp_path / "predictions.json").code == 0
    scores = nmn("score", tmp_path / "predictions.json", "--data", tmp_path, "--split", "test", "--json").json
    assert scores["questions"] == len(images_in(tmp_path, "test"))
    assert scores["accuracy"] == nmn("eval", run, "--json").json["accuracy"]
    assert nmn("plugins", "check", "table", "--data", tmp_path).code == 0


def test_splits_under_another_heading_count_and_a_mangled_fraction_is_refused(tmp_path):
    (tmp_path / "images").mkdir()
    table = "image,question,answer,Train/Test\na,How full?,{},Test\nb,How full?,no,Test\nc,How full?,no,Train\n"
    (tmp_path / "questions.csv").write_text(table.format("1/2"))
    assert [each.image for each in load_data(tmp_path).examples("test")] == ["a", "b"]
    (tmp_path / "questions.csv").write_text(table.format("02-Jan"))
    with pytest.raises(NmnError, match="into the date"):
        list(load_data(tmp_path).examples("test"))


def edit_workbook(path, change):
    workbook = load_workbook(path)
    change(workbook.active)
    workbook.save(path)


def edit_sheet_xml(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet], changes = re.subn(old, new, parts[sheet])
    assert changes
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    rows = [["Kitchen"], HEADER[1:], ["a", "Any cups?", "yes", "test"], ["", "Any dogs?"], ["b", "Any cats?"]]
    save(path := tmp_path / "questions.xlsx", rows)
    edit_workbook(path, lambda sheet: [sheet.merge_cells(cells) for cells in ("A1:D1", "A3:A4", "C3:C5", "D3:D7")])
    assert [(row[0], row[3], row[4]) for row in read(tmp_path)] == [
        (each, "yes", "test") for each in ("a-1", "a-2", "b-1")
    ]


def test_a_question_merged_over_its_answer_is_refused(tmp_path):
    save(path := tmp_path / "questions.xlsx")
    edit_workbook(path, lambda sheet: sheet.merge_cells("C3:D3"))
    with pytest.raises(NmnError, match="row 3: the cells C3:D3 are merged across columns"):
        read(tmp_path)


@pytest.mark.parametrize(("stored", "answer"), [(b"", None), (b"0", None), (b"2", "2")])
def test_a_formula_is_read_by_its_stored_result(tmp_path, stored, answer):
    save(path := tmp_path / "test.xlsx", [[*HEADER[1:4], "notes"], ["a", "How many?", "=1+1", "=NOW()"]])
    edit_sheet_xml(path, rb"<f>1\+1</f><v ?(/>|></v>)", b"<f>1+1</f><v>%b</v>" % stored)
    if answer:
        assert read(tmp_path)[0][3] == answer
    else:
        with pytest.raises(NmnError, match="row 2: the formula in C2 has no stored result"):
            read(tmp_path)


def with_column(folder, heading, values):
    rows = [[f"p{number}", "Any cups?", "yes", value] for number, value in enumerate(values)]
    save(folder / "questions.csv", [[*HEADER[1:4], heading], *rows])
    return [row[4] for row in sorted(read(folder), key=lambda row: int(row[1][1:]))]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("notes", ["test", *[""] * 59]),
        ("notes", ["test", "", "train", *[""] * 57]),
        ("notes", [*["test"] * 55, *["blurred"] * 5]),
        ("vehicle", ["train"] * 60),
        ("set", ["test", *["kitchen"] * 59]),
    ],
)
def test_a_few_cells_do_not_make_a_column_of_splits(tmp_path, heading, values):
    assert with_column(tmp_path, heading, values) == with_column(tmp_path, heading, [""] * 60)


@pytest.mark.parametrize(
    ("heading", "values"),
    [("Gruppe", [*["train"] * 59, "test"]), ("subset", ["test"] * 3), ("data split", ["val", "test-hard"])],
)
def test_a_column_of_splits_is_known_by_its_heading_or_by_all_its_values(tmp_path, heading, values):
    assert with_column(tmp_path, heading, values) == values


@pytest.mark.parametrize(("stray", "message"), [("", "it has no split in the column 'Gruppe'"), ("tset", "its split")])
def test_a_slip_in_a_column_of_splits_is_refused(tmp_path, stray, message):
    with pytest.raises(NmnError, match=f"row 5: {message}"):
        with_column(tmp_path, "Gruppe", ["train", "train", "test", stray])


@pytest.mark.parametrize(
    "line",
    [
        "a,Is it red, or blue?",
        "a,Is it red, or blue?,red",
        "a,Is it red,or blue?,red,",
        "a,Is it red, green, or blue?,red",
        "a, Is it red, green, or blue?, red",
        "a,is it red, or blue,red",
        "a,What is there?,cup, spoon",
    ],
)
def test_an_unquoted_comma_is_refused_where_spare_columns_hide_it(tmp_path, line):
    (tmp_path / "test.csv").write_text(f"image,question,answer,notes,by\n{line}\n")
    with pytest.raises(NmnError, match="row 2: its .* seems to go on in the next cell.*quotes"):
        read(tmp_path)


@pytest.mark.parametrize(
    "line", ["a,what is it,cup,sure?", "a, what is it, cup, seen twice", "a,what is it, cup", 'a,"what is it", cup,Kim']
)
def test_cells_that_merely_look_cut_are_read(tmp_path, line):
    (tmp_path / "test.csv").write_text(f"image,question,answer,notes\n{line}\n")
    assert read(tmp_path) == [["a-1", "a", "what is it", "cup", "test"]]


@pytest.mark.parametrize("name", ["questions", "test"])
def test_a_csv_is_read_in_place_of_the_workbook_of_its_name(tmp_path, capsys, name):
    save(tmp_path / f"{name}.csv", numbered(1))
    save(tmp_path / f"{name}.xlsx", numbered(5))
    assert len(read(tmp_path)) == 2
    assert f"and not {name}.xlsx" in capsys.readouterr().err


def test_a_run_that_trained_on_none_of_a_table_tests_on_all_of_it(tmp_path):
    save(tmp_path / "questions.csv", numbered(20))
    cut = load_data(tmp_path).dataset
    whole = type(cut)(dataclasses.replace(cut.options, all_for_testing=True))
    assert (cut.splits(), whole.splits()) == (["test", "train"], ["test"])
    assert len(list(whole.examples("test"))) == 40


@pytest.mark.parametrize(
    ("name", "rows", "unused"),
    [("questions.csv", numbered(3), False), ("questions.csv", [HEADER, *ROWS], True), ("train.csv", numbered(3), True)],
)
def test_the_test_share_is_unused_where_the_data_names_its_splits(tmp_path, name, rows, unused):
    save(tmp_path / name, rows)
    assert ("test_share" in load_data(tmp_path).dataset.unused_settings()) == unused


@pytest.mark.parametrize("folder", ["{}", "images/{}"])
def test_each_split_may_keep_its_pictures_in_a_folder_of_its_name(tmp_path, folder):
    for width, split in enumerate(("train", "test"), 1):
        save(tmp_path / f"{split}.csv", [HEADER[1:4], ["1.png", "Any cups?", "no"]])
        (tmp_path / folder.format(split)).mkdir(parents=True)
        Image.new("RGB", (width, 1)).save(tmp_path / folder.format(split) / "1.png")
    data = load_data(tmp_path)
    assert [data.dataset.picture(next(data.examples(split)).image).width for split in ("train", "test")] == [1, 2]


def test_a_share_that_is_given_holds_also_for_a_run_that_trained_on_none_of_the_table(tmp_path):
    save(tmp_path / "questions.csv", numbered(20))
    half = {"table.test_share": 0.5}
    whole, cut = (load_run("zero-shot", settings=each).data(tmp_path).questions("test") for each in ({}, half))
    assert cut.images == load_data(tmp_path, half).questions("test").images
    assert len(cut) < len(whole)
