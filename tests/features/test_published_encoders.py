"""Encoders in the form that they are published in, and what is checked before a long step."""

import re
import shutil
from pathlib import Path

import h5py
import pytest
import torch
from transformers import LxmertConfig, LxmertForPreTraining, LxmertModel

from conftest import ON_FOLDER, sets
from nmn_core import Hardware, train
from nmn_core.base.registry import registry
from nmn_core.features.features import preview_encoder
from nmn_core.kit import Pretrained
from nmn_plugins.features.lxmert import PUBLISHED
from nmn_schemas import FeatureSpec, NmnError

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz?-,", "what", "is", "the", "color"]
SMALL = {
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "l_layers": 1,
    "r_layers": 1,
    "x_layers": 1,
}
EXACT = Hardware("cpu", "float32")


def publish(folder, prefix="lxmert.", zipped=True):
    """As transformers 3 saved it: a pickle with the pre-training heads, and no safetensors. Returns the encoder."""
    torch.manual_seed(0)
    config = LxmertConfig(
        vocab_size=len(WORDS), visual_feat_dim=64, num_qa_labels=5, num_object_labels=5, num_attr_labels=5, **SMALL
    )
    whole = LxmertForPreTraining(config)
    folder.mkdir(parents=True)
    weights = {name.replace("lxmert.", prefix): each for name, each in whole.state_dict().items()}
    torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    (folder / "config.json").write_text(config.to_json_string())
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    (folder / "tf_model.h5").write_bytes(b"\x89HDF")
    return whole.lxmert


@pytest.mark.parametrize("prefix", ["lxmert.", ""])
@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_gives_its_very_weights_and_is_read_once(tmp_path, prefix, zipped):
    stock = publish(tmp_path / "saved", prefix, zipped)
    assert Pretrained(tmp_path / "saved").conversion_bytes > 0
    loaded = Pretrained(tmp_path / "saved").load("LxmertModel", EXACT)
    assert isinstance(loaded, LxmertModel)
    torch.testing.assert_close(loaded.state_dict(), stock.state_dict(), atol=0, rtol=0)
    assert Pretrained(tmp_path / "saved").conversion_bytes == 0


def test_a_run_on_a_pickle_equals_one_on_safetensors_and_holds_no_pickle(demo_copy, tmp_path):
    publish(tmp_path / "pickled").save_pretrained(tmp_path / "safe")
    shutil.copy(tmp_path / "pickled" / "vocab.txt", tmp_path / "safe")
    settings = ON_FOLDER | {"data": demo_copy, "features": "lxmert"}
    first, second = (
        train(tmp_path / f"{name} run", settings=settings, encoder=tmp_path / name) for name in ("pickled", "safe")
    )
    assert first.folder.weights.read_bytes() == second.folder.weights.read_bytes()
    assert {path.suffix for path in first.path.rglob("[!.]*")} == {".json", ".jsonl", ".safetensors"}


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: torch.save({"weight": Toucher(path.with_name("ran"))}, path), "could run code"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (lambda path: torch.save({"model": {"weight": torch.ones(1)}}, path), "state_dict alone"),
        (Path.unlink, "load its tf_model.h5"),
    ],
)
def test_a_bad_pickle_is_refused_and_nothing_in_it_runs(tmp_path, write, said):
    publish(tmp_path / "saved")
    write(tmp_path / "saved" / "pytorch_model.bin")
    with pytest.raises(NmnError, match=said):
        Pretrained(tmp_path / "saved").load("LxmertModel", EXACT)
    assert not (tmp_path / "saved" / "ran").exists()


def test_it_loads_by_name_and_a_copy_gets_the_same_guards(nmn, demo_copy, tmp_path, monkeypatch):
    repository = tmp_path / "hub" / f"models--{PUBLISHED.replace('/', '--')}"
    publish(snapshot := repository / "snapshots" / ("6" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("6" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    copy = shutil.copytree(snapshot, tmp_path / "my copy")
    for encoder in ([], ["--encoder", copy]):
        refused = nmn("train", "--data", demo_copy, *encoder, "--out", tmp_path / "refused")
        assert refused.code == 1 and "Download vg_gqa_obj36.tsv" in refused.err

    with h5py.File(demo_copy / "regions.h5", "r+") as file:
        file.attrs["extractor"] = "lxmert-tsv"
    for name, encoder in {"named": None, "copied": copy}.items():
        assert train(tmp_path / name, data=demo_copy, encoder=encoder, epochs=1).record.encoder.published


def test_a_folder_of_the_published_shape_counts_as_published(tmp_path):
    publish(tmp_path / "small")
    full = shutil.copytree(tmp_path / "small", tmp_path / "full")
    (full / "config.json").write_text(LxmertConfig().to_json_string())
    spec = registry().get(FeatureSpec, "lxmert")
    assert [preview_encoder(spec, "a folder", folder).published for folder in (tmp_path / "small", full)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--features", "bert", "--encoder", "ENCODER"], "holds a lxmert model"),
        (["--features", "lxmert", "--encoder", "ENCODER/vocab.txt"], "not a folder with a config.json"),
        ([*sets(ON_FOLDER), "--set", "report_split=testdev"], "no split 'testdev'"),
        ([*sets(ON_FOLDER), "--regions", "ENCODER/pytorch_model.bin"], "seems to be a torch checkpoint"),
    ],
)
def test_a_mistake_shows_before_any_question_is_read(nmn, demo_copy, tmp_path, options, said):
    publish(tmp_path / "saved")
    (demo_copy / "train.questions.jsonl").write_text("Reading this would fail.")
    options = [each.replace("ENCODER", str(tmp_path / "saved")) for each in options]
    refused = nmn("train", "--data", demo_copy, *options, "--out", tmp_path / "run")
    assert refused.code == 1 and said in refused.err and not (tmp_path / "run").exists()


def test_the_plan_says_what_is_cached_and_a_full_disk_is_refused_first(nmn, demo_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))

    def plan(name):
        outcome = nmn("train", "--data", demo_copy, *sets(ON_FOLDER), "--out", tmp_path / name)
        return outcome, dict(re.findall(r"^  \d\. (\w+).*?  (cached|to do)", outcome.err, re.MULTILINE))

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=1000))
        refused, _ = plan("refused")
    assert refused.code == 1 and "NMN_CACHE" in refused.err and not list(tmp_path.glob("cache/questions*"))
    assert plan("first")[1] == {
        "Read": "to do",
        "Import": "to do",
        "Check": "to do",
        "Pre": "to do",
        "Encode": "to do",
        "Teach": "to do",
    }
    assert set(plan("second")[1].values()) == {"cached"}
