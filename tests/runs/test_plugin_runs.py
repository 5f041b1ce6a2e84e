"""Outside plugins in real runs."""

import multiprocessing

import pytest
import torch

from conftest import TINY, TINY_DEMO, sets
from nmn_core import load_parser, load_run, register_plugin, train, train_parser
from nmn_core.api.scaffold import PluginKind, new_plugin
from nmn_core.base.weights import named_weights
from nmn_schemas import NmnError, format_program
from plugin_tools import EXAMPLES, SAMPLES, plugin_text

QUICK = TINY | {"epochs": 1}
MORE_CIRCLES = "AnswerLogic(Exceeds(HowMany(Select[circle]), HowMany(Select[star])))"


def same_weights(first, second):
    one, other = named_weights(first.model), named_weights(second.model)
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def test_a_new_value_type_is_asked_about_forced_supervised_scored_and_shown(site, tmp_path):
    register_plugin(SAMPLES / "amounts.py")

    seen = []

    def note(body, arguments):
        if type(body).__name__ == "More" and body.training:
            seen.append(arguments[1].detach())

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        run = train(tmp_path / "run", settings=QUICK | {"HowMany.start": 0.25}, modules=["amounts"], forcing_decay=0)
    given = torch.cat(seen)
    assert torch.equal(given, given.round()) and given.max() > 1, "Exceeds gets the teacher's whole numbers"
    body = run.model.bodies["HowMany"]
    assert body.start == 0.25 != body.scale.item(), "with its output forced, only its own loss can move HowMany"
    scores = run.evaluate()["modules"]
    assert scores["HowMany"]["family"] == "amount" and scores["HowMany"]["calls"] == 2 * scores["Exceeds"]["calls"]
    assert run.execute(MORE_CIRCLES, "test-0").steps[1].display.text.startswith("about ")


def test_an_installed_module_joins_the_synthesizer_only_when_named(site, nmn, tiny_run, tmp_path):
    site.install(EXAMPLES / "superlative")
    for folder, named in {"with": ["--modules", "Superlative"], "without": []}.items():
        outcome = nmn("data", "synthesize", tiny_run.data().dataset.root, "--out", tmp_path / folder, *named)
        assert outcome.code == 0, outcome.err
        assert ("Superlative[" in (tmp_path / folder / "train.questions.jsonl").read_text()) == bool(named)


def test_a_matcher_and_its_settings_come_from_a_config_file_or_set(site, nmn, tmp_path):
    (tmp_path / "run.toml").write_text('matching = "loose"\n[loose]\nfloor = 0.9\n')
    command = ["--plugin", SAMPLES / "assorted.py", "train", *sets(QUICK), "--config", tmp_path / "run.toml"]
    assert nmn(*command, "--out", tmp_path / "file").code == 0
    assert nmn(*command, "--set", "loose.floor=0.2", "--out", tmp_path / "set").code == 0
    runs = [load_run(tmp_path / name) for name in ("file", "set")]
    assert [run.matcher.settings.floor for run in runs] == [0.9, 0.2] and not same_weights(*runs)
    assert "Bad setting loose.floor" in nmn(*command, "--set", "loose.floor=2").err
    assert "Did you mean 'floor'?" in nmn(*command, "--set", "loose.flor=0.2").err


def test_a_model_and_a_parser(site, tmp_path):
    register_plugin(SAMPLES / "assorted.py")
    run = train(tmp_path / "run", settings=TINY_DEMO, model="bag-of-words")
    assert type(run.model).__name__ == "BagOfWords" and len(dict(run.predict())) == run.evaluate()["questions"] > 0
    parser = load_parser(train_parser(tmp_path / "parser", settings=TINY_DEMO, parser="counting"))
    assert format_program(parser.parse(["Count each star"])[0]) == "Count(Select[star])"


def test_a_module_replaces_a_built_in_where_the_configuration_says_so(site, tiny_run, tmp_path):
    register_plugin(SAMPLES / "assorted.py")
    train(tmp_path / "run", settings=QUICK | {"replace.exist": "existbytotal"})
    replaced = load_run(tmp_path / "run")
    assert type(replaced.model.bodies["Exist"]).__name__ == "Total"
    assert replaced.model.bodies["Exist"].threshold != 0.5 and replaced.evaluate()["modules"]["Exist"]["calls"]
    assert type(load_run(tiny_run.path).model.bodies["Exist"]).__name__ == "StrongestMember"
    with pytest.raises(NmnError, match="cannot replace Count"):
        train(tmp_path / "other", settings=QUICK | {"replace.Count": "ExistByTotal"})


def test_a_trained_run_takes_on_a_new_module_and_keeps_its_other_weights(site, tiny_run, tmp_path):
    site.install(EXAMPLES / "superlative")
    program = "QueryName(Superlative[largest](Select[polygon]))"
    with pytest.raises(NmnError, match="--init RUN --modules Superlative"):
        load_run(tiny_run.path).execute(program, "test-0")
    tuned = train(tmp_path / "run", init=tiny_run.path, modules=["superlative"], epochs=1, learning_rate=1e-7)
    before, after = named_weights(tiny_run.model), named_weights(tuned.model)
    assert {name.split(".")[1] for name in after.keys() - before.keys()} == {"Superlative"}
    for name, weight in before.items():
        torch.testing.assert_close(after[name][tuple(map(slice, weight.shape))], weight, atol=1e-4, rtol=0)
    assert tuned.execute(program, "test-0").steps[1].step.module == "Superlative"


def test_unrelated_plugins_change_no_result(site, tiny_run, tmp_path, monkeypatch):
    expected = tiny_run.evaluate()
    site.install(EXAMPLES / "superlative")
    site.install_text("nmn-broken", "broken", "1 / 0")
    for name in ("amounts", "assorted"):
        register_plugin(SAMPLES / f"{name}.py")
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))  # Everything is derived again.
    assert load_run(tiny_run.path).evaluate() == expected
    assert same_weights(train(tmp_path / "run", settings=TINY), tiny_run)
    for package in ("nmn-superlative", "nmn-broken"):
        site.uninstall(package)
    assert load_run(tmp_path / "run").evaluate() == expected


def test_a_body_installed_later_leaves_a_run_alone(site, tmp_path):
    site.load_text("bare", plugin_text('ModuleSpec(name="Bare", inputs=["attention"], output="boolean")'))
    expected = train(tmp_path / "run", settings=QUICK, modules=["Bare"]).evaluate()
    body = 'BodySpec(model="nmn", module="Bare", neural="nmn_plugins.modules.boolean.neural:Exist")'
    site.load_text("late", plugin_text(body))
    assert load_run(tmp_path / "run").evaluate() == expected


def test_a_run_says_which_package_it_lacks(site, nmn, tmp_path):
    site.install(EXAMPLES / "superlative")
    site.install(new_plugin(tmp_path / "dots", PluginKind.dataset))
    run = train(tmp_path / "run", data="dots", features="fasttext", epochs=1, modules=["superlative"]).path
    commands = [("eval", run), ("train", "--resume", "--out", run), ("train", "--init", run, "--out", tmp_path / "new")]
    for package in ("nmn-dots", "nmn-superlative"):
        site.uninstall(package)
        outcome = nmn(*commands[0])
        assert outcome.code == 1 and f"Install the package {package!r}" in outcome.err
        for command in commands[1:]:
            assert "Install the package 'nmn-" in nmn(*command).err
    site.install_text("nmn-other", "other", plugin_text('ModuleSpec(name="Superlative", output="attention")'))
    assert "Install the package 'nmn-superlative'" in nmn("eval", run).err, "a namesake is no substitute"


def test_a_files_module_reaches_spawned_loader_workers_and_is_asked_for_later(site, nmn, tmp_path):
    register_plugin(SAMPLES / "amounts.py")
    run = train(tmp_path / "run", settings=QUICK, modules=["amounts"])
    expected, method = list(run.predict()), multiprocessing.get_start_method()
    run.record.config = run.config.model_copy(update={"workers": 1})
    multiprocessing.set_start_method("spawn", force=True)  # as on macOS and Windows
    try:
        assert list(run.predict()) == expected
    finally:
        multiprocessing.set_start_method(method, force=True)
    site.install(EXAMPLES / "superlative")  # A fresh registry, without the file.
    assert "nmn --plugin amounts.py" in nmn("eval", run.path).err
