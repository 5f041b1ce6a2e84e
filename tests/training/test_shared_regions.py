import numpy as np
import pytest
import torch

from conftest import ON_FOLDER, TINY_DEMO
from nmn_core import RegionFiles, Regions, start_run, train, write_regions
from nmn_core.training.device_features import DeviceFeatures
from nmn_core.training.sampler import Sampler
from nmn_schemas import RunConfig


def test_questions_are_drawn_by_image_and_each_once():
    images = np.random.default_rng(0).integers(0, 300, 3600)
    sampler = Sampler(np.arange(3600), RunConfig(batch_size=120, questions_per_image=6), None, images)
    first, second = sampler.batches(0), sampler.batches(1)
    assert sorted(np.concatenate(first)) == list(range(3600)) and set(first[0]) != set(second[0])
    assert 18 <= np.mean([len(set(images[rows])) for rows in first]) <= 27


@pytest.mark.parametrize("model", ["nmn", "nscl", "no-program"])
def test_sharing_an_image_changes_no_gradient(monkeypatch, model):
    def gradient():
        extra = {"nscl.dropout": 0, "synthesize": 0} if model == "nscl" else {"features": "fasttext"}
        run = start_run(TINY_DEMO | extra, model=model, questions_per_image=5, precision="float32")
        batch = next(run.batches())
        torch.manual_seed(0)
        run.loss(batch).backward()
        return batch, torch.cat([each.grad.flatten() for each in run.model.parameters() if each.grad is not None])

    batch, shared = gradient()
    monkeypatch.setattr("nmn_core.network.inputs.MOSTLY_DISTINCT", 0)
    assert len(batch.regions.stored) < len(batch.rows) / 3
    torch.testing.assert_close(shared, gradient()[1], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("model", ["nmn", "nscl"])
def test_an_image_of_many_regions_pads_no_other(demo_copy, monkeypatch, model):
    source = RegionFiles([demo_copy / "regions.h5"])
    images = dict(zip(source.counts, source.read(list(source.counts)), strict=True))
    for name in ("train-0", "train-1", "test-1"):
        many = np.resize(np.arange(len(images[name].boxes)), 130)
        images[name] = Regions(
            images[name].width, images[name].height, images[name].boxes[many], images[name].features[many]
        )
    for each in images.values():
        each.labels = None
    write_regions(demo_copy / "regions.h5", source.extractor, images.items())

    monkeypatch.setattr("nmn_plugins.models.nscl.perception.MOST_PAIRS_KEPT", 100_000)
    settings = ON_FOLDER if model == "nmn" else {"nscl.dropout": 0, "synthesize": 0, "curriculum": False}

    def outcome():
        run = start_run(settings, model=model, data=demo_copy, batch_size=1000, precision="float32")
        logits = {}
        for batch in (batches := list(run.batches())):
            logits.update(zip(batch.rows.tolist(), run.model(batch).logits.detach(), strict=True))
        return [batch.regions.mask.shape[1] for batch in batches], logits

    (usual, large), logits = outcome()
    assert usual < 30 and large == 130
    monkeypatch.setattr("nmn_core.network.inputs.USUAL_REGIONS", 1000)
    monkeypatch.setattr("nmn_plugins.models.nscl.perception.MOST_PAIRS_KEPT", 1e12)
    torch.testing.assert_close(logits, outcome()[1], atol=1e-3, rtol=1e-3)


def test_an_update_is_the_same_however_its_images_are_batched(monkeypatch, tmp_path):
    def weights(name):
        settings = TINY_DEMO | {"features": "fasttext", "optimizer": "sgd", "batch_size": 1000, "epochs": 1}
        return train(tmp_path / name, settings=settings, precision="float32").model.state_dict()

    together = weights("together")
    monkeypatch.setattr("nmn_core.network.inputs.USUAL_REGIONS", 8)
    torch.testing.assert_close(weights("apart"), together, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("per_image", [1, 5])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_features_kept_on_the_device_give_the_same_batches(monkeypatch, device, per_image):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    filled, fill = [], DeviceFeatures.fill
    monkeypatch.setattr(DeviceFeatures, "fill", lambda self, batch: filled.append(batch) or fill(self, batch))
    monkeypatch.setattr("nmn_core.training.device_features.ROWS_AT_ONCE", 50)
    monkeypatch.setattr("nmn_core.network.inputs.USUAL_REGIONS", 8)

    def features(room):
        monkeypatch.setattr("nmn_core.training.guided_batches.room_for_features", lambda _: room)
        run = start_run(TINY_DEMO, features="fasttext", questions_per_image=per_image, device=device)
        return [batch.regions.features for batch in run.batches()]

    sent = features(room=100)
    assert not filled
    torch.testing.assert_close(features(room=1e9), sent, atol=0, rtol=0)
    assert len(filled) == len(sent) and any(batch.larger for batch in filled)
