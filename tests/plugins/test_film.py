import json

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import ResNetConfig, ResNetModel

from conftest import TINY_DEMO
from nmn_core import load_run, start_run, train
from nmn_core.kit.raw_layers import with_coordinates
from nmn_plugins.models.film.network import Block
from nmn_schemas import NmnError

FILM = TINY_DEMO | {"model": "film", "precision": "float32", "synthesize": 0}
COLOURS = {"crimson": (220, 20, 60), "navy": (0, 0, 128), "lime": (0, 255, 0)}


@pytest.fixture(scope="module")
def run(tmp_path_factory, cache):
    return train(tmp_path_factory.mktemp("film") / "run", settings=FILM)


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """Pictures in two halves. No program, and no answer that the question or the picture gives away alone."""
    folder, random = tmp_path_factory.mktemp("flags"), np.random.default_rng(0)
    (folder / "images").mkdir()
    for split, count in {"train": 60, "test": 20}.items():
        records = []
        for image in (f"{split}{number}" for number in range(count)):
            halves = dict(zip(("port", "starboard"), random.permutation(list(COLOURS)), strict=False))
            pixels = np.array([[COLOURS[name] for name in halves.values()]], np.uint8)
            Image.fromarray(pixels).resize((32, 32), Image.Resampling.NEAREST).save(folder / "images" / f"{image}.png")
            records += [
                {"id": image + side, "image": image, "question": f"What hue is {side}?", "answer": name}
                for side, name in halves.items()
            ]
        (folder / f"{split}.questions.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder


def batch_of(run, rows):
    data = run.data()
    return run.inputs(data.questions("test"), run.image_source(data, ["test"])).batch(np.array(rows))


def test_film_scales_and_shifts_each_normalised_map():
    block, maps = Block(4), torch.randn(8, 4, 3, 3)
    beta = torch.full((8, 4, 1, 1), 100.0)  # It keeps the ReLU open.
    skipped = block(maps, torch.zeros_like(beta), torch.zeros_like(beta))
    gamma = torch.tensor([1.0, 2, 3, 4]).view(1, 4, 1, 1)
    modulated = block(maps, gamma, beta) - skipped
    torch.testing.assert_close(modulated.mean(dim=(0, 2, 3)), torch.full((4,), 100.0))
    torch.testing.assert_close(modulated.std(dim=(0, 2, 3), correction=0), gamma.flatten(), atol=0.01, rtol=0.01)
    assert not list(block.norm.parameters())


def test_coordinates_are_x_then_y():
    _, x, y = with_coordinates(torch.zeros(1, 1, 2, 3))[0]
    assert x.tolist() == [[-1, 0, 1]] * 2 and y.tolist() == [[-1] * 3, [1] * 3]


def test_padding_changes_no_answer(run):
    model, together = run.model.eval(), batch_of(run, range(12))
    assert (together.tokens == 0).any()
    alone = torch.cat([model(batch_of(run, [row])).logits for row in range(12)])
    torch.testing.assert_close(model(together).logits, alone, atol=1e-4, rtol=1e-4)


def test_forward_makes_no_tensor_on_the_default_device(run):
    """On CUDA the default device is the wrong one. Here the meta device stands in for it."""
    batch, model = batch_of(run, range(32)), run.model.eval()
    with torch.device("meta"):
        logits = model(batch).logits
    torch.testing.assert_close(logits, model(batch).logits)


def test_fine_tuning_learns_new_words_and_answers(run, flags, tmp_path):
    tuned = train(tmp_path / "tuned", init=run.path, data=flags, epochs=20, batch_size=32, device="cpu")
    assert tuned.vocabulary.tokens == [*run.vocabulary.tokens, "hue", "port", "starboard"]
    assert tuned.vocabulary.answers == [*run.vocabulary.answers, *sorted(COLOURS)]
    report = tuned.evaluate("test")
    assert report["accuracy"] > 0.9 and report["blind_accuracy"] < 0.6


def test_fine_tuning_starts_from_the_runs_weights(run, flags, tmp_path):
    tuned = train(tmp_path / "tuned", init=run.path, data=flags, epochs=1, learning_rate=1e-9, seed=1, device="cpu")
    for old, new in zip(run.model.parameters(), tuned.model.parameters(), strict=True):
        torch.testing.assert_close(new[: len(old)], old)


def test_resnet_features_stay_frozen_and_another_resnet_is_refused(flags, tmp_path):
    def save_resnet():
        config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4)
        ResNetModel(config).save_pretrained(tmp_path / "resnet")

    save_resnet()
    settings = {"film.backbone": str(tmp_path / "resnet"), "precision": "float32", "epochs": 2}
    run = train(tmp_path / "run", settings=settings, model="film", data=flags, device="cpu")
    assert run.model.stem[0].in_channels == 24 + 2 and not list(run.model.perceive.parameters())
    assert run.evaluate("test")["questions"] == 40
    data, rows = run.data(), np.array([7, 0, 31, 7])
    inputs = run.inputs(data.questions("test"), run.image_source(data, ["test"]))
    cached, live = (make(rows).to(run.hardware).pixels for make in (run.model.collate(inputs), inputs.batch))
    assert cached.shape[1] == 24 and not torch.equal(cached[0], cached[1])
    torch.testing.assert_close(cached.float(), run.model.perceive(live), atol=0.02, rtol=0.02)
    save_resnet()
    with pytest.raises(NmnError, match="other weights than this run was trained with"):
        load_run(run.path).evaluate("test")


def test_the_paper_preset_has_gradients_on_real_clevr_pictures(samples):
    run = start_run(model="film", preset="paper", data=samples / "clevr-sample", batch_size=2, device="cpu")
    model = run.model
    gru = model.question.recurrent
    assert (gru.input_size, gru.hidden_size) == (200, 4096)
    assert [block.convolution.out_channels for block in model.blocks] == [128] * 4

    batch = next(run.batches())
    assert model.perceive(batch.pixels).shape == (2, 128, 14, 14)
    run.loss(batch).backward()
    assert all(each.grad.any() and each.grad.isfinite().all() for each in model.parameters())


def test_it_conforms(nmn):
    assert nmn("plugins", "check", "film").code == 0
