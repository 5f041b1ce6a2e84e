"""`data check` and `train` stop at the same findings, and nothing that was asked for is silently left undone."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torchgen
from torch.utils._python_dispatch import TorchDispatchMode

from conftest import ON_FOLDER, TINY, sets
from nmn_core import load_run, score, train
from nmn_core.network.answers import answers_for
from nmn_core.runs.parser import Parser
from nmn_schemas import Example, Vocabulary, parse_program
from plugin_tools import plugin_text
from programs import rewrite_lines


def change(folder, split, identifier, **fields):
    """Returns the question's place."""
    path = folder / f"{split}.questions.jsonl"
    rewrite_lines(path, lambda record: record | fields if record["id"] == identifier else record)
    return f"{path}, line {[json.loads(line)['id'] for line in path.read_text().splitlines()].index(identifier) + 1}"


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    "fields",
    [{"answer": ""}, {"question": "???", "program": None, "objects": {}}, {"image": "lost"}],
    ids=["answer", "words", "image"],
)
def test_a_finding_names_its_row_and_stops_training_before_any_long_step(nmn, demo_copy, tmp_path, split, fields):
    place = change(demo_copy, split, f"{split}-2-3", **fields)
    checked = nmn("data", "check", demo_copy)
    (finding,) = [line for line in checked.out.splitlines() if line.startswith(f"{place}:")]
    refused = nmn("train", "--data", demo_copy, "--model", "film", "--out", tmp_path / "run")
    assert checked.code == refused.code == 1 and finding in refused.err and not (tmp_path / "run").exists()


def test_questions_that_are_only_to_be_predicted_are_no_problem(nmn, demo_copy):
    for path in demo_copy.glob("*.questions.jsonl"):
        rewrite_lines(path, lambda record: record | {"answer": None})
    assert "No problems." in nmn("data", "check", demo_copy).out


def unrelated(graph):
    return graph | {"objects": [each | {"relations": {}} for each in graph["objects"]]}


def test_bad_graphs_stop_only_a_run_that_learns_from_them(nmn, demo_copy, tmp_path):
    rewrite_lines(demo_copy / "train.scenes.jsonl", unrelated)
    command = ["train", "--data", demo_copy, *sets(ON_FOLDER), "--out", tmp_path / "run"]
    assert nmn(*command).code == 1
    untaught = nmn(*command, "--no-teacher-forcing", "--no-multi-task")
    assert untaught.code == 0 and "no scene graph has any" in untaught.err


def test_graphs_are_checked_against_the_programs_that_a_parser_will_write(nmn, demo_copy, tmp_path):
    rewrite_lines(demo_copy / "train.questions.jsonl", lambda record: record | {"program": None, "objects": {}})
    assert "No problems." in nmn("data", "check", demo_copy).out
    rewrite_lines(demo_copy / "train.scenes.jsonl", unrelated)
    assert "no scene graph has any" in nmn("data", "check", demo_copy).out
    refused = nmn("train", "--data", demo_copy, *sets(ON_FOLDER), "--out", tmp_path / "run")
    assert refused.code == 1 and "no scene graph has any" in refused.err


def test_the_weight_of_a_loss_that_has_no_teacher_is_refused(nmn, demo_copy, tmp_path):
    (demo_copy / "train.scenes.jsonl").unlink()
    untaught = sets(ON_FOLDER | {"weak_teacher": False})
    refused = nmn("train", "--data", demo_copy, *untaught, "--set", "loss_weights.attention=2", "--out", tmp_path / "a")
    assert refused.code == 1 and "the teacher knows no attention step" in refused.err
    swept = nmn(
        "ablate", "--data", demo_copy, *untaught, "--vary", "loss_weights.attention=1,2", "--out", tmp_path / "b"
    )
    assert swept.code == 1 and "no effect" in swept.err


@pytest.mark.parametrize("value", ["values.detach()", "values.round()", "(values > 0.01).float()"])
def test_a_loss_term_without_a_gradient_is_refused(site, nmn, tmp_path, value):
    code = f"""
        from nmn_core import LossTerm
        class Flat(LossTerm):
            def forward(self, trace, targets):
                values = trace.values("attention")
                return 1 + {value}.sum(dim=1)
        """
    site.load_text("idea", plugin_text('LossSpec(name="flat", term=Flat)', code=code))
    command = ["train", *sets(TINY), "--loss", "flat", "--out", tmp_path / "run"]
    assert "'flat' has no gradient" in nmn(*command).err
    assert nmn(*command, "--set", "loss_weights.flat=0").code == 0


def test_keeping_the_first_weights_is_said_everywhere(site, nmn, tiny_run, tmp_path):
    code = """
        from nmn_plugins.models.nmn.network import Network
        class Trained(Network):
            starts_trained = True
            def forward(self, batch):
                if self.training:
                    self.bodies.AnswerLogic.places.fill_(2)  # Training ruins every yes and no.
                return super().forward(batch)
        """
    site.load_text("idea", plugin_text('ModelSpec(name="trained", network=Trained)', code=code))
    briefly = sets({"epochs": 1, "device": "cpu"})
    outcome = nmn("train", "--init", tiny_run.path, "--model", "trained", *briefly, "--out", tmp_path / "run")
    assert "the first weights, so those are kept" in outcome.err and "UNTRAINED" in outcome.out
    assert (
        load_run(tmp_path / "run").folder.read_report()["kept_epoch"] == 0 < tiny_run.folder.read_report()["kept_epoch"]
    )
    assert "UNTRAINED" in nmn("eval", tmp_path / "run").out
    compared = nmn("compare", tiny_run.path, tmp_path / "run").out
    assert "UNTRAINED" in compared and "SAME WEIGHTS" in compared


def test_a_read_only_run_can_be_fine_tuned(tiny_run, tmp_path):
    base = shutil.copytree(tiny_run.path, tmp_path / "base")
    for path in [*base.rglob("*"), base]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    tuned = train(tmp_path / "tuned", init=base, epochs=1)
    # By the modes, since root may write anything.
    assert all(path.stat().st_mode & 0o200 for path in tuned.path.rglob("*")) and tuned.folder.encoder.is_dir()


def test_a_stop_while_parsing_loses_one_block(nmn, demo_copy, tmp_path, monkeypatch):
    rewrite_lines(demo_copy / "train.questions.jsonl", lambda record: record | {"program": None, "objects": {}})
    (demo_copy / "train.scenes.jsonl").unlink()  # Checking those would parse a sample first.
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))  # The shared one may have these questions parsed.
    monkeypatch.setattr("nmn_core.runs.parsed_questions.BLOCK", 100)
    blocks, parse = [], Parser.parse

    def stopped_once(parser, questions):
        blocks.append(questions[0])
        if len(blocks) == 3:
            raise KeyboardInterrupt
        return parse(parser, questions)

    monkeypatch.setattr(Parser, "parse", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run", data=demo_copy, settings=ON_FOLDER)
    resumed = nmn("train", "--resume", "--out", tmp_path / "run")
    assert re.search(r"Parse the questions +to do", resumed.err) and resumed.code == 0
    # Four blocks, one of them twice, and then the held-out questions, whose doubts the calibration needs.
    assert len(blocks) == 6 and blocks[2] == blocks[3]


def test_multiple_choice_chooses_among_the_options(tiny_run, demo_copy):
    def with_options(record):
        wrong = "star" if record["answer"] != "star" else "it is a ring"
        return record | {"options": [record["answer"], wrong]}

    rewrite_lines(demo_copy / "test.questions.jsonl", with_options)
    examples, answers = tiny_run.data(demo_copy).questions("test"), dict(tiny_run.predict("test", demo_copy))
    assert all(answers[each.id] in each.options for each in examples)
    report = tiny_run.evaluate("test", demo_copy)
    assert report["accuracy"] > tiny_run.evaluate("test")["accuracy"] + 0.3
    assert report["lacking_options"] == sum(each.answer not in tiny_run.vocabulary.answers for each in examples)
    assert [each.answer for each in tiny_run.explain("test", demo_copy, limit=80)] == list(answers.values())


def test_every_operator_of_a_training_has_a_kernel_for_apples_gpus(tmp_path, monkeypatch):
    """By torch's own list of kernels. Code that asks whether it is on a CPU is left out."""
    listed = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text()
    entries = [entry for entry in listed.split("\n- func: ") if "dispatch:" in entry]
    has_kernel = re.compile("MPS|Composite|structured_delegate")
    lacking = {entry.partition("(")[0] for entry in entries if not has_kernel.search(entry)}
    used = set()

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            used.add(operator.name().removeprefix("aten::"))
            return operator(*arguments, **(keywords or {}))

    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))
    with Noting():
        train(tmp_path / "run", settings=TINY | {"features": "lxmert", "lxmert.steps": 2, "precision": "float32"})
    assert "segment_reduce" in lacking and "addmm" in used
    assert {name for name in used & lacking if "cpu" not in name and "per_sample_weights" not in name} == set()


@pytest.mark.parametrize(
    ("program", "meant"),
    [
        ("Count(Select[dog])", {"3": "three dogs", "1": "one dog", "0": "no dogs"}),
        ("Count(Select[dog])", {"1": "one", "3": "three", "0": "none"}),
        ("AnswerLogic(Exist(Select[dog]))", {"no": "there isn't a dog", "yes": "there is a dog"}),
    ],
)
def test_an_option_stands_for_an_answer_that_the_program_can_give(program, meant):
    answers = ["no", "yes", "0", "1", "2", "3", "dog", "dogs"]
    example = Example("1", "a", "Which?", parse_program(program), options=tuple(meant.values()))
    assert answers_for(Vocabulary(answers=answers), example) == [meant.get(each, each) for each in answers]


def test_score_tells_options_apart_by_their_order_and_tells_of_other_predictions(tmp_path):
    record = {"id": "1", "image": "a", "question": "Which?", "options": ["red, blue", "blue, red"]}
    (tmp_path / "test.questions.jsonl").write_text(json.dumps(record | {"answer": "blue, red"}))
    predictions = [{"questionId": each, "prediction": "red, blue"} for each in "12"]
    (path := tmp_path / "predicted.json").write_text(json.dumps(predictions))
    scores = score(path, tmp_path, "test")
    assert scores["accuracy"] == 0 and "1 of the 2 predictions are not for the split" in scores["note"]
