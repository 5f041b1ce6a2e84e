import json
import runpy

import pytest

from conftest import TINY, sets
from nmn_core import load_run

TRAINING = {
    "modules": [*sets(TINY), "--modules", "my-Idea_2"],
    "features": [*sets(TINY), "--features", "my-Idea_2", "--set", "my-idea_2.size=24"],
    "training": [*sets(TINY), "--forcing", "my-Idea_2", "--loss", "my-idea_2-loss", "--callback", "my-Idea_2-log"],
    "extractor": [*sets(TINY), "--extractor", "my-Idea_2", "--set", "my-Idea_2.cells=3"],
    "model": [*sets(TINY), "--model", "my-Idea_2", "--set", "my-Idea_2.width=24", "--set", "my-Idea_2.sharpness=3"],
    "dataset": ["--data", "my-Idea_2", "--features", "fasttext", "--epochs", 8, "--set", "batch_size=32"],
}


@pytest.mark.parametrize("kind", TRAINING)
def test_what_it_writes_installs_passes_its_own_test_and_trains(site, nmn, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    assert nmn("plugins", "new", "my-Idea_2", "--kind", kind).code == 0
    project = tmp_path / "my-Idea_2"
    assert "nmn plugins check my-Idea_2" in (project / "README.md").read_text()
    site.install(project)
    runpy.run_path(str(project / "tests" / "test_nmn_my_idea_2.py"))["test_it_keeps_the_contract"]()

    trained = nmn("train", *TRAINING[kind], "--out", "run")
    assert trained.code == 0, trained.err
    record, report = json.loads((tmp_path / "run/run.json").read_text()), nmn("eval", "run", "--json").json
    if kind == "modules":
        assert report["modules"]["MyIdea2"]["calls"] > 0
    elif kind == "training":
        first, second = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
        assert 1 > first["forcing"] > second["forcing"] > 0 and first["losses"]["my-Idea_2-loss"] > 0
        assert 0 < float((tmp_path / "run/lowest-loss.txt").read_text()) < first["loss"]
    elif kind == "extractor":
        picture = load_run("run").data().dataset.root / "images" / "test-0.png"
        asked = (
            nmn("ask", "run", image, "--program", "Count(Select[star])", "--json").json for image in ("test-0", picture)
        )
        assert next(asked) == next(asked) and record["feature_size"] == 108
    elif kind == "model":
        model = load_run("run").model
        assert (model.bodies.Exist.sharpness, model.parts.width) == (3, 24)
    elif kind == "features":
        assert record["text_size"] == 24
    else:
        assert report["accuracy"] > 0.9 > 0.6 > report["blind_accuracy"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("2fast", "cannot name a plugin"),
        ("my plugin", "cannot name a plugin"),
        ('a"b', "cannot name a plugin"),
        ("..", "cannot name a plugin"),
        ("gqa", "uses the name"),
        ("query-name", "The plugin 'answer'"),
        ("core", "installed already"),
        ("toolkit", "installed already"),
        ("work", "exists already"),
    ],
)
def test_a_bad_name_writes_nothing(nmn, tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "notes.txt").write_text("mine")
    outcome = nmn("plugins", "new", name)
    assert outcome.code == 1 and message in outcome.err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["notes.txt", "work"]
