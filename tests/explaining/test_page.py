"""The page, opened as a file: by pointer, keyboard and touch, on a phone and on paper."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from nmn_core import Display
from pages import bounds, shown_ids

LONG = (
    "a = FilterPos[left](FilterAttr[red](FilterAttr[small](Select[star]))); "
    "AnswerLogic(Exist(RelateSub[above](FilterNot[blue](a))))"
)


@pytest.fixture(scope="module")
def many(tiny_run):
    return tiny_run.explain()


@pytest.fixture
def crowded(tiny_run):
    """Region 20 lies inside the stronger 22, and 21 and the teacher's 23 start where those do."""
    trace = tiny_run.execute("QueryName(Select[star])", "test-0")
    trace.boxes = np.array(
        [[0.9, 0.9, 1, 1]] * 20
        + [[0.3, 0.3, 0.5, 0.5], [0.2, 0.2, 0.3, 0.9], [0.2, 0.2, 0.8, 0.8], [0.21, 0.2, 0.9, 0.3]]
    )
    trace.labels = [""] * 20 + ["cup", "", "table", ""]
    step = trace.steps[0]
    step.display, step.teacher = Display("", [0] * 20 + [0.7, 0.7, 0.9, 0]), Display("region 23", [0] * 23 + [1])
    step.display.text = step.display.region_text()
    return trace


def centre(locator):
    return bounds(locator).reshape(2, 2).mean(axis=0).tolist()


def test_a_box_inside_a_stronger_one_can_be_pointed_at(crowded, show):
    page = show(crowded)
    inner = centre(page.locator(".spot", has_text="region 20"))
    assert (
        page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", inner)
        == "region 20: 0.70, “cup” to the detector"
    )


def test_the_keyboard_enlarges_reads_and_closes(crowded, show):
    page = show(crowded)
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert "Select star" in page.inner_text("#caption") and "22 (0.90)" in page.inner_text("#caption")
    read = []
    for _ in range(4):
        page.keyboard.press("Tab")
        read.append(page.inner_text("#reading").partition(":")[0])
    assert sorted(read) == [f"region {number}" for number in range(20, 24)]
    page.hover("#zoom .picture")
    page.wait_for_timeout(300)
    assert float(page.locator("#zoom .fading").evaluate("each => getComputedStyle(each).opacity")) > 0.5
    page.get_by_role("button", name="Close").click()
    assert not page.is_visible("#zoom")


def test_on_a_phone_a_tap_reads_a_box_and_numbers_are_legible(crowded, browser, tmp_path):
    crowded.save(tmp_path / "page.html")
    page = browser.new_page(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    page.goto((tmp_path / "page.html").as_uri())
    sizes = page.locator("main text").evaluate_all(
        "all => all.map(each => parseFloat(getComputedStyle(each).fontSize) * each.getScreenCTM().a)"
    )
    assert len(sizes) == 4 and min(sizes) >= 11
    page.tap("main .picture")
    page.touchscreen.tap(*centre(page.locator("#zoom .spot", has_text="region 20")))
    assert page.inner_text("#reading").startswith("region 20: 0.70")


def test_numbers_are_those_of_the_captions_and_stand_apart(crowded, show):
    page = show(crowded)
    assert page.inner_text(".value") == "regions 22 (0.90), 20 (0.70), 21 (0.70)" and "; 22 is at" in str(crowded)
    assert page.locator("main text").all_text_contents() == ["22", "20", "21", "23"]
    assert page.locator("text.taught").all_text_contents() == ["23"]
    for one, other in combinations(map(bounds, page.locator("main text").all()), 2):
        gaps = np.maximum(one[:2], other[:2]) - np.minimum(one[2:], other[2:])
        assert gaps[0] > 3 or gaps[1] > -2


def test_no_label_breaks_inside_a_word(many, show):
    page = show(many)
    page.set_viewport_size({"width": 360, "height": 700})
    broken = page.evaluate("""() => [...document.querySelectorAll(".bar bdi, .name b, .name bdi")].flatMap((label) =>
        [...label.textContent.matchAll(/\\w+/g)].filter((word) => {
            const range = new Range();
            range.setStart(label.firstChild, word.index);
            range.setEnd(label.firstChild, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }).map(String))""")
    assert broken == []


def test_a_link_leads_to_its_question_and_a_reload_keeps_the_filters(many, show):
    page, wanted = show(many), many[50].example.id
    page.goto(page.url.partition("#")[0] + page.locator(f'[data-id="{wanted}"] a').get_attribute("href"))
    page.reload()
    page.wait_for_timeout(300)
    assert 0 <= bounds(page.locator(f'[data-id="{wanted}"]'))[1] < 150
    page.select_option("[name=module]", "Exist")
    page.fill("[name=search]", "there")
    page.uncheck("[name=steps]")
    before = shown_ids(page)
    page.reload()
    assert shown_ids(page) == before and 0 < len(before) < len(many) and not page.locator(".trace[open]").count()


def test_counts_follow_the_other_filters(many, show):
    page, using = show(many), [each for each in many if "FilterAttr[" in each.program]
    page.select_option("[name=module]", "FilterAttr")
    wrong = sum(not each.right for each in using)
    page.get_by_text(f"Wrong {wrong}", exact=True).click()
    assert page.text_content("[name=module] [value=FilterAttr]") == f"FilterAttr ({wrong})" and 0 < wrong < len(using)


def test_search_takes_whole_words_and_ids(many, show):
    texts = {"test-1": "Is the man there?", "test-10": "Is the woman there?", "other": "How many?"}
    traces = [replace(many[0], example=replace(many[0].example, id=key, question=text)) for key, text in texts.items()]
    page = show(replace(many, inspections=traces))
    for search in ("man", "test-1", "the MAN"):
        page.fill("[name=search]", search)
        assert shown_ids(page) == ["test-1"]


def test_hiding_and_showing_steps_keeps_the_place(many, show):
    page = show(many)
    middle = page.locator(f'[data-id="{many[30].example.id}"]')
    page.goto(page.url.partition("#")[0] + middle.locator("a").get_attribute("href"))
    for _ in range(2):
        page.wait_for_timeout(300)
        page.click("[name=steps]")
        page.wait_for_timeout(300)
        assert 0 <= bounds(middle)[1] < 150


@pytest.mark.parametrize("width", [390, 700, 1280])
def test_no_step_is_clipped(tiny_run, show, width):
    page = show(tiny_run.execute(LONG, "test-0"))
    page.set_viewport_size({"width": width, "height": 1000})
    steps = list(map(bounds, page.locator(".step").all()))
    assert all(step[0] >= 0 and step[2] <= width and step[2] - step[0] > 150 for step in steps)
    assert "← 7" in page.locator(".step").last.inner_text() and not page.is_visible(".edges")


def test_a_strong_box_is_read_through_faint_and_doubled_ones(crowded, show):
    crowded.boxes[:3] = [[0.1, 0.1, 0.9, 0.9], [0.12, 0.12, 0.88, 0.88], [0.4, 0.4, 0.6, 0.6]]
    crowded.steps[0].display, crowded.steps[0].teacher = Display("", [0.96, 0.6, 0.31] + [0] * 21), None
    page = show(crowded)
    middle = centre(page.locator(".spot", has_text="region 2:"))
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", middle) == "region 0: 0.96"


def test_the_legend_lists_what_the_page_has(many, tiny_run, show):
    taught = show(many).inner_text(".legend")
    assert all(part in taught for part in ("teacher's regions", "agrees", "differs")) and "heat" not in taught
    plain = show(tiny_run.execute(LONG, "test-0")).inner_text(".legend")
    assert "where a step attends" in plain and "teacher" not in plain.lower()


def test_a_declined_trace_ends_in_no_bar(crowded, show):
    crowded.decline("no star could be found")
    last = show(crowded).locator(".step").last
    assert "No answer" in last.inner_text() and not last.locator(".bar").count()


def test_a_heat_map_has_a_scale_and_cells_that_can_be_read(crowded, show):
    crowded.steps[0].display, crowded.steps[0].teacher = Display("", grid=[[0.25, 0.0], [0.5, 1.0]]), None
    page = show(crowded)
    assert page.inner_text(".scale").split() == ["0", "1"] and "heat map" in page.inner_text(".legend")
    page.click("main .picture")
    page.mouse.click(*centre(page.locator("#zoom .cell").first))
    assert page.inner_text("#reading") == "cell: 0.25"


def test_the_usual_page_has_mistakes_also_where_the_first_questions_have_none(tiny_run, monkeypatch):
    monkeypatch.setattr("nmn_core.explaining.explanation.DEFAULT_LIMIT", 2)
    found = tiny_run.explain()
    assert sum(not each.right for each in found) == 10 and "answered wrongly" in found.selection
