from functools import partial

import pytest

from conftest import TINY_DEMO
from nmn_core import load_data, train
from nmn_core.kit import JsonlLayout

MODELS = {"nmn": {"features": "fasttext", "encoder": "local"}, "nscl": {"synthesize": 0}}


@pytest.mark.parametrize("model", MODELS)
def test_a_count_beyond_the_runs_answers_is_declined(model, tmp_path):
    demo = load_data(settings=TINY_DEMO)
    examples = [each for each in demo.examples("train") if not each.answer.isdecimal() or int(each.answer) <= 1]
    JsonlLayout(tmp_path).write("train", examples, demo.dataset.scenes("train"))
    options = {"data": tmp_path, "regions": demo.dataset.root / "regions.h5", "epochs": 1, "device": "cpu"}
    run = train(tmp_path / "run", settings=MODELS[model], model=model, **options)
    count = partial(run.ask, "train-0", program="Count(Select[circle])")
    every_region = ",".join(map(str, range(len(count().boxes))))

    assert count(force={1: "0"}).answer == "1"
    crowd = count(force={1: every_region})
    assert crowd.answer is None and "not among this run's answers" in crowd.reason
