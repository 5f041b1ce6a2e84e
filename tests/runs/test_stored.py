"""What an earlier version stored must open, whole, in this one. Never regenerate a fixture; add one per format."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from nmn_core import load_parser, load_run
from nmn_core.kit import Pretrained
from nmn_schemas import format_program

FORMATS = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_run_region_file_and_parser_give_what_they_gave(folder):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    run = load_run(folder / "run", device="cpu", precision="float32")
    data = run.data(folder / "data")
    assert dict(run.predict("test", data)) == expected["answers"]
    examples = list(data.questions("test"))
    confidences = [run.execute(each.program, each.image, each.question, data).confidence for each in examples]
    assert confidences == pytest.approx(expected["confidences"], abs=0.01)
    programs = load_parser(folder / "parser", run.hardware).parse([each.question for each in examples])
    assert list(map(format_program, programs)) == expected["programs"]


def test_the_fingerprints_that_runs_and_region_files_store_stay_the_same():
    assert Pretrained(FORMATS[0] / "run" / "encoder").fingerprint == "723060a9"


def test_the_stores_hold_the_numbers_that_their_revision_stands_for():
    """If this fails, raise REVISION in features.py and feature_store.py, or users' caches would go stale."""
    run = load_run(FORMATS[0] / "run", device="cpu", precision="float32")
    data = run.data(FORMATS[0] / "data")
    batch = run.inputs(data.questions("test"), run.image_source(data, ["test"])).batch(np.arange(20))
    weighed = [
        (each.flatten().float() * torch.arange(each.numel()).cos()).sum().item()
        for each in (batch.regions.features, *batch.text)
    ]
    assert weighed == pytest.approx([-11.42, 1.87, 57.70, 41.96], abs=0.3)
