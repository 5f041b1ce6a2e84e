import json
import signal

import numpy as np
import pytest
import torch

from conftest import TINY, sets
from nmn_core import load_run, train
from nmn_core.base.weights import read_tensors
from nmn_core.runs.frozen_run import rewritten
from nmn_core.scores.prediction import run_batches
from nmn_core.training.optimizer import Optimizer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

ON_CUDA = TINY | {"device": "cuda", "synthesize": 0}
MODELS = {
    "nmn": {"features": "lxmert", "lxmert.steps": 10},
    "no-program": {},
    "classic-nmn": {},
    "nscl": {},
    "film": {},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, cache):
    """Gives a model's run, trained on first use with loader workers and the default precision."""
    folder = tmp_path_factory.mktemp("cuda")

    def run(model):
        return train(folder / model, resume=True, settings=ON_CUDA | MODELS[model] | {"model": model, "workers": 2})

    return run


def answer_probabilities(run):
    data = run.data()
    questions = rewritten(data.questions(data.report_split), run.config)
    inputs = run.inputs(questions, run.image_source(data, [data.report_split]))
    results = run_batches(run, inputs, np.arange(len(questions)))
    return torch.cat([result.logits.softmax(dim=1).cpu() for _, result in results])


@pytest.mark.parametrize("model", MODELS)
def test_every_model_trains_with_loader_workers(trained, model):
    run = trained(model)
    assert all(weights.is_cuda and weights.isfinite().all() for weights in run.model.parameters())
    first, last = (json.loads(line)["loss"] for line in run.folder.metrics.read_text().splitlines())
    assert np.isfinite([first, last]).all() and first != last
    assert run.evaluate()["accuracy"] == json.loads(run.folder.report.read_text())["accuracy"]


@pytest.mark.parametrize("model", MODELS)
def test_cuda_and_the_cpu_agree_in_float32(trained, model, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    path = trained(model).path
    on_cuda, on_cpu = (answer_probabilities(load_run(path, device, "float32")) for device in ("cuda", "cpu"))
    torch.testing.assert_close(on_cuda, on_cpu, atol=2e-3, rtol=0)


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(nmn, tmp_path, monkeypatch):
    settings = ON_CUDA | {"precision": "float32", "epochs": 1, "batch_size": 64}
    unbroken = read_tensors(train(tmp_path / "unbroken", settings=settings).folder.weights)[0]
    update, steps = Optimizer.update, []

    def interrupted(self, batch, step):
        steps.append(step)
        if step == 2:
            signal.raise_signal(signal.SIGINT)
        return update(self, batch, step)

    monkeypatch.setattr(Optimizer, "update", interrupted)
    out = tmp_path / "stopped"
    assert "Stopped and saved" in nmn("train", *sets(settings), "--out", out).err
    resumed = read_tensors(train(out, resume=True, device="cuda").folder.weights)[0]
    assert steps == list(range(len(steps))) and len(steps) > 3
    # CUDA adds gradients in no fixed order, so the weights are close and not equal.
    gaps = torch.cat([(resumed[name].float() - weights.float()).abs().flatten() for name, weights in unbroken.items()])
    assert gaps.mean() < 1e-5


def test_the_forward_pass_never_waits_for_the_device(trained):
    run = trained("nmn")
    batch = next(run.batches())
    model = run.model.train()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with run.hardware.autocast():
            losses = model.loss(batch, model(batch))
        with pytest.raises(RuntimeError, match="synchroniz"):
            losses.sums.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses.sums.sum() > 0
