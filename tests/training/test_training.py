import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from conftest import ON_FOLDER, TINY, sets
from nmn_core import load_run, train
from nmn_core.training.sampler import Sampler, program_difficulty
from nmn_schemas import NmnError, RunConfig
from programs import copy_of_demo, rewrite_lines


def metrics(run):
    return [json.loads(line) for line in run.folder.metrics.read_text().splitlines()]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    settings = {
        "demo.images": 400,
        "demo.test_images": 60,
        "lxmert.steps": 60,
        "lxmert.hidden": 96,
        "epochs": 8,
        "batch_size": 64,
    }
    return train(tmp_path_factory.mktemp("learned") / "run", features="lxmert", matching="soft", settings=settings)


def test_the_modules_learn_and_look(learned, nmn):
    report = nmn("eval", learned.path, "--json").json
    assert report["accuracy"] > 0.8 and report["attention_accuracy"] > 0.85 and report["blind_accuracy"] < 0.5
    assert report["modules"]["Select"]["accuracy"] > 0.9
    assert sum(report["blame"].values()) == round((1 - report["accuracy"]) * report["questions"])
    assert nmn("eval", learned.path, "--swap-images", "--json").json["accuracy"] < 0.55


def test_blame_finds_a_broken_module(learned):
    run = load_run(learned.path)
    run.model.bodies.FilterPos.place.text.weight.data.neg_()
    run.model.bodies.FilterPos.place.text.bias.data.neg_()
    blamed = run.evaluate()["blame"]
    assert max(blamed, key=blamed.get) == "FilterPos"


def test_train_reports_and_records(nmn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (nmn("train", *sets(TINY), "--tensorboard") for _ in range(2))
    assert "built-in demo" in first.err and "Encoder: fasttext, local" in first.err and "forcing 1.00" in first.err
    assert "blind baseline" in first.out and "nmn-1" in first.out and "nmn-2" in second.out
    run = load_run("runs/nmn-1")
    assert run.record.format == 3 and {"torch", "nmn-toolkit"} <= set(run.record.versions)
    assert set(run.images.heldout).isdisjoint(run.images.trained) and len(run.images.heldout) == 4
    assert run.evaluate("heldout")["accuracy"] == max(each["heldout_accuracy"] for each in metrics(run))
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    scalars = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("forcing")
    assert [each.value for each in scalars] == [1, 0]


def test_each_guidance_can_be_switched_off(tiny_run, tmp_path):
    unforced = train(tmp_path / "a", settings=TINY, teacher_forcing=False)
    single = train(tmp_path / "b", settings=TINY, multi_task=False)
    assert metrics(unforced)[0]["forcing"] == 0 and metrics(unforced)[0]["loss"] != metrics(tiny_run)[0]["loss"]
    assert set(metrics(single)[0]["losses"]) == {"answer"}
    assert set(metrics(tiny_run)[0]["losses"]) == {"attention", "boolean", "answer"}


def test_the_paper_preset_has_no_additions(tmp_path):
    config = train(tmp_path / "run", settings=TINY, preset="paper", epochs=1).config
    assert (config.optimizer, config.learning_rate, config.batch_size, config.forcing_decay) == ("sgd", 0.1, 1024, 0.1)
    assert config.loss_weights == {"attention": 0.7, "boolean": 0.2, "answer": 0.1}
    assert not (config.weak_teacher or config.synthesize or config.settings["nmn"]["tied"])


def test_the_curriculum_starts_easy_and_replays(tiny_run):
    questions = tiny_run.data().questions("train")
    difficulty, rows = program_difficulty(questions), np.arange(len(questions))
    keys = [(sum(not step.inputs for step in each.program), len(each.program)) for each in questions]
    assert [keys[row] for row in np.argsort(difficulty)] == sorted(keys)
    sampler = Sampler(rows, RunConfig(epochs=8, replay=0.25), difficulty, np.arange(len(difficulty)))
    first, second, last = (np.concatenate(sampler.batches(epoch)) for epoch in (0, 1, 4))
    assert np.isin(second, first).mean() == 0.25
    assert difficulty[first].max() < difficulty[np.setdiff1d(rows, first)].min()
    assert sorted(last) == rows.tolist()


def test_synthesized_questions_leave_held_out_images_alone(tmp_path):
    from nmn_core.data.training_set import TrainingSet

    training = TrainingSet(train(tmp_path / "run", settings=TINY, synthesize=3, curriculum=True).data())
    assert len(training.rows) - len(training.given_rows) == 3 * 36
    assert len(training.heldout) == 40 and training.heldout.max() < len(training.given)


def test_a_run_is_never_overwritten(tiny_run, nmn, tmp_path):
    run = shutil.copytree(tiny_run.path, tmp_path / "run")
    before = {path: path.stat().st_mtime_ns for path in run.glob("[!.]*")}
    assert "Add --resume" in nmn("train", *sets(TINY), "--out", run).err
    assert "finished already" in nmn("train", "--resume", "--out", run).err
    assert "cannot change that" in nmn("train", "--resume", "--out", run, "--seed", 5).err
    assert {path: path.stat().st_mtime_ns for path in run.glob("[!.]*")} == before
    assert "is not empty" in nmn("train", "--resume", "--out", tmp_path).err


def test_a_loss_that_is_not_finite_names_the_module_and_keeps_the_checkpoint(tiny_run, tmp_path):
    data = copy_of_demo(tiny_run, tmp_path / "data")
    settings = ON_FOLDER | {
        "data": data,
        "epochs": 2,
        "optimizer": "sgd",
        "learning_rate": 1e30,
        "checkpoint_seconds": 0,
    }
    with pytest.raises(NmnError, match=r"not finite at step 2, in the module \w+"):
        train(tmp_path / "run", settings=settings)
    from nmn_core.base.weights import read_tensors

    assert all(each.isfinite().all() for each in read_tensors(tmp_path / "run" / "checkpoint.safetensors")[0].values())
    rewrite_lines(data / "train.questions.jsonl", lambda record: record | {"question": "Say: " + record["question"]})
    with pytest.raises(NmnError, match="have changed since"):
        train(tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda content: content.replace(b'"format": 3', b'"format": 4'), "Upgrade nmn"),
        ("run.json", lambda content: content[:-9], "run.json is damaged"),
        ("weights.safetensors", lambda content: content[:-9], "weights.safetensors cannot be read"),
        ("run.json", lambda content: content.replace(b'"model": "nmn"', b'"model": "os:system"'), "There is no model"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(tiny_run, nmn, tmp_path, name, damage, message):
    run = shutil.copytree(tiny_run.path, tmp_path / "run")
    (run / name).write_bytes(damage((run / name).read_bytes()))
    outcome = nmn("eval", run)
    assert outcome.code == 1 and message in outcome.err


def test_ablate(nmn, tmp_path):
    tiny = {
        "demo.images": 8,
        "demo.test_images": 2,
        "lxmert.steps": 2,
        "bert.steps": 2,
        "nmn.width": 16,
        "device": "cpu",
    }
    summary = nmn(
        "ablate", *sets(tiny), "--encoder", "local", "--epochs", 1, "--seeds", 2, "--out", tmp_path, "--json"
    ).json
    guidance, features = summary["tables"].values()
    assert (len(guidance), len(features), len(list(tmp_path.glob("*/seed-*")))) == (8, 6, 24)
    configs = {row["name"]: load_run(row["runs"][1]).config.model_dump() for row in guidance}
    assert {key for key, value in configs["TF, hard"].items() if value != configs["MT, soft"][key]} == {
        "teacher_forcing",
        "multi_task",
        "matching",
    }
    assert configs["no guidance"]["seed"] == 1 and not configs["no guidance"]["settings"]["nmn"]["tied"]
    assert guidance[0]["accuracy"]["mean"] == pytest.approx(np.mean(guidance[0]["accuracy"]["values"]))
    assert (
        "| TF+MT, soft |" in (tmp_path / "results.md").read_text(encoding="utf-8")
        and (tmp_path / "curves.png").stat().st_size
    )
    shutil.rmtree(guidance[0]["runs"][0])
    assert "began with epochs=1" in nmn("ablate", "--resume", "--out", tmp_path, "--epochs", 2).err
    assert "is not empty" in nmn("train", "--resume", "--out", tmp_path).err
    assert nmn("ablate", "--resume", "--out", tmp_path, "--json").json == summary
    record = Path(guidance[1]["runs"][0]) / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"training_questions": "other"}))
    assert "trained on different questions" in nmn("ablate", "--resume", "--out", tmp_path).err
