"""Another detector's features are told by their numbers, and other images of the same detector pass."""

from dataclasses import replace

import numpy as np
import pytest

from conftest import ON_FOLDER, sets
from nmn_core import RegionFiles, load_data, write_regions
from nmn_core.data.feature_statistics import FeatureStatistics

OTHER_DETECTORS = {
    "scaled": lambda features, random: features * 2,
    "other channels": lambda features, random: features[:, random.permutation(features.shape[1])],
    "before the ReLU": lambda features, random: features - features.mean(),
    "other weights": lambda features, random: np.maximum(
        features @ random.normal(0, 0.03, (features.shape[1],) * 2), 0
    ),
}


def changed(source, images, change, path):
    regions = [replace(each, features=change(each.features, np.random.default_rng(0))) for each in source.read(images)]
    write_regions(path, source.extractor, zip(images, regions, strict=True))
    return RegionFiles([path])


@pytest.fixture(scope="module", params=["demo", "gqa-sample"])
def fitted(request):
    if request.param == "demo":
        data, unseen = load_data(settings={"demo.images": 40, "demo.test_images": 8}), ["test"]
    else:
        data, unseen = load_data(request.getfixturevalue("samples") / "gqa-sample"), ["testdev"]
    statistics = FeatureStatistics.fit(data.dataset.regions(["train"]), data.questions("train").images)
    return statistics, data.dataset.regions(unseen), data.questions(*unseen).images


def test_unseen_images_pass_together_and_one_by_one(fitted):
    statistics, source, images = fitted
    assert statistics.difference(source, images) is None
    assert [image for image in images if statistics.difference(source, [image])] == []


@pytest.mark.parametrize("name", OTHER_DETECTORS)
def test_another_detector_is_told(fitted, tmp_path, name):
    statistics, source, images = fitted
    other = changed(source, images[:8], OTHER_DETECTORS[name], tmp_path / "other.h5")
    assert statistics.difference(other, images[:8])


def test_eval_refuses_them_under_the_same_name(nmn, tiny_run, demo_copy, tmp_path):
    source = RegionFiles([demo_copy / "regions.h5"])
    changed(source, list(source.counts), OTHER_DETECTORS["other channels"], tmp_path / "other.h5")
    command = ("eval", tiny_run.path, "--data", demo_copy, "--regions", tmp_path / "other.h5")
    refused = nmn(*command)
    assert refused.code == 1 and "statistics show" in refused.err
    assert nmn(*command, "--any-regions").code == 0


def test_another_detector_among_the_training_splits_is_refused(nmn, demo_copy, tmp_path):
    source = RegionFiles([demo_copy / "regions.h5"])
    images = dict(zip(source.counts, source.read(list(source.counts)), strict=True))
    for image in filter(lambda image: image.startswith("test"), images):
        images[image].features = OTHER_DETECTORS["other channels"](images[image].features, np.random.default_rng(0))
    write_regions(demo_copy / "regions.h5", source.extractor, images.items())
    trained = nmn(
        "train",
        "--data",
        demo_copy,
        "--train-split",
        "train",
        "--train-split",
        "test",
        *sets(ON_FOLDER),
        "--out",
        tmp_path / "run",
    )
    checked = nmn("data", "check", demo_copy, "--json")
    assert trained.code == checked.code == 1 and "features of test are not from" in trained.err
    assert "features of test are not from" in checked.out


def test_word_vectors_of_another_language_are_refused(nmn, demo_copy, tmp_path):
    (tmp_path / "keys.vec").write_text("/c/en/red 1 0\n/c/en/star 0 1\n")
    refused = nmn(
        "train",
        "--data",
        demo_copy,
        "--features",
        "fasttext",
        "--encoder",
        tmp_path / "keys.vec",
        "--out",
        tmp_path / "run",
    )
    assert refused.code == 1 and "knows none of the programs' words" in refused.err
