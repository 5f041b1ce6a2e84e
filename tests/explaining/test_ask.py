"""`nmn ask` on images of the data, and on picture files for models that read pixels."""

import pytest

from conftest import TINY, TINY_DEMO
from nmn_core import train
from nmn_core.api.run import train_parser
from nmn_core.runs.parser_loading import load_parser

COUNT = "Count(Select[star])"


@pytest.fixture(scope="module")
def parser(tmp_path_factory, cache):
    settings = {key: value for key, value in TINY.items() if key != "features"}
    return train_parser(tmp_path_factory.mktemp("parser") / "parser", settings=settings)


@pytest.fixture(scope="module")
def picture(tiny_run):
    return tiny_run.data().dataset.root / "images" / "test-0.png"


def test_it_answers_as_predict_does(tiny_run):
    data, predicted = tiny_run.data(), dict(tiny_run.predict())
    for example in list(data.examples("test"))[::8]:
        asked = tiny_run.execute(example.program, example.image, example.question, data)
        assert asked.answers[0][0] == predicted[example.id]
        assert asked.answer == (None if asked.reason else predicted[example.id])


def test_it_prints_the_program_each_step_and_the_confidence(nmn, tiny_run, tmp_path):
    command = ("ask", tiny_run.path, "test-0", "--program", " count( select[ STAR ] )")
    result, lines = nmn(*command, "--json", "--out", tmp_path / "a.html").json, nmn(*command).out.splitlines()
    assert result["program"] == lines[1] == COUNT and "star" in lines[0]
    assert [step["module"] for step in result["steps"]] == ["Select", "Count"]
    assert all(step["text"] in line for step, line in zip(result["steps"], lines[2:-1], strict=True))
    assert len(result["steps"][0]["regions"]) == len(result["boxes"])
    assert result["steps"][1]["bars"][0] == [
        result["answer"],
        pytest.approx(result["answers"][result["answer"]], abs=1e-3),
    ]
    assert lines[-1] == f"Answer: {result['answer']} ({result['confidence']:.0%})"
    assert COUNT in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_case_spacing_and_the_question_mark_make_no_difference(nmn, tiny_run):
    first, second = (
        nmn("ask", tiny_run.path, "test-0", text, "--json").json
        for text in ("What color is the star?", "  wHAT  color\tis the STAR ")
    )
    assert first == second
    assert first["program"] == "QueryAttr[color](Select[star])"


def test_explain_runs_the_parsers_programs_and_says_where_they_differ(tiny_run, parser):
    gold = list(tiny_run.data().examples("test"))[:10]
    loaded = load_parser(parser)
    loaded.left_out = lambda question, program: []  # So poor a parser leaves words out of every wrong program.
    traces = tiny_run.explain(parser=loaded, limit=10)
    differing = [(each, given) for each, given in zip(traces, gold, strict=True) if each.gold_program]
    assert differing and "The parser differs" in traces._repr_html_()
    for each, given in differing:
        assert each.example.program == loaded.parse([given.question])[0] != given.program == each.gold_program


@pytest.mark.parametrize(
    "arguments, said",
    [
        (["test-0"], "Give a question"),
        (["test-0", " ? ", "--program", COUNT], "no words"),
        (["test-0", "why " * 300, "--program", COUNT], "1,000 characters"),
        (["test-0", "How many?", "--program", COUNT, "--parser", "."], "not both"),
        (["test-0", "How many?", "--parser", "nowhere"], "is not a parser"),
        (["test-0", "--program", "Count(Select[star]"], "expected ')'"),
        (["test-0", "--program", "Quantity(Select[star])"], "must end in answer"),
        (["test-0", "--program", "Cuont(Select[star])"], "Did you mean 'Count'"),
        (["test-999", "--program", COUNT], "ids look like 'train-0'"),
        (["lost/photo.jpg", "--program", COUNT], "neither a picture file nor"),
        (["test-0", "--program", COUNT, "--boxes", "boxes.jsonl"], "goes with a picture file"),
    ],
)
def test_a_refusal_says_what_to_do(nmn, tiny_run, arguments, said):
    outcome = nmn("ask", tiny_run.path, *arguments)
    assert outcome.code == 1 and said in outcome.err and not outcome.out


def test_a_run_on_other_regions_refuses_a_picture_and_says_why(nmn, tiny_run, picture):
    outcome = nmn("ask", tiny_run.path, picture, "--program", COUNT)
    assert outcome.code == 1 and "'demo-pixels'" in outcome.err and "nmn features extract" in outcome.err


def test_a_model_of_pixels_needs_neither_a_program_nor_an_extractor(nmn, picture, tmp_path):
    film = train(tmp_path / "run", settings=TINY_DEMO | {"model": "film", "epochs": 1, "synthesize": 0})
    by_id, by_file = (nmn("ask", film.path, image, "Is there a star?", "--json").json for image in ("test-0", picture))
    assert by_id == by_file and by_id["steps"] == [] and by_id["program"] is None
    assert by_id["answer"] in film.vocabulary.answers
    assert "neither a picture file nor" in nmn("ask", film.path, "lost/photo.jpg", "Is there a star?").err
