"""The generator through the commands: what it learns, and how `eval` and `predict` use it."""

import json
import shutil

import pytest

from conftest import TINY
from nmn_core.api.run import train_parser
from nmn_core.data.region_files import write_regions
from nmn_core.kit import JsonlLayout
from nmn_core.runs.parser_loading import load_parser
from nmn_core.scores import prediction, prediction_file
from nmn_schemas import Example, format_program
from nmn_schemas.program import check_program


@pytest.fixture(scope="module")
def parser_path(tmp_path_factory, cache):
    settings = {"demo.images": 120, "demo.test_images": TINY["demo.test_images"], "demo.questions": 20}
    return train_parser(tmp_path_factory.mktemp("parser") / "a parsér", settings=settings, epochs=8, batch_size=32)


@pytest.fixture(scope="module")
def parser(parser_path):
    return load_parser(parser_path)


@pytest.fixture
def bare_data(tiny_run, tmp_path):
    """The tiny demo's test split as GQA's `submission` comes: no programs, no answers, images in any order."""
    data, folder = tiny_run.data(), tmp_path / "data"
    folder.mkdir()
    examples = sorted(data.examples("test"), key=lambda each: each.question)
    JsonlLayout(folder).write("bare", [Example(each.id, each.image, each.question) for each in examples], [])
    source, images = data.dataset.regions(["test"]), sorted({each.image for each in examples})
    write_regions(folder / "regions.h5", source.extractor, zip(images, source.read(images), strict=True))
    return folder


def test_it_learns_the_demo_and_reports_unseen_texts_apart(nmn, parser_path):
    report = nmn("parser", "eval", parser_path, "--json").json
    assert report["exact_match"] > 0.8 and report["unseen_exact_match"] > 0.75 and report["well_typed"] == 1
    assert 0 < report["unseen_questions"] < report["questions"] and report["seen"] is None
    trained = nmn("parser", "eval", parser_path, "--split", "train", "--json").json
    assert "trained on" in trained["seen"] and trained["unseen_questions"] < trained["questions"] / 5


def test_case_spacing_and_the_question_mark_make_no_difference(nmn, parser_path):
    outcome = nmn("parser", "parse", parser_path, "What color is the square?", "  WHAT  color is\tthe Square ")
    assert outcome.out.splitlines() == ["QueryAttr[color](Select[square])"] * 2


def test_unseen_words_are_copied(parser):
    programs = parser.parse(["What color is the zèbre?", "Is the giraffe to the left of or to the right of the star?"])
    assert list(map(format_program, programs)) == [
        "QueryAttr[color](Select[zèbre])",
        "ChooseRel[to the left of, to the right of](Select[giraffe], Select[star])",
    ]


def test_it_doubts_a_program_for_nonsense_more_than_one_for_a_familiar_question(parser):
    questions = ["What color is the square?", "or the of is which than"]
    familiar, nonsense = parser.doubts(questions)
    assert 0 <= familiar < 0.3 < nonsense
    program = parser.parse(questions)[1]
    parser.parse(["Is there a star?"])
    assert parser.doubt(questions[1], program) == pytest.approx(nonsense, abs=0.2)


def test_a_closed_slot_takes_only_its_own_words(parser):
    questions = [f"Is the star on the {word}?" for word in ("banana", "zèbre", "ring", "left")]
    assert all(check_program(program, parser.grammar.modules) for program in parser.parse(questions))


def test_any_text_gives_a_well_typed_program_whatever_its_batch(parser):
    texts = [
        "a",
        '<b>]"[,</b> x',
        "x" * 1000,
        "the red star left of " * 45,
        "这是什么",
        "caf\udce9",
        "Is there a star?",
    ]
    programs = parser.parse(texts)
    assert [check_program(program, parser.grammar.modules) for program in programs] == programs
    assert parser.parse(texts[-1:]) == programs[-1:] and parser.parse([]) == []


@pytest.mark.parametrize(("question", "message"), [(" ? ", "no words"), ("red " * 300, "1,000 characters")])
def test_a_question_that_cannot_be_parsed_is_refused(nmn, parser_path, question, message):
    outcome = nmn("parser", "parse", parser_path, question)
    assert outcome.code == 1 and message in outcome.err


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("parser.json", lambda text: text.replace(b'"format": 2', b'"format": 99'), "Upgrade nmn"),
        ("parser.json", lambda text: text.replace(b"Select[name]", b"Select[kind]"), "installed module is"),
        ("parser.json", lambda text: text.replace(b'"name": "Select"', b'"name": "Gone"'), "needs the module 'Gone'"),
        ("weights.safetensors", lambda content: content[:5000], "cannot be read"),
        ("frozen/lexicon.json", lambda text: text[:50], "damaged"),
    ],
)
def test_a_newer_or_damaged_parser_is_refused(nmn, parser_path, tmp_path, file, change, message):
    path = shutil.copytree(parser_path, tmp_path / "copy") / file
    path.write_bytes(change(path.read_bytes()))
    outcome = nmn("parser", "parse", tmp_path / "copy", "Is there a star?")
    assert outcome.code == 1 and message in outcome.err


def test_eval_and_predict_answer_from_the_question_alone(nmn, tiny_run, parser_path, bare_data, tmp_path, cache):
    report = nmn("eval", tiny_run.path, "--parser", parser_path, "--json").json
    assert report["accuracy"] == pytest.approx(tiny_run.evaluate()["accuracy"], abs=0.1)
    assert report["parser"] == str(parser_path) and report["attention_accuracy"] is not None

    command = ["predict", tiny_run.path, "--data", bare_data, "--split", "bare", "--out", tmp_path / "out.json"]
    assert "Give a --parser" in nmn(*command).err
    assert nmn(*command, "--parser", parser_path).code == 0
    written = json.loads((tmp_path / "out.json").read_text())
    answers = {each.id: each.answer for each in tiny_run.data().examples("test")}
    assert sorted(each["questionId"] for each in written) == sorted(answers)
    right = sum(answers[each["questionId"]] == each["prediction"] for each in written)
    assert right == pytest.approx(report["accuracy"] * len(answers), abs=1)
    assert "no question has both" in nmn("parser", "eval", parser_path, *command[2:6]).err


def test_a_stopped_prediction_goes_on_and_caches_no_features(
    nmn, tiny_run, parser_path, bare_data, tmp_path, monkeypatch
):
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))
    for module in (prediction, prediction_file):
        monkeypatch.setattr(module, "BLOCK", 16)
    command = ["predict", tiny_run.path, "--data", bare_data, "--split", "bare", "--parser", parser_path, "--out"]
    assert nmn(*command, tmp_path / "whole.json").code == 0
    assert not [*tmp_path.glob("cache/encodings*"), *tmp_path.glob("cache/regions*")]

    out, journal, answer, calls = tmp_path / "out.json", tmp_path / "out.json.partial", prediction.predict_rows, []

    def interrupted_once(*arguments, **options):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return answer(*arguments, **options)

    monkeypatch.setattr(prediction, "predict_rows", interrupted_once)
    assert nmn(*command, out).code != 0 and not out.exists()
    journal.write_bytes(journal.read_bytes() + b"\1\0\0\0" * 3 + b"\0" * 99)  # as a power cut leaves it
    assert "another run, parser or data" in nmn("predict", tiny_run.path, "--out", out).err
    assert "Resuming after 32 of 80" in nmn(*command, out, "--resume").err
    assert len(calls) == 2 + 1 + 3
    assert out.read_bytes() == (tmp_path / "whole.json").read_bytes() and not journal.exists()

    assert "finished already" in nmn(*command, out, "--resume").out
    assert "not known to hold" in nmn("predict", tiny_run.path, "--out", out, "--resume").err

    out.write_text("mine")
    assert "--overwrite" in nmn(*command, out).err and "not known to hold" in nmn(*command, out, "--resume").err
    assert out.read_text() == "mine"
    assert nmn(*command, out, "--overwrite").code == 0 and len(json.loads(out.read_text())) == 80


@pytest.mark.parametrize(
    ("change", "message"), [({}, "occurs twice"), ({"id": "odd", "question": " "}, "'odd', have no words")]
)
def test_a_bad_last_question_stops_a_prediction_before_it_starts(
    nmn, tiny_run, parser_path, bare_data, tmp_path, change, message
):
    path = bare_data / "bare.questions.jsonl"
    text = path.read_text()
    path.write_text(text + json.dumps(json.loads(text.splitlines()[0]) | change))
    options = ["--data", bare_data, "--split", "bare", "--parser", parser_path]
    assert message in nmn("predict", tiny_run.path, *options, "--out", tmp_path / "out.json").err
    assert not list(tmp_path.glob("out*"))
