"""`nmn explain`: what it chooses, what it says of each step, and the page in a browser."""

import io
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from conftest import TINY_DEMO
from nmn_core import train
from nmn_core.data.regions import overlaps
from nmn_core.explaining.trace_layout import COLORS, FADING, lay_out
from nmn_core.kit import JsonlLayout
from nmn_schemas import Example, parse_program
from pages import BLUE, CUP, GREEN, ODD, bounds, ids, shown_ids


@pytest.fixture(scope="module")
def explanation(tiny_run):
    return tiny_run.explain()


def test_answers_and_blame_are_the_evaluators(tiny_run, explanation):
    assert {each.example.id: each.answer for each in explanation} == dict(tiny_run.predict())
    blamed = Counter(each.culprit for each in explanation if each.culprit)
    assert blamed == tiny_run.evaluate()["blame"]
    assert all(each.blamed is None for each in explanation if each.right)


def test_the_teachers_regions_are_the_true_objects(tiny_run, explanation):
    scenes, checked = tiny_run.data().scenes("test"), 0
    for each in explanation:
        first, graph = each.steps[0], scenes[each.example.image]
        true = [one.box for one in graph.objects if first.step.arguments == (one.name,)]
        if true and first.teacher:
            taught = each.boxes[np.array(first.teacher.regions) > 0.5] * graph.width
            assert len(taught) and (overlaps(taught, np.array(true)).max(axis=1) > 0.3).all()
            lands = first.teacher.regions[int(first.value.argmax())] == 1
            assert first.agrees == (None if lands and first.value.max() <= 0.5 else lands)
            checked += 1
        assert each.steps[-1].teacher.text == each.example.answer
    assert checked > 10


def test_filters_choose_the_first_questions_that_fit(tiny_run, explanation):
    fitting = [each for each in explanation if not each.right and "FilterAttr" in each.program]
    assert len(fitting) > 3
    assert ids(tiny_run.explain(wrong=True, modules=["filterattr"], limit=3)) == ids(fitting[:3])


def test_ids_are_found_among_training_questions_too_and_labelled(tiny_run, explanation):
    trained = next(each for each in tiny_run.data().examples("train") if each.image in tiny_run.images.trained)
    wanted = [trained.id, explanation[4].example.id]
    found = tiny_run.explain(questions=[*wanted, f" {trained.id}"])
    assert ids(found) == wanted
    assert "trained on 1 of these 2" in found.selection and "trained" not in explanation.selection


def test_the_page_filters_by_verdict_module_blame_and_words(explanation, show):
    page, wrong = show(explanation), [each for each in explanation if not each.right]
    assert shown_ids(page) == ids(explanation) and 0 < len(wrong) < len(explanation)
    assert max(Counter(page.locator("[id]").evaluate_all("all => all.map(each => each.id)")).values()) == 1
    page.get_by_text(f"Right {len(explanation) - len(wrong)}", exact=True).click()
    assert shown_ids(page) == ids(each for each in explanation if each.right)
    page.get_by_text(f"Wrong {len(wrong)}", exact=True).click()
    assert shown_ids(page) == ids(wrong)

    page.select_option("[name=module]", "Same")  # SameAll must not pass for it.
    assert shown_ids(page) == ids(each for each in wrong if "Same[" in each.program)
    page.select_option("[name=module]", "FilterAttr")
    using = [each for each in wrong if "FilterAttr[" in each.program]
    assert shown_ids(page) == ids(using)
    assert page.inner_text("output") == f"{len(using)} of {len(explanation)} shown"

    page.select_option("[name=module]", "")
    wrong = [each for each in wrong if each.culprit and not each.undetected]
    culprit = wrong[0].culprit
    page.select_option("[name=blame]", culprit)
    assert shown_ids(page) == ids(each for each in wrong if each.culprit == culprit)
    assert page.locator(".trace:visible .blamed .number").first.inner_text() == str(wrong[0].blamed + 1)

    page.fill("[name=search]", f" {wrong[0].example.question.upper()} ")
    assert shown_ids(page)[0] == wrong[0].example.id
    page.uncheck("[name=steps]")
    assert not page.locator(".trace[open]").count()
    page.fill("[name=search]", "zebra")
    assert shown_ids(page) == [] and page.is_visible("#nothing")


def test_awkward_text_stays_text(tiny_run, table, show):
    traces = tiny_run.explain(data=table, questions=[ODD])
    traces[0].steps[0].display.regions = [1, 1]  # So that the boxes' labels are drawn.
    page = show(traces)
    assert shown_ids(page) == [ODD] and page.text_content(".question") == ODD
    assert page.text_content(".arguments") == page.text_content(".expected") == ODD.lower()
    assert ODD in page.text_content(".spot title")
    assert not page.locator("img").count() and page.locator("script").count() == 1


def plate_trace(tiny_run, table):
    trace = tiny_run.explain(data=table, questions=["plain"])[0]
    trace.steps[0].display = replace(trace.steps[0].display, regions=[1.0, 0.0])  # The model looks at the cup.
    return trace


def test_boxes_sit_on_their_objects_in_the_page(tiny_run, table, show):
    page = show(plate_trace(tiny_run, table))
    screen = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    for kind, color in {"box": BLUE, "truth": np.add(GREEN, np.subtract(255, GREEN) * FADING)}.items():
        inside = np.asarray(screen.crop(tuple(bounds(page.locator(f".picture .{kind}")) + (3, 3, -3, -3))), int)
        assert (np.abs(inside - color).max(axis=2) < 25).mean() > 0.9  # JPEG and the box's number are the rest.
    page.click(".picture")
    assert page.is_visible("#zoom .picture")


def test_without_pictures_the_boxes_are_drawn_alone(tiny_run, table, show):
    shutil.rmtree(table / "images")
    page = show(plate_trace(tiny_run, table))
    assert not page.locator("image").count() and page.locator("symbol g rect").count() == 2
    frame, box = bounds(page.locator(".frame")), bounds(page.locator(".box"))
    np.testing.assert_allclose((box - np.tile(frame[:2], 2)) * 300 / (frame[2] - frame[0]), CUP, atol=3)


def test_boxes_sit_on_their_objects_in_the_figure(tiny_run, table, tmp_path):
    plate_trace(tiny_run, table).save(tmp_path / "figure.png")
    pixels = np.asarray(Image.open(tmp_path / "figure.png").convert("RGB"))

    def extent(color):
        rows, columns = np.nonzero((pixels == color).all(axis=2))
        return np.array([[columns.min(), rows.min(), columns.max(), rows.max()]])

    outline = extent(ImageColor.getrgb(COLORS["model"]))
    np.testing.assert_allclose(extent(BLUE), outline, atol=7)  # The line's own width.
    assert not (pixels == GREEN).all(axis=2).any()  # It is faded.


@pytest.mark.parametrize("suffix, start", [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")])
def test_figures_take_any_text_and_replace_only_their_own(nmn, tiny_run, table, tmp_path, suffix, start):
    out = tmp_path / f"figure.{suffix}"
    command = ("explain", tiny_run.path, "--data", table, "--question", ODD, "--out", out)
    out.write_text("my notes")
    refused = nmn(*command)
    assert refused.code == 1 and "--overwrite" in refused.err and out.read_text() == "my notes"
    assert nmn(*command, "--overwrite").code == 0
    again = nmn(*command)
    assert again.code == 0 and "font.family" in again.err and out.read_bytes().startswith(start)


@pytest.mark.parametrize(
    "arguments, remedy",
    [
        (["--out", "page.txt"], ".html"),
        (["--out", "page.html", "--question", "nobody"], "--split"),
        (["--out", "page.html", "--module", "Selekt"], "Did you mean 'Select'"),
        (["--out", "figure.png", "--limit", "2"], "--question"),
    ],
)
def test_a_refusal_names_the_remedy_and_writes_nothing(nmn, tiny_run, tmp_path, monkeypatch, arguments, remedy):
    monkeypatch.chdir(tmp_path)
    outcome = nmn("explain", tiny_run.path, *arguments)
    assert outcome.code == 1 and remedy in outcome.err and not list(tmp_path.iterdir())


def test_questions_without_answers_are_neither_right_nor_wrong(nmn, tiny_run, table, show):
    JsonlLayout(table).write("test", [Example("1", "table", "", parse_program("Count(Select[cup])"))], [])
    page = show(tiny_run.explain(data=table))
    assert page.locator(".step").count() == 2 and not page.locator(".verdict, .teacher").count()
    assert "no answers" in nmn("explain", tiny_run.path, "--data", table, "--wrong", "--out", table / "x.html").err


def test_no_edge_passes_behind_a_step(tiny_run, explanation):
    shared = "a = Select[star]; b = FilterAttr[red](a); Count(Union(Union(FilterNot[blue](b), a), Fusion(a, b)))"
    for each in [*explanation, tiny_run.execute(shared, "test-0")]:
        layout = lay_out(each)
        cells = {(panel.column, panel.row) for panel in layout.panels}
        assert len(cells) == len(each.steps)
        assert [(edge.source.number - 1, edge.target.number - 1) for edge in layout.edges] == [
            (source, index) for index, step in enumerate(each.example.program) for source in step.inputs
        ]
        for source, lane, target in layout.edges:
            assert source.column < target.column
            assert not cells & {(column, lane) for column in range(source.column + 1, target.column)}


def test_a_notebook_shows_a_trace_and_keeps_its_own_styles(tiny_run, browser):
    trace, page = tiny_run.execute("Count(Select[star])", "test-0"), browser.new_page()
    page.set_content(f'<p class="step bar">notes</p>{trace._repr_html_()}{tiny_run.explain(limit=2)._repr_html_()}')
    assert page.locator(".trace").count() == 3 and page.locator(".picture").first.is_visible()
    assert page.inner_text(".answer") == trace.answer
    assert page.locator("p.bar").evaluate("each => getComputedStyle(each).display") == "block"


def test_models_with_heat_maps_or_no_modules(tmp_path, show):
    settings = TINY_DEMO | {"epochs": 1, "synthesize": 0, "precision": "float32"}
    classic = train(tmp_path / "classic", settings=settings | {"model": "classic-nmn"}).explain(limit=1)
    step = classic[0].steps[0]
    step.display.grid = [[0, 0, 0, 0], [0, 0, 0, 1]]
    assert [shade.box for shade in lay_out(classic[0]).panels[0].cells] == [(0.75, 0.5, 1, 1)]
    assert show(classic).locator(".step").first.locator(".cell").count() == 1

    plain = train(tmp_path / "plain", settings=settings | {"model": "no-program", "features": "fasttext"}).explain(
        limit=1
    )
    page = show(plain)
    assert page.locator(".name b").all_inner_texts() == ["Image", "Answer"]
    assert page.locator(".bar bdi").first.inner_text() == plain[0].answer
    for traces in (classic, plain):
        traces.save(tmp_path / "figure.png")
        assert Image.open(tmp_path / "figure.png").width > 800
