"""Any setting either changes the result, or is refused."""

import random
from functools import cache

import pytest
import torch

from conftest import ON_FOLDER, sets
from nmn_core import load_run, train, train_parser
from nmn_core.base.lineage import model_spec
from nmn_core.base.settings import flatten
from nmn_core.base.weights import read_tensors
from nmn_schemas import NmnError, RunConfig
from plugin_tools import plugin_text

SMALL = {"demo.images": 12, "demo.test_images": 3, "epochs": 2, "device": "cpu", "batch_size": 32}
MODELS = {
    "nmn": {"features": "fasttext", "nmn.width": 16},
    "no-program": {"features": "fasttext"},
    "nscl": {"synthesize": 2},
    "classic-nmn": {},
    "film": {"synthesize": 2},
}
# They say where and how it is computed or what is read, which other tests hold.
OTHERS = {
    "data",
    "dataset",
    "regions",
    "model",
    "init",
    "modules",
    "extractor",
    "parser",
    "replace",
    "settings",
    "encoder",
}
OTHERS |= {
    "device",
    "precision",
    "workers",
    "cache_features",
    "checkpoint_seconds",
    "tensorboard",
    "callbacks",
    "losses",
    "forcing",
}
CHOICES = {
    "train_splits": "test",
    "report_split": "heldout",
    "batch_size": 16,
    "heldout": 0.3,
    "heldout_limit": 1,
    "features": "bert",
    "preset": "paper",
    "matching": "hard",
    "optimizer": "sgd",
    "schedule": "constant",
    "clip": 0.01,
    "loss_weights.boolean": 3,
    "loss_weights.labels": 3,
    "replace.Select": "Attend",
    "bert.hidden": 64,
    "fasttext.size": 8,
    "film.side": 32,
    "nscl.attributes": 2,
    "demo.module_questions": 1,
}


def changes(model):
    own = model_spec(model).settings.model_fields
    keys = [*RunConfig.model_fields.keys() - OTHERS - {"loss_weights"}, *(f"{model}.{name}" for name in own), *CHOICES]
    keys = sorted(set(keys) - {"features", "film.backbone", "classic-nmn.layout", "nmn.context"})
    return [(model, key) for key in (keys if model == "nmn" else random.Random(model).sample(keys, 10))]


def outcome(path, settings):
    run = train(path, settings=settings)
    return run, (
        read_tensors(run.folder.weights)[0],
        [each["loss"] for each in run.folder.read_metrics()],
        run.folder.read_report(),
    )


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return cache(lambda model: outcome(tmp_path_factory.mktemp("usual") / "run", base_of(model)))


def other_than(value):
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int) else (value or 0.6) / 2


def base_of(model):
    return SMALL | MODELS[model] | {"model": model, "heldout": 0.2}


@pytest.mark.parametrize(("model", "key"), [each for model in MODELS for each in changes(model)])
def test_a_setting_changes_the_result_or_is_refused(usual, tmp_path, model, key):
    run, (weights, *figures) = usual(model)
    now = flatten(run.config.model_dump()).get(key)
    value = CHOICES[key] if key in CHOICES else other_than(now)
    try:
        _, (other_weights, *other_figures) = outcome(tmp_path / "run", base_of(model) | {key: value})
    except NmnError as error:
        assert key.rpartition(".")[2].lower() in str(error).lower()
        return
    same_weights = weights.keys() == other_weights.keys() and all(
        map(torch.equal, weights.values(), other_weights.values())
    )
    # To switch off what this model or data never had says just what happens.
    assert not (same_weights and figures == other_figures) or value is False


def test_the_context_matters_where_words_have_one(tmp_path):
    settings = base_of("nmn") | {"features": "bert", "encoder": "local", "bert.steps": 5}
    losses = [outcome(tmp_path / str(share), settings | {"nmn.context": share})[1][1] for share in (0.2, 0.8)]
    assert losses[0] != losses[1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"bert.hidden": 64}, "bert is not part of this training"),
        ({"features": "bert", "encoder": "some/hub-model", "bert.hidden": 64}, "only a new --encoder local"),
        ({"teacher_forcing": False, "forcing_start": 0.5}, "teacher forcing is off"),
        ({"synthesize": 5}, "no scene graphs"),
        ({"model": "film"}, "reads no text"),
    ],
)
def test_the_refusal_gives_the_reason(demo_copy, tmp_path, settings, said):
    (demo_copy / "train.scenes.jsonl").unlink()
    with pytest.raises(NmnError, match=said):
        train(tmp_path / "run", data=demo_copy, settings=ON_FOLDER | settings)


def test_a_parser_refuses_the_models_settings(tmp_path):
    with pytest.raises(NmnError, match="matching would have no effect"):
        train_parser(tmp_path / "parser", settings=SMALL, matching="hard")


@pytest.mark.parametrize(
    "change", ["loss_weights.boolean=3", "replace.Same=Different", "bert.hidden=64", "callbacks=tensorboard"]
)
def test_resuming_refuses_a_new_key(nmn, tiny_run, change):
    refused = nmn("train", "--resume", "--out", tiny_run.path, "--set", change)
    assert refused.code == 1 and "--resume cannot change" in refused.err


def test_resuming_nothing_says_what_starts(nmn, tmp_path):
    said = nmn("train", "--resume", "--out", tmp_path / "typo", *sets(SMALL | MODELS["nmn"])).err
    assert "holds no run to go on with, so a new one starts" in said and "built-in demo" in said


def test_a_table_among_a_plugins_settings(site, nmn, tmp_path):
    code = """
        from nmn_core import Exact, FixedBody
        class Own(Settings):
            table: dict[str, float] = {"a": 1.0, "B.c": 2.0}
        class Absent(FixedBody):
            def forward(self, call, attention):
                return Exact(1 - attention.amax(dim=1))
        """
    site.load_text(
        "idea",
        plugin_text(
            'ModuleSpec(name="Absent", inputs=["attention"], output="boolean", neural=Absent, settings=Own)', code=code
        ),
    )
    first = train(tmp_path / "first", settings=SMALL | MODELS["nmn"] | {"absent.table.a": 5}, modules=["Absent"])
    assert first.config.settings["Absent"] == {"table": {"a": 5, "B.c": 2}}
    assert nmn("train", "--resume", "--out", first.path, "--set", "Absent.table.a=5").code == 0
    assert "cannot change" in nmn("train", "--resume", "--out", first.path, "--set", "Absent.table.z=5").err
    assert (
        nmn(
            "train", "--init", first.path, "--epochs", 1, "--set", 'Absent.table={"z": 3}', "--out", tmp_path / "second"
        ).code
        == 0
    )
    assert load_run(tmp_path / "second").config.settings["Absent"] == {"table": {"z": 3}}
