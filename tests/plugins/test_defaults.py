"""Each model's defaults train on data of any size and width, and a setting that cannot matter is refused."""

import json

import numpy as np
import pytest

from conftest import TINY_DEMO
from nmn_core import DataSize, Regions, load_data, train, write_regions
from nmn_core.kit import JsonlLayout
from nmn_plugins.models.nmn.defaults import scaled_defaults
from nmn_schemas import NmnError

TEXT = {"features": "fasttext", "encoder": "local"}
# A curriculum moves on to harder questions, which raises the loss by design.
MODELS = {"nmn": TEXT, "no-program": TEXT, "nscl": {"synthesize": 0, "curriculum": False}}


def write_wide_demo(folder, images, width):
    """As in an extractor's regions, the features are correlated, and half of them describe the whole picture."""
    demo = load_data(settings=TINY_DEMO)
    graphs = list(demo.dataset.scenes("train"))[:images]
    names = [graph.image for graph in graphs]
    JsonlLayout(folder).write("train", (each for each in demo.examples("train") if each.image in names), graphs)
    source = demo.dataset.regions(["train"])
    mixture = np.random.default_rng(0).normal(size=(source.feature_size, width // 2))

    def widened(regions):
        own = (regions.features @ mixture).clip(min=0)
        features = np.hstack([own, np.broadcast_to(own.mean(axis=0), own.shape)])
        return Regions(regions.width, regions.height, regions.boxes, features)

    write_regions(folder / "regions.h5", "wide", zip(names, map(widened, source.read(names)), strict=True))
    return folder


@pytest.fixture(scope="module", params=[(12, 64), (12, 768), (12, 2304), (40, 4096)], ids=str)
def wide_demo(request, tmp_path_factory, cache):
    return write_wide_demo(tmp_path_factory.mktemp("wide"), *request.param)


@pytest.mark.parametrize("model", MODELS)
def test_the_loss_falls_at_any_size_and_width(model, wide_demo, tmp_path):
    run = train(tmp_path / "run", settings=MODELS[model], model=model, data=wide_demo, epochs=8, device="cpu")
    first, *later = (json.loads(line)["loss"] for line in run.folder.metrics.read_text().splitlines())
    assert max(later) < 1.5 * first and later[-1] < 0.95 * first


@pytest.mark.parametrize(
    ("size", "rate", "balanced"),
    [
        (DataSize(21_600, 2400, 35, 2400, features=64, cross_modal=True), 3e-3, True),  # the demo
        (DataSize(21_600, 2400, 35, 2400, features=128), 4e-3, True),
        (DataSize(8935, 548, 600, 270, features=2048), 7e-4, False),  # a sample of GQA
        (DataSize(1_075_062, 82_374, 1842, 85_638, features=768), 1e-3, True),
        (DataSize(1_075_062, 82_374, 1842, 85_638, features=2048), 1e-3, True),
    ],
)
def test_the_defaults_behind_the_documented_figures(size, rate, balanced):
    defaults = scaled_defaults(size)
    assert defaults["learning_rate"] == pytest.approx(rate) and defaults["balance_modules"] == balanced


@pytest.mark.parametrize(
    ("model", "others", "key", "value"),
    [
        ("nmn", TEXT | {"weak_teacher": False}, "loss_weights.labels", 2),
        ("nscl", {}, "matching", "hard"),
        ("classic-nmn", {}, "teacher_forcing", True),
        ("classic-nmn", {}, "multi_task", True),
        ("classic-nmn", {}, "balance_modules", True),
        ("classic-nmn", {"classic-nmn.layout": "dependency"}, "parser", "runs/parser"),
        ("film", {"film.backbone": "microsoft/resnet-50"}, "film.overlap", True),
    ],
)
def test_a_setting_without_effect_is_refused(model, others, key, value, tmp_path):
    with pytest.raises(NmnError, match=f"The setting {key} would have no effect"):
        train(tmp_path / "run", settings=TINY_DEMO | others | {key: value}, model=model)


def test_the_matcher_matters_to_a_guided_concept_learner(tmp_path):
    settings = TINY_DEMO | {"model": "nscl", "multi_task": True, "synthesize": 0, "epochs": 1}
    soft, hard = (train(tmp_path / name, settings=settings, matching=name).model for name in ("soft", "hard"))
    assert not soft.perception.operators.weight.equal(hard.perception.operators.weight)
