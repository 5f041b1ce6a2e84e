"""The confidence means what it says, and every command judges a question's reading alike."""

import json

import numpy as np
import pytest

from conftest import ON_FOLDER
from nmn_core import Calibration, load_run, registry, train
from nmn_core.scores.presupposition import presupposed
from nmn_schemas import ModuleSpec, parse_program
from plugin_tools import ROOT
from programs import rewrite_lines

UNSAID = "Is the star not red or blue?"


def overconfident(count):
    """Cues of a model that says a logit where a third of it, less one, is true."""
    random = np.random.default_rng(0)
    logits = random.uniform(-4, 5, count)
    truth = 1 / (1 + np.exp(1 - logits / 3))
    return [{"word": 1.0, "word: logit": each} for each in logits], random.random(count) < truth, truth


def test_many_questions_give_the_true_probabilities():
    cues, right, truth = overconfident(3000)
    fitted = Calibration().fitted(cues, right)
    assert np.abs(np.array(list(map(fitted.confidence, cues))) - truth).mean() < 0.02


def test_two_questions_move_it_little():
    fitted = Calibration().fitted([{"word": 1.0, "word: logit": 0.5}] * 2, [False, False])
    assert 0.45 < fitted.confidence({"word": 1.0, "word: logit": 0.5}) < Calibration().confidence({"word: logit": 0.5})


def test_a_run_stores_its_calibration_and_every_command_uses_it(nmn, tiny_run, tmp_path):
    assert json.loads((tiny_run.path / "report.json").read_text())["calibration"]["weights"]
    tiny_run.write_predictions(tmp_path / "answers.json", details=True)
    written = [each["confidence"] for each in json.loads((tmp_path / "answers.json").read_text())]
    traces = tiny_run.explain(limit=len(written))
    assert written == pytest.approx([each.confidence for each in traces], abs=0.02)
    assert written != pytest.approx([each.answers[0][1] for each in traces], abs=0.02)


@pytest.mark.parametrize(
    ("program", "strongest", "steps", "names"),
    [
        ("QueryAttr[color](FilterAttr[large](Select[cup]))", [0.9, 0.8, None], [1], [0]),
        ("QueryName(Union(Select[cup], Select[mug]))", [0.9, 0.0, 0.9, None], [2], []),
        ("AnswerLogic(Exist(RelateSub[wearing](Select[helmet])))", [0.0, 0.1, None, None], [], []),
        ("AnswerLogic(Exist(RelateSub[wearing](Select[helmet])))", [0.0, 0.9, None, None], [0], [0]),
    ],
)
def test_what_a_question_takes_for_granted(program, strongest, steps, names):
    assert presupposed(parse_program(program), registry().all(ModuleSpec), strongest) == (steps, names)


def test_an_absent_thing_is_denied_and_not_described():
    run, photo = load_run("zero-shot"), ROOT / "docs" / "photo.jpg"
    assert run.ask(photo, "What color is the elephant?").reason == "no elephant could be found"
    assert run.ask(photo, "Is anyone wearing a helmet?").answer == "no"
    assert run.ask(photo, program="QueryAttr[brand](Select[cup])").answer is None


def test_a_program_that_leaves_words_out_is_declined_by_every_command(nmn, demo_copy, tmp_path):
    def reworded(record):
        changed = {"question": UNSAID, "program": None, "objects": {}, "answer": "red"}
        return record | changed if record["id"].endswith("-2-3") else record

    for split in ("train", "test"):
        rewrite_lines(demo_copy / f"{split}.questions.jsonl", reworded)
    run = train(tmp_path / "run", data=demo_copy, settings=ON_FOLDER)
    reason = run.asking_parser.objection(UNSAID, run.asking_parser.parse([UNSAID])[0])
    assert reason and run.ask("test-2", UNSAID).reason == reason
    assert run.folder.read_report()["left_out_of_training"] == {"train-2-3": reason}
    assert run.evaluate()["declined"] == {"test-2-3": reason}
    run.write_predictions(tmp_path / "answers.json")
    scored = nmn("score", tmp_path / "answers.json", "--data", demo_copy, "--split", "test")
    assert "1 question(s) were declined" in scored.out


def test_the_confidence_is_halved_where_a_name_is_at_its_bound():
    calibration = Calibration(named_above=0.01)
    sure, faint = (calibration.confidence({"word: logit": 2.0, "faintest name": np.log(each)}) for each in (1, 0.01))
    assert faint == pytest.approx(sure / 2)
