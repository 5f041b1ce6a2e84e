"""A browser, and a small dataset, for the tests of pages."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from nmn_core import Regions, write_regions
from nmn_core.kit import JsonlLayout
from nmn_schemas import Example, GraphObject, SceneGraph, parse_program

ODD = "</script><img src=x onerror=\"document.title='ran'\"> & {{ 7*7 }} $\\frac{ $ é 猫"
CUP, PLATE = (20, 10, 80, 50), (180, 60, 280, 110)  # in a 300 x 120 picture
BLUE, GREEN = (0, 0, 200), (0, 160, 0)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def show(browser, tmp_path):
    """Opens traces in the browser. A script error, or a request for any other file, fails the test."""
    page, path, faults = browser.new_page(viewport={"width": 1300, "height": 800}), tmp_path / "a pagé.html", []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "info" or faults.append(message))
    page.on("request", lambda sent: sent.url.startswith(("data:", path.as_uri())) or faults.append(sent.url))

    def show(traces):
        traces.save(path)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert not faults


@pytest.fixture
def table(tiny_run, tmp_path):
    """A dataset of one wide picture with two objects, and a question whose every text is awkward."""
    folder = tmp_path / "data"
    (folder / "images").mkdir(parents=True)
    picture = Image.new("RGB", (300, 120), "black")
    picture.paste(BLUE, CUP)
    picture.paste(GREEN, PLATE)
    picture.save(folder / "images" / "table.png")
    objects = [GraphObject(id="1", name="cup", box=CUP), GraphObject(id="2", name="plate", box=PLATE)]
    examples = [
        Example("plain", "table", "Is there a plate?", parse_program("AnswerLogic(Exist(Select[plate]))"), "yes"),
        Example(ODD, "table", ODD, parse_program(f"QueryName(Select[{json.dumps(ODD)}])"), ODD),
    ]
    JsonlLayout(folder).write("test", examples, [SceneGraph(image="table", width=300, height=120, objects=objects)])
    features = tiny_run.data().dataset.regions(["test"]).read(["test-0"])[0].features[:2]
    regions = Regions(300, 120, np.array([CUP, PLATE]), features, [(ODD, ""), (ODD, "")])
    write_regions(folder / "regions.h5", tiny_run.record.extractor, [("table", regions)])
    return folder


def shown_ids(page):
    return page.locator(".trace:visible").evaluate_all("traces => traces.map(each => each.dataset.id)")


def ids(inspections):
    return [each.example.id for each in inspections]


def bounds(locator):
    box = locator.evaluate("each => each.getBoundingClientRect().toJSON()")
    return np.array([box["left"], box["top"], box["right"], box["bottom"]])
