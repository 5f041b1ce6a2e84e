"""Training on questions that have no programs."""

import json

from conftest import ON_FOLDER
from nmn_core import load_run, train
from programs import rewrite_lines


def test_english_writes_the_programs_and_what_it_declines_is_left_out_and_wrong(nmn, demo_copy, tmp_path):
    def without_program(record):
        kept = {key: record[key] for key in ("id", "image", "question", "answer")}
        return kept | ({"question": "Why is it here?"} if record["id"] in ("train-3-1", "test-1-1") else {})

    for split in ("train", "test"):
        rewrite_lines(demo_copy / f"{split}.questions.jsonl", without_program)
    train(tmp_path / "run", data=demo_copy, settings=ON_FOLDER)
    moved = load_run((tmp_path / "run").rename(tmp_path / "moved"))
    assert moved.config.parser == "english" and "train-3-1" in moved.folder.read_report()["left_out_of_training"]

    report = nmn("eval", moved.path, "--json").json
    assert nmn("predict", moved.path, "--details", "--out", tmp_path / "answers.json").code == 0
    answers = {each["questionId"]: each for each in json.loads((tmp_path / "answers.json").read_text())}
    assert answers["test-1-1"]["prediction"] == "(declined)" and answers["test-1-1"]["reason"]
    right = [each["prediction"] == each["true_answer"] for each in answers.values()]
    assert report["questions"] == len(right) and report["accuracy"] == sum(right) / len(right)
    assert (
        nmn("ask", moved.path, "test-0", "Is there a star?", "--json").json["program"]
        == "AnswerLogic(Exist(Select[star]))"
    )
