"""Forcing schedules, loss terms, callbacks, commands, models that extend others, and a loop of one's own."""

import os
import signal
import subprocess
import sys

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from conftest import TINY, TINY_DEMO, sets
from nmn_core import check_plugin, load_run, start_run, train
from nmn_schemas import NmnError
from plugin_tools import EXAMPLES, plugin_text

IDEAS = """
    import torch
    from nmn_core import Callback, LossTerm
    class Learned(LossTerm):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.level = torch.nn.Parameter(torch.tensor(0.9))
        def forward(self, trace, targets):
            return (trace.values("boolean") - self.level) ** 2
    class Patient(Callback):
        def __init__(self, settings):
            super().__init__(settings)
            self.seen, self.total = {0: float("inf")}, torch.zeros(())
        def on_update(self, progress):
            self.seen[progress.update] = progress.loss
            self.total += progress.loss
            if len(self.seen) == 9:
                progress.stop()
        def on_end(self, progress):
            (progress.folder / "seen.txt").write_text(f"{self.seen} {self.total}")
    """
DECLARED = ('LossSpec(name="learned", term=Learned)', 'CallbackSpec(name="patient", callback=Patient)')
ALL = TINY | {"epochs": 4, "forcing": "inverse-sigmoid", "losses": "entropy,learned", "callbacks": "patient,csv-log"}


@pytest.fixture
def ideas(site):
    site.install(EXAMPLES / "training-ideas")
    site.load_text("ideas", plugin_text(*DECLARED, code=IDEAS))
    return site


def test_each_example_is_at_most_25_lines():
    folder = EXAMPLES / "training-ideas" / "nmn_training_ideas"
    lengths = [
        sum(len(path.read_text().splitlines()) for path in folder.glob(f"{name}*.py"))
        for name in ("inverse", "entropy", "csv")
    ]
    assert all(10 < length <= 25 for length in lengths)


def test_they_resume_exactly_are_recorded_and_are_not_needed_afterwards(ideas, nmn, tmp_path):
    whole = train(tmp_path / "whole", settings=ALL)
    steps = iter(range(100))

    def stop(*_):
        if next(steps) == 4:
            signal.raise_signal(signal.SIGTERM)

    with register_optimizer_step_post_hook(stop), pytest.raises(KeyboardInterrupt):
        train(tmp_path / "resumed", settings=ALL)
    resumed = train(tmp_path / "resumed", resume=True)
    for name in ("weights.safetensors", "seen.txt", "log.csv"):
        assert (resumed.path / name).read_bytes() == (whole.path / name).read_bytes()
    assert len(whole.folder.read_metrics()) == 3 and whole.unfinished is None
    assert whole.config.settings["csv-log"] == {"patience": 3}
    assert {"forcing schedule", "loss term", "callback"} <= {each.kind for each in whole.record.origins}
    ideas.uninstall("nmn-training-ideas")
    assert nmn("eval", whole.path).code == 0


def test_two_processes_make_the_updates_of_one_and_stop_together(ideas, tmp_path):
    settings = ALL | {"precision": "float32", "optimizer": "sgd", "learning_rate": 0.02}
    alone = train(tmp_path / "one", settings=settings)
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    paths = os.pathsep.join([str(ideas.folder), str(EXAMPLES / "training-ideas")])
    environment = os.environ | {"PYTHONPATH": paths, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [
        "-m",
        "nmn_cli",
        "--plugin",
        ideas.folder / "ideas.py",
        "train",
        *sets(settings),
        "--out",
        tmp_path / "two",
    ]
    subprocess.run([*launcher, *command], check=True, timeout=600, env=environment)
    both = load_run(tmp_path / "two")
    torch.testing.assert_close(both.model.state_dict(), alone.model.state_dict(), atol=1e-4, rtol=1e-3)
    assert len(both.folder.read_metrics()) == 3


@pytest.mark.parametrize("model", ["nscl", "classic-nmn"])
def test_they_work_with_other_modular_models(ideas, tmp_path, model):
    ideas.load_text("ideas", plugin_text(*DECLARED, code=IDEAS.replace('"boolean"', '"answer"')))
    settings = TINY_DEMO | {"model": model, "synthesize": 0, "epochs": 1, "losses": "learned", "callbacks": "csv-log"}
    guided = {"teacher_forcing": True, "forcing": "inverse-sigmoid"} if model == "nscl" else {}
    run = train(tmp_path / "run", settings=settings | guided)
    (epoch,) = run.folder.read_metrics()
    assert (run.path / "log.csv").exists() and epoch["losses"]["learned"] > 0
    assert (epoch["forcing"] > 0) == bool(guided)


@pytest.mark.parametrize(
    ("check", "old", "new"),
    [
        ("output", "** 2", ".pow(2).mean()"),
        ("batch", "- self.level", '- trace.values("boolean").sum()'),
        ("gradients", '(trace.values("boolean") - self.level)', 'trace.values("boolean").detach()'),
        ("resuming", "def on_update", "def on_start(self, progress): self.seen = {}\n        def on_update"),
    ],
)
def test_the_checks_catch_a_broken_idea(site, check, old, new):
    site.load_text("ideas", plugin_text(*DECLARED, code=IDEAS))
    check_plugin("ideas")
    site.load_text("ideas", plugin_text(*DECLARED, code=IDEAS.replace(old, new)))
    with pytest.raises(NmnError, match=f", {check}:"):
        check_plugin("ideas")


SUBCLASS = """
    from nmn_plugins.models.nmn import NetworkSettings
    from nmn_plugins.models.nmn.network import Network
    class Mine(Network): ...
    """


@pytest.mark.parametrize(
    "fields",
    ['extends="nmn"', "network=Mine", 'network=Mine, reads={"program", "regions", "text"}, settings=NetworkSettings'],
)
def test_a_model_inherits_bodies_settings_defaults_and_presets(site, tiny_run, tmp_path, fields):
    site.load_text("mine", plugin_text(f'ModelSpec(name="mine", {fields})', code=SUBCLASS))
    check_plugin("mine")
    run = train(tmp_path / "run", settings=TINY, model="mine")
    torch.testing.assert_close(run.model.state_dict(), tiny_run.model.state_dict(), atol=0, rtol=0)
    plain = start_run(TINY | {"nmn.width": 8}, model="mine", preset="plain").config.settings["mine"]
    assert (plain["tied"], plain["width"]) == (False, 8)


def test_a_command_with_settings(site, nmn):
    code = """
        class Own(Settings):
            times: int = 1
        def greet(name: str, settings, loud: bool = False):
            print((name.upper() if loud else name) * settings.times)
        """
    site.load_text(
        "mine", plugin_text('CommandSpec(name="greet", summary="Greets.", command=greet, settings=Own)', code=code)
    )
    assert nmn("greet", "ab", "--loud", "--set", "greet.times=2").out == "ABAB\n"
    assert "Greets." in nmn("--help").out and "no setting of the command" in nmn("greet", "a", "--set", "epochs=1").err
    check_plugin("mine")


def test_a_loop_of_ones_own_saves_a_run_that_knows_what_it_saw(nmn, tmp_path):
    run = start_run(TINY)
    optimizer, losses = torch.optim.Adam(run.model.parameters(), 3e-3), []
    for epoch in range(6):
        for batch in run.batches("test", epoch):
            losses.append(run.loss(batch))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
    assert losses[-1] < 0.8 * losses[0]
    report = nmn("eval", run.save(tmp_path / "mine"), "--json").json
    assert report["accuracy"] == run.evaluate()["accuracy"] and "trained on 8 of these 8" in report["seen"]
    with pytest.raises(NmnError, match="not empty"):
        run.save(tmp_path / "mine")


def test_the_library_leaves_the_collector_alone():
    code = (
        "import gc; before = gc.get_threshold(); from nmn_core import Hardware; Hardware(); assert "
        "gc.get_threshold() == before"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


MISTAKES = """
    import torch
    from nmn_core import Callback, FixedBody, ForcingSchedule, LossTerm
    class One(Settings):
        k: float = 0.25
    class Other(Settings):
        k: float = 1.0
    class Flat(ForcingSchedule):
        def probability(self, epoch, progress, module):
            return self.settings.k
    class Term(LossTerm):
        def forward(self, trace, targets):
            return trace.values("bool")
    class Typo(Callback):
        def on_epoch_end(self, progress): ...
    """


@pytest.mark.parametrize(
    ("declared", "settings", "said"),
    [
        (
            [
                'ForcingSpec(name="idea", schedule=Flat, settings=One)',
                'LossSpec(name="idea", term=Term, settings=Other)',
            ],
            {"forcing": "idea", "losses": "idea"},
            "both have settings",
        ),
        (['LossSpec(name="idea", term=Term)'], {"losses": "idea"}, "'bool', and this model's give answer, attention"),
        (['CallbackSpec(name="idea", callback=Typo)'], {"callbacks": "idea"}, "Did you mean 'on_epoch'"),
        (
            ['ModelSpec(name="mine", extends="nmn")', 'BodySpec(model="mine", module="Andd", neural=FixedBody)'],
            {"model": "mine"},
            "Did you mean 'mine/And'",
        ),
    ],
)
def test_a_plugins_slip_is_refused_by_the_check_and_by_training(site, tmp_path, declared, settings, said):
    site.load_text("slips", plugin_text(*declared, code=MISTAKES))
    with pytest.raises(NmnError, match=said):
        train(tmp_path / "run", settings=TINY | settings)
    with pytest.raises(NmnError):
        check_plugin("slips")


def test_an_heirs_own_default_wins_and_it_starts_from_its_parents_run(site, tiny_run):
    code = "class Own(Settings):\n    width: int = 24"
    declared = ('ModelSpec(name="narrow", extends="nmn", settings=Own)', 'ModelSpec(name="same", extends="nmn")')
    site.load_text("heirs", plugin_text(*declared, code=code))
    assert start_run(TINY_DEMO, features="fasttext", model="narrow").model.parts.width == 24
    heir = start_run(init=tiny_run.path, model="same")
    assert torch.equal(heir.model.parts.regions.weight, tiny_run.model.parts.regions.weight)


def test_a_frozen_layer_stays_put_also_when_resumed_and_the_last_word_is_the_callbacks(site, tmp_path):
    code = """
        import os, torch
        from nmn_core import Callback
        class Freeze(Callback):
            seen = []
            def on_epoch(self, progress):
                layer = progress.model.parts.regions
                self.seen.append(layer.weight.sum().item())
                if progress.epoch == 1:
                    layer.requires_grad_(False)
            def on_update(self, progress):
                if progress.epoch == 2 and not (progress.folder / "stopped").exists():
                    (progress.folder / "stopped").touch()
                    self.seen.clear()
                    raise KeyboardInterrupt
            def on_end(self, progress):
                progress.model.parts.regions.bias.data.fill_(len(self.seen) + 10 * len(set(self.seen)))
        """
    site.load_text("freeze", plugin_text('CallbackSpec(name="freeze", callback=Freeze)', code=code))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run", settings=TINY | {"epochs": 4, "callbacks": "freeze"})
    assert train(tmp_path / "run", resume=True).model.parts.regions.bias.unique().tolist() == [14]


def test_an_edited_loss_does_not_resume_and_its_weights_join_an_own_loop(site, tmp_path):
    stopping = IDEAS.replace("progress.stop()", "raise KeyboardInterrupt")
    site.load_text("ideas", plugin_text(*DECLARED, code=stopping))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run", settings=TINY | {"epochs": 8, "losses": "learned", "callbacks": "patient"})
    site.load_text("ideas", plugin_text(*DECLARED, code=IDEAS.replace("** 2", "** 4")))
    with pytest.raises(NmnError, match="loss term 'learned' has been edited"):
        train(tmp_path / "run", resume=True)
    site.load_text("ideas", plugin_text(*DECLARED, code=IDEAS.replace("** 2", "** 2  # squared")))
    train(tmp_path / "run", resume=True)

    run = start_run(TINY, losses="learned")
    with pytest.raises(NmnError, match=r"run\.parameters"):
        run.loss(next(run.batches()))
    assert len(run.parameters()) == len(list(run.model.parameters())) + 1 and run.loss(next(run.batches())) > 0
