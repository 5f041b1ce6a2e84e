"""`nmn compare` and sweeps."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from conftest import TINY, TINY_DEMO, sets
from nmn_core import ablate, load_run, train
from nmn_core.scores.significance import paired_differences
from nmn_schemas import NmnError
from pages import shown_ids
from plugin_tools import plugin_text


def simulated(random, runs, images, gain=0.0, seed_spread=0.0):
    """Credits of two sides. Each run has its own luck with each image, so errors cluster by image."""
    image = np.repeat(np.arange(images), random.integers(1, 30, images))
    hardness = random.normal(0, 1, images)

    def side(skill):
        luck = hardness + random.normal(0, 1.2, (runs, images)) + random.normal(skill, seed_spread, (runs, 1))
        return (luck[:, image] + random.normal(0, 1, (runs, len(image))) > 0).astype(float)

    return side(0), side(gain), image, np.ones((1, len(image)), bool)


@pytest.mark.parametrize(("runs", "images"), [(1, 12), (1, 60), (3, 40)])
def test_equal_skill_is_called_significant_about_one_time_in_twenty(runs, images):
    random = np.random.default_rng(0)
    found = [paired_differences(*simulated(random, runs, images))[0] for _ in range(1000)]
    assert 0.02 <= np.mean([each.p_value <= 0.05 for each in found]) <= 0.08
    assert all((each.p_value <= 0.05) == (each.low > 1e-12 or each.high < -1e-12) for each in found)


def test_a_real_gain_is_found_and_lucky_seeds_are_not():
    random = np.random.default_rng(0)
    (gain,) = paired_differences(*simulated(random, 1, 400, gain=0.6))
    assert gain.p_value < 0.01 and 0 < gain.low < gain.difference < gain.high
    lucky = [paired_differences(*simulated(random, 5, 200, seed_spread=0.5))[0].p_value for _ in range(60)]
    assert np.mean(np.array(lucky) <= 0.05) < 0.2


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a_50%") / "=sweep"
    return folder, ablate(folder, 2, settings=TINY, vary={"nmn.width": [16, 32], "matching": ["soft", "hard"]})


def test_a_sweep_trains_the_grid_and_reports_as_compare_does(nmn, sweep):
    folder, summary = sweep
    runs = [run for row in summary["tables"]["Sweep"] for run in row["runs"]]
    compared = nmn("compare", *runs, "--json").json
    assert [(each["settings"], each["seeds"]) for each in compared["groups"]] == [
        ({"matching": matching, "nmn.width": width}, [0, 1]) for width in (16, 32) for matching in ("soft", "hard")
    ]
    means = [row["accuracy"]["mean"] for row in summary["tables"]["Sweep"]]
    assert [each["accuracy"]["mean"] for each in compared["groups"]] == pytest.approx(means)
    first = compared["pairs"][0]
    assert first["difference"] == pytest.approx(means[1] - means[0]) and len(compared["pairs"]) == 6
    assert first["p_value"] == summary["comparison"]["pairs"][0]["p_value"]
    assert sum(each["questions"] for each in first["by_type"].values()) == 80 and "Select" in first["by_module"]
    assert nmn("ablate", "--resume", "--out", folder, "--json").json == summary


def test_it_writes_tables_a_figure_and_a_page(nmn, sweep, browser, tmp_path, monkeypatch):
    folder, summary = sweep
    monkeypatch.chdir(folder.parent)
    first, second = (Path(row["runs"][0]) for row in summary["tables"]["Sweep"][::3])
    outs = [tmp_path / f"out.{suffix}" for suffix in ("tex", "csv", "png", "html")]
    command = ["compare", first, second.relative_to(folder.parent), *(part for out in outs for part in ("--out", out))]
    assert "| Seeds | Accuracy |" in nmn(*command).out and "--overwrite" in nmn(*command).err
    assert r"a\_50\%" in outs[0].read_text() and "a_50%" not in outs[0].read_text()
    assert list(csv.DictReader(outs[1].read_text().splitlines()))[1]["name"].startswith("'=sweep")
    assert Image.open(outs[2]).width > 1000
    answers = [dict(load_run(run).predict()) for run in (first, second)]
    page = browser.new_page()
    page.goto(outs[3].as_uri())
    assert shown_ids(page) == [key for key in answers[0] if answers[0][key] != answers[1][key] for _ in "12"] != []


def test_other_data_may_keep_its_regions_apart(nmn, tiny_run, demo_copy, tmp_path):
    command = ["compare", tiny_run.path, tiny_run.path, "--data", demo_copy, "--json"]
    inside = nmn(*command).json
    apart = (demo_copy / "regions.h5").rename(tmp_path / "apart.h5")
    assert "--regions" in nmn(*command).err
    assert nmn(*command, "--regions", apart).json == inside


def test_a_given_encoder_is_not_shown_with_a_local_ones_settings(nmn, tmp_path):
    settings = TINY_DEMO | {"features": "lxmert", "epochs": 1}
    local = train(tmp_path / "local", settings=settings | {"lxmert.steps": 2, "lxmert.hidden": 32})
    given = train(tmp_path / "given", settings=settings, encoder=str(local.path / "encoder"))
    groups = nmn("compare", local.path, given.path, "--json").json["groups"]
    assert [group["settings"]["lxmert.hidden"] for group in groups] == [32, None]


def test_other_questions_are_refused(nmn, tiny_run, tmp_path):
    fewer = train(tmp_path / "fewer", settings=TINY | {"demo.test_images": 5})
    refused = nmn("compare", tiny_run.path, fewer.path)
    assert refused.code == 1 and "questions differ" in refused.err
    shared = nmn("compare", tiny_run.path, fewer.path, "--shared", "--json").json
    assert (shared["questions"], shared["pairs"][0]["difference"], shared["pairs"][0]["p_value"]) == (50, 0, 1)


@pytest.mark.parametrize(
    ("vary", "said"),
    [
        ("bert.hidden=32,64", "no effect"),
        ("epochs=1,2", "both set and varied"),
        ("clip=1,1.0", "each once"),
        ("clp=1,2", "'clip'"),
    ],
)
def test_a_bad_sweep_trains_nothing(nmn, tmp_path, vary, said):
    refused = nmn("ablate", *sets(TINY), "--vary", vary, "--out", tmp_path / "sweep")
    assert refused.code == 1 and said in refused.err and not (tmp_path / "sweep").exists()


def test_rows_with_like_values_have_runs_of_their_own(site, tmp_path):
    rows = {"lr": {"learning_rate": 0.1}, "wd": {"weight_decay": 0.1}}
    site.load_text("rows", plugin_text(f'AblationSpec(name="no-program", tables={{"T": {rows}}})'))
    summary = ablate(tmp_path / "out", 1, settings=TINY_DEMO | {"model": "no-program", "features": "fasttext"})
    configs = [load_run(row["runs"][0]).config for row in summary["tables"]["T"]]
    assert [(each.learning_rate == 0.1, each.weight_decay == 0.1) for each in configs] == [(True, False), (False, True)]


def test_details_of_predictions(nmn, tiny_run, tmp_path):
    assert nmn("predict", tiny_run.path, "--details", "--out", tmp_path / "out.json").code == 0
    for record, trace in zip(json.loads((tmp_path / "out.json").read_text()), tiny_run.explain(), strict=True):
        assert (record["question"], record["program"], record["true_answer"]) == (
            trace.example.question,
            trace.program,
            trace.example.answer,
        )
        assert (record["prediction"], record["confidence"]) == (trace.answer, pytest.approx(trace.confidence, abs=0.02))


def test_resuming_cannot_drop_a_sweeps_rows(sweep):
    for vary in ({"nmn.width": [16, 64]}, {"clip": [1, 2]}):
        with pytest.raises(NmnError, match="can only add"):
            ablate(sweep[0], resume=True, vary=vary)
