"""The same name never stands for another thing: questions, images, code and data are told by their content."""

import shutil
import signal

import h5py
import pytest
from torch.optim.optimizer import register_optimizer_step_post_hook

from conftest import ON_FOLDER, TINY, TINY_DEMO, sets
from nmn_core import load_data, load_run, train, train_parser
from nmn_core.data.recipe import Recipe, same_extractor
from plugin_tools import plugin_text

ABSENT = """
    from nmn_core import Exact, FixedBody
    class Absent(FixedBody):
        def forward(self, call, attention):
            return Exact(1 - attention.amax(dim=1))
    """
DECLARED = """ModuleSpec(name="Absent", inputs=["attention"], output="boolean",
    symbolic=lambda _, objects: not objects, neural=Absent)"""


def asked(**settings):
    return {each.id: (each.question, each.answer) for each in load_data(settings=TINY_DEMO | settings).examples("test")}


def test_a_modules_questions_are_added_under_ids_of_their_own(site):
    site.load_text("idea", plugin_text(DECLARED, code=ABSENT))
    plain, added = asked(), asked(modules=["Absent"])
    assert added.items() > plain.items() and len(added) == len(plain) + 3 * 8
    assert len(asked(modules=["Absent"], **{"demo.module_questions": 1})) == len(plain) + 8


@pytest.mark.parametrize(
    "change", [{"demo.test_images": 5}, {"demo.questions": 4}, {"demo.cogent": True}, {"demo.seed": 1}]
)
def test_no_setting_of_the_demo_gives_an_id_another_question(change):
    plain = asked()
    assert all(plain.get(key, question) == question for key, question in asked(**change).items())


def test_seen_data_follows_the_images_content(nmn, tiny_run, tmp_path):
    assert (
        nmn(
            "data",
            "synthesize",
            "demo",
            *sets({"demo.images": 40, "demo.test_images": 8}),
            "--per-image",
            2,
            "--out",
            tmp_path / "again",
        ).code
        == 0
    )
    assert "was trained on" in tiny_run.evaluate("test", tmp_path / "again")["seen"]

    def same_ids(seed):
        folder = shutil.copytree(load_data(settings=TINY_DEMO | {"demo.seed": seed}).dataset.root, tmp_path / str(seed))
        for path in folder.glob("*.jsonl"):
            path.write_text(path.read_text().replace(f"-seed{seed}", ""))
        with h5py.File(folder / "regions.h5", "r+") as file:
            file["images"][:] = [each.replace(f"-seed{seed}", "") for each in file["images"].asstr()[:]]
        return folder

    first, second = same_ids(1), same_ids(2)
    run = train(tmp_path / "first", data=first, settings=ON_FOLDER)
    assert run.evaluate("train", second)["seen"] is None
    tuned = train(tmp_path / "tuned", init=run.path, data=second, epochs=1)
    assert "trained on 36 of these 40" in tuned.evaluate("train", first)["seen"]
    assert tuned.evaluate("test", first)["seen"] is None


def test_a_parsers_training_questions_are_marked(tiny_run, tmp_path):
    parser = train_parser(
        tmp_path / "parser", settings=TINY_DEMO | {"epochs": 1, "generator.width": 32}, train_splits=["test"]
    )
    assert "the parser was trained on 70 of these 80 questions" in tiny_run.evaluate(parser=parser)["seen"]


def test_an_edited_body_is_refused_and_a_comment_is_not(site, nmn, tmp_path):
    site.load_text("idea", plugin_text(DECLARED, code=ABSENT))
    report = train(tmp_path / "run", settings=TINY, modules=["Absent"]).evaluate()
    site.load_text("idea", plugin_text(DECLARED, code=ABSENT.replace("dim=1))", "1))  # The strongest decides.")))
    assert load_run(tmp_path / "run").evaluate() == report
    site.load_text("idea", plugin_text(DECLARED, code=ABSENT.replace("dim=1))", "dim=1).clamp(min=0.55))")))
    assert "The code of Absent has been edited since" in nmn("eval", tmp_path / "run").err
    site.load_text("idea", plugin_text(DECLARED, code=ABSENT.replace("amax", "mean")))
    refused = nmn("eval", tmp_path / "run")
    assert refused.code == 1 and "The code of Absent no longer computes" in refused.err


@pytest.fixture
def stopped(demo_copy, tmp_path):
    """A run that was interrupted in its second epoch."""
    steps = iter(range(100))

    def stop(*_):
        if next(steps) == 4:
            signal.raise_signal(signal.SIGTERM)

    with register_optimizer_step_post_hook(stop), pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run", data=demo_copy, settings=ON_FOLDER | {"epochs": 3})
    return tmp_path / "run"


def test_an_unfinished_run_says_so(nmn, stopped, tmp_path):
    assert "UNFINISHED: the run has been trained for only 1 of its 3 epochs" in nmn("eval", stopped).out
    assert "is unfinished" in nmn("predict", stopped, "--out", tmp_path / "out.json").err


def test_resuming_refuses_other_regions_or_graphs_and_takes_moved_ones(nmn, stopped, demo_copy, tmp_path):
    moved = shutil.copytree(demo_copy, tmp_path / "moved")
    with h5py.File(demo_copy / "regions.h5", "r+") as file:
        file["features"][3] = file["features"][4]
    assert "The regions in" in nmn("train", "--resume", "--out", stopped).err
    (demo_copy / "train.scenes.jsonl").unlink()
    assert "The scene graphs in" in nmn("train", "--resume", "--out", stopped).err
    assert nmn("train", "--resume", "--out", stopped, "--data", moved).code == 0


def test_the_first_formats_extractor_is_the_same_as_todays():
    old = 'nmn-extract {"format":1,"detector":"a/detr","regions":36,"backbone":"/old/resnet","fingerprint":"0123abcd"}'
    recipe = Recipe.parse(old)
    assert (recipe.extractor, recipe.boxes, recipe.settings["backbone"]) == ("detr", False, "/old/resnet")
    assert same_extractor(old, recipe.name) and not same_extractor(old, old.replace("0123", "9999"))
    assert Recipe.parse(old.replace('"detector":"a/detr","regions":36,', "")).boxes


def test_another_seed_gives_no_synthesized_id_another_question(nmn, demo_copy, tmp_path):
    def made(seed):
        assert nmn("data", "synthesize", demo_copy, "--seed", seed, "--out", tmp_path / str(seed)).code == 0
        return {each.id: (each.question, each.answer) for each in load_data(tmp_path / str(seed)).examples("train")}

    first, second = made(0), made(1)
    assert first != second and all(first.get(key, each) == each for key, each in second.items())


def test_no_output_replaces_an_input_and_score_takes_only_the_datas_settings(nmn, tiny_run, demo_copy):
    (demo_copy / "alias.json").symlink_to(demo_copy / "test.questions.jsonl")
    for out in (tiny_run.path / "run.json", demo_copy / "alias.json"):
        assert (
            "is part of the run" in nmn("predict", tiny_run.path, "--data", demo_copy, "--out", out, "--overwrite").err
        )
    assert "no effect" in nmn("score", "any.json", "--data", demo_copy, "--split", "test", "--set", "demo.seed=3").err


def test_a_raised_revision_lets_a_stored_run_take_a_fix(site, nmn, tmp_path):
    site.load_text("idea", plugin_text(DECLARED, code=ABSENT))
    train(tmp_path / "run", settings=TINY, modules=["Absent"])
    fixed = DECLARED.replace("neural=Absent", "neural=Absent, revision=1")
    site.load_text("idea", plugin_text(fixed, code=ABSENT.replace("amax", "mean")))
    opened = nmn("eval", tmp_path / "run")
    assert opened.code == 0 and "The code of Absent has been fixed since" in opened.err


def test_a_raised_revision_lets_a_stored_run_take_a_fixed_encoder(site, nmn, tmp_path):
    def load_with(sign, revision):
        code = f"""
import torch
from nmn_core import Embedding, Encoder
class Signed(Encoder):
    def embed(self, texts, images):
        lengths = torch.tensor([[len(text), 1.0] for text in texts])
        return Embedding({sign} * lengths, [[(0, len(text))] for text in texts])
"""
        spec = f'FeatureSpec(name="signed", encoder=Signed, published={str(weights)!r}, revision={revision})'
        site.load_text("idea", plugin_text(spec, code=code))

    (weights := tmp_path / "weights").touch()
    load_with(1, 0)
    train(tmp_path / "run", settings=TINY | {"features": "signed"})
    load_with(-1, 0)
    assert "raise its `revision`" in nmn("eval", tmp_path / "run").err
    load_with(-1, 1)
    opened = nmn("eval", tmp_path / "run")
    assert opened.code == 0 and "The code of signed has been edited since" in opened.err
