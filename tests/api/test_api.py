"""docs/api.md runs as written, and the API does what the commands do."""

import re
from pathlib import Path

import pytest

from nmn_core import load_data, load_run, train
from nmn_core.checks.data_check import check_data
from nmn_schemas import NmnError

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_runs_as_written_and_agrees_with_the_commands(site, nmn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / "api.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(block, page)

    evaluated = nmn("eval", "runs/small", "--json").json
    assert evaluated.items() >= page["report"].items()
    right = [page["answers"][each.id] == each.answer for each in page["data"].examples("test")]
    assert sum(right) / len(right) == evaluated["accuracy"]
    select, query = page["seen"].steps
    assert (select.type, select.value.shape) == ("attention", (len(page["seen"].boxes),))
    assert page["run"].vocabulary.answers[query.value.argmax()] == page["seen"].answer
    assert page["tuned"].evaluate()["modules"]["Absent"]["calls"] > 0


def test_a_question_gets_the_same_answer_alone_as_in_its_split(tiny_run):
    answers = dict(tiny_run.predict("test"))
    for each in list(tiny_run.data().examples("test"))[:10]:
        assert tiny_run.execute(each.program, each.image, each.question).answer == answers[each.id]


def test_mistakes_raise_the_users_error(tiny_run, tmp_path):
    mistakes = {
        "Did you mean 'epochs'": lambda: train(tmp_path / "run", epoch=1),
        "is not a folder": lambda: load_data(tmp_path / "absent"),
        "is not a run": lambda: load_run(tmp_path),
        "has no split": lambda: tiny_run.evaluate("validation"),
        "needs attention": lambda: tiny_run.execute("Count(Exist(Select[star]))", "test-0"),
        "'nowhere'": lambda: tiny_run.execute("Count(Select[star])", "nowhere"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(NmnError, match=message):
            mistake()


def test_opened_data_brings_its_settings_and_a_run_can_be_the_start(tiny_run, tmp_path):
    data = load_data("demo", {"demo.images": 40, "demo.test_images": 8})
    assert check_data(data)["splits"]["train"]["images"] == 40
    tuned = train(tmp_path / "run", data=data, init=tiny_run, epochs=1)
    assert tuned.images.trained == tiny_run.images.trained
    assert tuned.answer([]) == [] and len(tuned.explain(questions="test-0-1")) == 1
