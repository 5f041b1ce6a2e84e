"""`nmn score`, on the files that other code bases write."""

import json

import pytest

from plugin_tools import plugin_text

ANSWERS = {"1": "red", "2": "yes", "3": "blue"}


def questions(ids):
    return {key: {"imageId": "a", "question": "What?", "answer": ANSWERS[key], "isBalanced": key != "3"} for key in ids}


@pytest.fixture
def score(nmn, tmp_path):
    (tmp_path / "testdev_balanced_questions.json").write_text(json.dumps(questions("12")))
    (tmp_path / "testdev_all_questions.json").write_text(json.dumps(questions("123")))

    def score(content, *options, split="testdev"):
        (tmp_path / "mine").write_bytes(content if isinstance(content, bytes) else content.encode())
        return nmn("score", tmp_path / "mine", "--data", tmp_path, "--split", split, *options)

    return score


def lines(id_key="question_id", answer_key="text", ending="", **more):
    return "".join(
        json.dumps({id_key: int(key), answer_key: ANSWERS[key].title() + ending, **more}) + "\r\n" for key in "12"
    )


@pytest.mark.parametrize("keys", [("question_id", "text"), ("question_id", "answer"), ("questionId", "prediction")])
def test_lines_and_lists_give_the_same_score(score, keys):
    as_lines = score("\ufeff" + lines(*keys, prompt="What?"), "--json").json
    assert (as_lines["accuracy"], as_lines["note"]) == (1, None)
    assert score("[" + ",".join(lines(*keys).splitlines()) + "]", "--json").json == as_lines


def test_the_true_answer_is_never_taken_for_the_prediction(score):
    assert "`answer` and `pred`" in score(lines(answer_key="answer", pred="no")).err
    assert score(lines(answer_key="answer", prediction="no"), "--json").json["accuracy"] == 0


def test_missing_predictions_are_counted_and_their_split_is_named(score):
    refused = score(lines(), split="testdev-all")
    assert refused.code == 1 and "1 of the 3" in refused.err and "It fits --split testdev." in refused.err


def test_punctuation_is_noted_beside_the_official_score(score):
    printed = score(lines(ending=".")).out
    assert "Accuracy: 0.00%" in printed and "2 prediction(s) match only without their punctuation" in printed


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x1f\x8b\x08", "gzipped"),
        (b"\x80\x04K\x01.", "a pickle"),
        (b"PAR1", "a Parquet table"),
        ("[]".encode("utf-16"), "UTF-16"),
    ],
)
def test_another_kind_of_file_is_named_and_not_called_damaged(score, content, kind):
    said = score(content).err
    assert f"seems to be {kind}" in said and "cut short" not in said and len(said.splitlines()) == 1


def test_the_question_file_is_checked_too(score, tmp_path):
    records = [{"id": key, **record} for key, record in questions("12").items()]
    (tmp_path / "testdev_balanced_questions.json").write_text("\n".join(map(json.dumps, records)))
    assert "seems to be JSON Lines, and nmn reads one JSON object, keyed by id" in score(lines()).err
    (tmp_path / "testdev_balanced_questions.json").write_text(json.dumps({"1": {"answer": "red"}}))
    assert "'imageId' is missing" in score(lines()).err


def test_a_plugins_own_scores_are_printed(site, nmn, tiny_run, demo_copy):
    reader = """
        from nmn_plugins.datasets.jsonl.reader import Jsonl
        class Mine(Jsonl):
            def scores(self, split, predictions):
                return {"f1": 0.5}
        """
    site.load_text("own", plugin_text('DatasetSpec(name="mine", reader=Mine, files=("mine.marker",))', code=reader))
    assert "f1: 0.5" in nmn("eval", tiny_run.path, "--data", demo_copy, "--dataset", "mine").out
    assert "Leave out --dataset" in nmn("eval", tiny_run.path, "--dataset", "mine").err


@pytest.mark.parametrize(
    ("text", "said"),
    [("id,answer\n1,yes\n", "plain text or a table"), ('[{"questionId": "1", "p": NaN}]', "holds NaN")],
)
def test_intact_predictions_of_another_kind_are_not_called_damaged(nmn, demo_copy, tmp_path, text, said):
    (tmp_path / "answers.txt").write_text(text)
    assert said in nmn("score", tmp_path / "answers.txt", "--data", demo_copy, "--split", "test").err


@pytest.mark.parametrize(
    ("true", "given", "same"),
    [
        ("coffee_cup", "coffee cup", True),
        ("cup, spoon", "spoon,cup", True),
        ("1,200", "200,1", False),
        ("cup, spoon", "cup", False),
    ],
)
def test_underscores_and_the_order_of_a_list_mean_nothing(nmn, tmp_path, true, given, same):
    (tmp_path / "test.questions.jsonl").write_text(
        json.dumps({"id": 1, "image": "a", "question": "What?", "answer": true})
    )
    (tmp_path / "answers.json").write_text(json.dumps([{"questionId": "1", "prediction": given}]))
    assert (
        nmn("score", tmp_path / "answers.json", "--data", tmp_path, "--split", "test", "--json").json["accuracy"]
        == same
    )
