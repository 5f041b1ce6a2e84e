"""`nmn compare` and sweeps."""

import csv
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from conftest import ON_FOLDER, TINY, TINY_DEMO, sets
from nmn_core import ablate, compare, load_run, train
from nmn_core.scores.significance import paired_differences
from nmn_schemas import NmnError
from pages import shown_ids
from plugin_tools import plugin_text
from programs import rewrite_lines


def simulated(random, runs, images, gain=0.0, seed_spread=0.0):
    """Credits of two sides. Each run has its own luck with each image, so errors cluster by image."""
    image = np.repeat(np.arange(images), random.integers(1, 30, images))
    hardness = random.normal(0, 1, images)

    def side(skill):
        luck = hardness + random.normal(0, 1.2, (runs, images)) + random.normal(skill, seed_spread, (runs, 1))
        return (luck[:, image] + random.normal(0, 1, (runs, len(image))) > 0).astype(float)

    return side(0), side(gain), image, np.ones((1, len(image)), bool)


@pytest.mark.parametrize(("runs", "images"), [(1, 12), (1, 60)])
def test_equal_skill_is_called_significant_about_one_time_in_twenty(runs, images):
    random = np.random.default_rng(0)
    found = [paired_differences(*simulated(random, runs, images))[0] for _ in range(1000)]
    assert 0.02 <= np.mean([each.p_value <= 0.05 for each in found]) <= 0.06
    assert all((each.p_value <= 0.05) == (each.low > 1e-12 or each.high < -1e-12) for each in found)


@pytest.mark.parametrize("runs", [1, 3])
def test_a_real_gain_is_found(runs):
    (gain,) = paired_differences(*simulated(np.random.default_rng(0), runs, 400, gain=0.6))
    assert gain.p_value < 0.05 and 0 < gain.low < gain.difference < gain.high


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (5, 5), (2, 5), (1, 3)])
@pytest.mark.parametrize("spreads", [(0.1, 0.1), (1, 1), (1, 0.02)])
def test_lucky_seeds_are_called_significant_at_most_six_times_in_a_hundred(seeds, spreads):
    """Each trial is a subset of the questions, so that one call makes them all."""
    random, trials, questions = np.random.default_rng(0), 600, 30
    spreads = spreads if min(seeds) > 1 else (spreads[0],) * 2  # One run shows no spread of its own.
    first, second = (
        (
            0.5 + random.normal(0, spread / 10, (runs, trials, 1)) + random.normal(0, 0.05, (runs, trials, questions))
        ).reshape(runs, -1)
        for runs, spread in zip(seeds, spreads, strict=True)
    )
    subsets = np.arange(trials * questions) // questions == np.arange(trials)[:, None]
    found = paired_differences(100 * first, 100 * second, np.arange(trials * questions) % questions, subsets)
    assert np.mean([each.p_value <= 0.05 for each in found]) <= 0.06


def test_one_differing_question_gives_an_interval_on_both_sides_of_zero():
    first, second = np.ones((2, 1, 400))
    first[0, 0] = 0
    (found,) = paired_differences(first, second, np.arange(400) // 10, np.ones((1, 400), bool))
    assert found.low < 0 < found.difference < found.high and found.p_value > 0.5


def signed_loss(sign):
    code = f"""
        from nmn_core import LossTerm
        def sign():
            return {sign}
        class Sparse(LossTerm):
            def forward(self, trace, targets):
                return sign() * trace.values("attention").sum(dim=1)
        """
    return plugin_text('LossSpec(name="sparse", term=Sparse)', code=code)


def test_runs_with_other_code_are_not_pooled_as_seeds(site, tmp_path):
    for seed, sign in enumerate(["-1", "1", "1  # Mended."]):
        site.load_text("idea", signed_loss(sign))
        train(tmp_path / str(seed), settings=TINY, losses=["sparse"], seed=seed, epochs=1)
    groups = compare([tmp_path / seed for seed in "012"])["groups"]
    assert [each["seeds"] for each in groups] == [[0], [1, 2]]
    assert list(groups[0]["settings"]) == ["code of the loss term 'sparse'"]


def test_runs_on_other_regions_are_not_pooled_and_moved_data_is(demo_copy, tmp_path):
    moved = shutil.copytree(demo_copy, tmp_path / "moved")
    runs = [
        train(tmp_path / str(seed), data=data, settings=ON_FOLDER, seed=seed)
        for seed, data in enumerate([demo_copy, moved])
    ]
    with h5py.File(demo_copy / "regions.h5", "r+") as file:
        file["features"][3] = file["features"][4]
    runs.append(train(tmp_path / "2", data=demo_copy, settings=ON_FOLDER, seed=2))
    groups = compare(runs)["groups"]
    assert [each["seeds"] for each in groups] == [[0, 1], [2]] and "training regions" in groups[0]["settings"]


def test_a_sweep_does_not_go_on_with_other_code_or_regions(site, demo_copy, tmp_path):
    site.load_text("idea", signed_loss("-1"))
    settings = ON_FOLDER | {"data": demo_copy, "losses": ["sparse"]}
    ablate(tmp_path / "sweep", 1, settings=settings, vary={"nmn.width": [16, 32]})
    site.load_text("idea", signed_loss("1"))
    with pytest.raises(NmnError, match="'sparse' has been edited"):
        ablate(tmp_path / "sweep", 2, resume=True)
    site.load_text("idea", signed_loss("-1"))
    with h5py.File(demo_copy / "regions.h5", "r+") as file:
        file["features"][3] = file["features"][4]
    with pytest.raises(NmnError, match="different regions"):
        ablate(tmp_path / "sweep", 2, resume=True)


def test_declines_are_shown_and_the_blind_baseline_is_one(nmn, demo_copy, tmp_path):
    def unparsed(record):
        return record | {"program": None, "objects": {}} | ({"question": "Why?"} if record["image"] == "test-0" else {})

    for path in demo_copy.glob("*.questions.jsonl"):
        rewrite_lines(path, unparsed)
    runs = [train(tmp_path / model, data=demo_copy, settings=ON_FOLDER, model=model) for model in ("nmn", "no-program")]
    parsing, plain = compare(runs)["groups"]
    reports = [run.evaluate() for run in runs]
    assert (parsing["declined"], plain["declined"]) == (len(reports[0]["declined"]) / 80, 0) != (0, 0)
    assert parsing["blind_accuracy"] == plain["blind_accuracy"] == max(each["blind_accuracy"] for each in reports)
    assert "Declined questions count as wrong" in nmn("compare", *(run.path for run in runs)).out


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
    summary = nmn("compare", first, second, "--json").json
    shown = page.locator("header td").all_text_contents()
    assert f"{100 * summary['groups'][1]['accuracy']['mean']:.1f}" in shown
    assert f"{summary['pairs'][0]['p_value']:.3f}" in shown
    true = {each.id: each.answer for each in load_run(first).data().questions("test")}
    for value, (one, other) in {"first": answers, "second": answers[::-1]}.items():
        page.locator(f"label:has([value={value}])").click()
        assert shown_ids(page)[::2] == [key for key in true if one[key] == true[key] != other[key]]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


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
