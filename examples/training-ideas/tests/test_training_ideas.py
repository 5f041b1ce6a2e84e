import json

import pytest
import torch

from nmn_core import check_plugin, train

SMALL = {"demo.images": 40, "demo.test_images": 8, "features": "fasttext", "epochs": 4, "device": "cpu"}


def metrics(run):
    return [json.loads(line) for line in (run.path / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", ["inverse-sigmoid", "entropy", "csv-log"])
def test_it_keeps_the_contract(name):
    assert {each.status for each in check_plugin(name)} == {"passed"}


def test_relations_are_forced_for_longer(tmp_path):
    run = train(tmp_path / "run", settings=SMALL, forcing="inverse-sigmoid")
    first, second, _, last = (each["forcing_by_module"] for each in metrics(run))
    assert first["Select"] > 0.8 and last["RelateSub"] < 0.05
    assert second["RelateSub"] > second["Select"] + 0.4


def test_attention_grows_sharper(tmp_path):
    def doubt(run):
        with torch.no_grad():
            shares = run.model(next(run.batches("test"))).trace.values("attention")
        return (shares * (1 - shares)).mean()

    longer = SMALL | {"epochs": 8, "batch_size": 32}
    plain = train(tmp_path / "plain", settings=longer)
    sharp = train(tmp_path / "sharp", settings=longer | {"loss_weights.entropy": 20}, losses=["entropy"])
    assert doubt(sharp) < 0.85 * doubt(plain)  # It falls by about 30%.


def test_training_stops_when_the_score_stalls(tmp_path):
    stalled = {"learning_rate": 1e-9, "epochs": 20, "csv-log.patience": 2}
    run = train(tmp_path / "run", settings=SMALL | stalled, callbacks=["csv-log"])
    assert len(metrics(run)) == 3
    assert [line.split(",")[0] for line in (run.path / "log.csv").read_text().splitlines()] == ["epoch", "1", "2", "3"]
