"""The built-in plugins pass `nmn plugins check`, and each check catches a plugin that is broken in its way."""

import pytest

from nmn_core import check_plugin, load_data
from nmn_core.api.scaffold import PluginKind, new_plugin
from nmn_core.base.registry import TOOLKIT, registry
from nmn_core.checks import run_checks
from nmn_schemas import NmnError
from plugin_tools import EXAMPLES, SAMPLES, plugin_text

BUILT_IN = [name for name, plugin in registry().plugins.items() if plugin.package == TOOLKIT]
SAMPLE_FOLDERS = [("gqa", "gqa-graphs"), ("gqa", "gqa-objects-h5"), ("shapes", "shapes")]


def failures(name):
    return {each.check: each.message for each in run_checks(registry().plugin(name), {}) if each.status == "failed"}


def statuses(findings):
    return {each.status for each in findings}


def changed(text, *changes):
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_ins_pass(name):
    skipped = [each for each in check_plugin(name) if each.status == "skipped"]
    assert all(each.message.startswith("Give --data a folder") for each in skipped)


@pytest.mark.parametrize("name", ["attention", "boolean", "answer"])
def test_built_in_modules_pass_as_the_paper_has_them(name):
    plain = {"nmn.tied": False, "nmn.favour_options": False, "nmn.width": 32}
    assert statuses(check_plugin(name, plain, matching="hard")) == {"passed"}


@pytest.mark.parametrize(("name", "folder"), SAMPLE_FOLDERS)
def test_built_in_datasets_pass_on_real_files(samples, name, folder):
    assert statuses(check_plugin(name, data=samples / folder)) == {"passed"}


def test_clevr_passes_on_real_files(samples, tmp_path):
    from transformers import ResNetConfig, ResNetModel

    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4)).save_pretrained(tmp_path / "net")
    for part in ("questions/CLEVR_val_questions.json", "scenes/CLEVR_val_scenes.json", "images/val"):
        (tmp_path / part).parent.mkdir()
        (tmp_path / part).symlink_to(samples / "clevr-sample" / part)
    assert statuses(check_plugin("clevr", {"clevr.backbone": str(tmp_path / "net")}, data=tmp_path)) == {"passed"}


def test_jsonl_passes_on_the_demos_files(tiny_run):
    assert statuses(check_plugin("jsonl", data=tiny_run.data().dataset.root)) == {"passed"}


@pytest.mark.parametrize("name", ["amounts", "assorted"])
def test_a_file_passes_on_the_command_line(site, nmn, name):
    findings = nmn("--plugin", SAMPLES / f"{name}.py", "plugins", "check", name, "--json").json
    assert {each["status"] for each in findings} == {"passed"}
    assert {"batch", "padding", "gradients", "bfloat16", "saving"} <= {each["check"] for each in findings}


def module(forward, init="pass", output="attention", symbolic="None"):
    """`a` is its input, and `s` a sound score for each region."""
    code = f"""
        import torch
        from torch import nn
        from nmn_core import Exact

        class Body(nn.Module):
            def __init__(self, parts):
                super().__init__()
                self.layer = nn.Linear(4, 1)
                {init}

            def forward(self, call, a):
                s = self.layer(call.boxes)[..., 0]
                return {forward}
    """
    spec = f'ModuleSpec(name="Mine", inputs=["attention"], output="{output}", neural=Body, symbolic={symbolic})'
    return plugin_text(spec, code=code)


BROKEN_MODULES = [
    ("output", "has shape (7, 5, 1), not (7, 5)", module("(s + a)[..., None]")),
    ("output", "has shape (7, 5), not (7,)", module("s + a", output="boolean")),
    ("output", "is a list", module("(s + a).tolist()")),
    ("output", "out of its range", module("Exact(a * (3 + s.exp()))")),
    ("output", "mine.py, line 17", module("a + self.layer(call.batch.regions.boxes)[..., 0]")),
    ("batch", "one at a time", module("s + a - a.mean(dim=0)")),
    ("batch", "shape (5,)", module("(s + a).squeeze()")),
    ("padding", "with padding", module("(s * a).mean(dim=1)", output="boolean")),
    ("padding", "with padding", module("a + s.softmax(dim=1)")),
    ("region order", "another order", module("s + a.cumsum(dim=1)")),
    ("region order", "another order", module("s[:, 0] + a.amax(dim=1)", output="boolean")),
    ("gradients", "no gradient reaches input 0", module("s + (a > 0.5)")),
    ("gradients", "no gradient reaches input 0", module("s + a.round()")),
    ("gradients", "reaches the weight layer.weight", module("s.detach() + a")),
    ("gradients", "reaches the weight spare.weight", module("s + a", "self.spare = nn.Linear(2, 2)")),
    ("gradients", "inputs are exactly 0 or 1", module("(s * a).sum(dim=1) + a.sum(dim=1).sqrt()", output="boolean")),
    ("bfloat16", "RuntimeError", module("a + torch.zeros_like(a).masked_scatter(call.mask, s[call.mask])")),
    ("bfloat16", "are off by", module("a + 4 * ((s + 512) - 512)")),
    ("saving", "after saving and loading", module("s + a * self.scale", "self.scale = torch.randn(())")),
    ("saving", "nn.ModuleList", module("s + a + self.more[0](call.boxes)[..., 0]", "self.more = [nn.Linear(4, 1)]")),
    ("symbolic body", "returns a list", module("s + a", symbolic="lambda scene, objects: list(objects)")),
    ("symbolic body", "not the scene's objects", module("s + a", symbolic="lambda _, o: frozenset(x.id for x in o)")),
    ("symbolic body", "ValueError", module("s + a", symbolic="lambda _, o: frozenset([max(o, key=hash)])")),
    ("symbolic body", "TypeError", module("s + a", symbolic="lambda objects: objects")),
    ("declaration", "Did you mean 'attention'?", module("s + a", output="atention")),
    ("declaration", "could not be imported", module("s + a", symbolic="'no_such_package:body'")),
]


def test_the_module_that_the_broken_ones_come_from_passes(site):
    site.load_text("mine", module("s + a", symbolic="lambda scene, objects: objects"))
    assert statuses(check_plugin("mine")) == {"passed"}


@pytest.mark.parametrize(("check", "message", "text"), BROKEN_MODULES, ids=[each[0] for each in BROKEN_MODULES])
def test_a_broken_module_fails_that_check_alone(site, check, message, text):
    site.load_text("mine", text)
    found = failures("mine")
    assert list(found) == [check] and message in found[check]


def test_an_exact_attention_must_be_zero_at_padding(site):
    site.load_text("mine", module("Exact(1 - a * s.sigmoid())"))
    assert "not 0 at padding" in failures("mine")["padding"]


def test_a_layer_that_starts_at_zero_hides_nothing(site):
    site.load_text("mine", module("a + s.cumsum(dim=1)", "[nn.init.zeros_(each) for each in self.parameters()]"))
    assert list(failures("mine")) == ["region order"]


def test_a_failure_says_what_to_change_in_pytest_and_on_the_command_line(site, nmn):
    site.load_text("mine", module("s + a.cumsum(dim=1)"))
    with pytest.raises(NmnError, match="module Mine, region order: .* take positions from their boxes"):
        check_plugin("mine")
    outcome = nmn("plugins", "check", "mine")
    assert outcome.code == 1 and "FAILED module Mine, region order" in outcome.out


def test_mistaken_arguments_are_refused(nmn, tmp_path):
    assert "Did you mean 'attention'?" in nmn("plugins", "check", "atention").err
    assert "holds no dataset" in nmn("plugins", "check", "gqa", "--data", tmp_path).err
    assert "no setting" in nmn("plugins", "check", "gqa", "--set", "nmn.wdth=3").err


@pytest.mark.parametrize(
    ("file", "check", "changes"),
    [
        ("assorted", "output", ("iou >= self.settings.floor", "iou * 1.0")),
        ("assorted", "output", ("return logit(memberships)", "return memberships.logit()")),
        ("assorted", "batch", ("logits.sigmoid() * mask", "(logits - logits.mean(dim=0)).sigmoid() * mask")),
        ("assorted", "padding", ("logits.sigmoid() * mask", "logits.softmax(dim=1) * mask")),
        ("assorted", "region order", ("iou >= self.settings.floor", "iou.cumsum(axis=1) > 0.5")),
        ("assorted", "gradients", (".clamp(min=1)", "")),
        ("assorted", "gradients", ("logits.sigmoid() - target", "logits.sigmoid() - 1 + target")),
        (
            "assorted",
            "bfloat16",
            ("logits.sigmoid() * mask", "((logits + 2048) @ torch.eye(mask.shape[1]) - 2048).sigmoid() * mask"),
        ),
        ("assorted", "output", ("Result(self.words(batch.tokens))", "self.words(batch.tokens)")),
        ("assorted", "padding", (", padding_idx=0", "")),
        ("assorted", "gradients", ("self.words(batch.tokens)", "self.words(batch.tokens).detach()")),
        ("amounts", "output", ('Display(f"about {value:.1f}")', '"some"')),
        ("amounts", "teaching", ("target[:, 0].nan_to_num(0)", "target[:, 0]")),
        ("amounts", "teaching", ("def loss(", "def unused(")),
        ("amounts", "symbolic body", ("first > second", "first - second")),
        ("amounts", "symbolic body", ("np.array([truth])", "np.array(truth)")),
    ],
)
def test_a_broken_matcher_model_or_value_type_fails_that_check_alone(site, file, check, changes):
    site.load_text("mine", changed((SAMPLES / f"{file}.py").read_text(), *changes))
    assert list(failures("mine")) == [check]


def install_changed(site, kind, file, changes):
    project = new_plugin(site.folder.with_name("mine"), kind)
    path = project / "nmn_mine" / file
    path.write_text(changed(path.read_text(), *changes))
    site.install(project)
    return path


STATES = "torch.stack([vectors[word] for word in words])"


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        ("output", (STATES, f"{STATES}[1:]")),
        ("output", ("token.span()", "(token.start(), 1000)")),
        ("batch", (STATES, f"{STATES} / len(texts)")),
        ("padding", (STATES, f"{STATES} * (max(map(len, found)) > 12)")),
        ("bfloat16", (STATES, f"{STATES} @ torch.eye(self.settings.size, dtype=self.hardware.dtype)")),
        ("saving", ('load_file(path / FILE)["vectors"]', 'load_file(path / FILE)["vectors"] + torch.randn(()) / 50')),
    ],
)
def test_a_broken_feature_backend_fails_that_check(site, check, changes):
    install_changed(site, PluginKind.features, "encoder.py", changes)
    assert next(iter(failures("mine"))) == check


@pytest.mark.parametrize(("states", "failed"), [("each.features", []), ("each.features.cumsum(0)", ["region order"])])
def test_a_cross_modal_backend_must_ignore_region_order(site, states, failed):
    regions = f"images and torch.cat([torch.tensor({states})[:, :1] * self.vectors[:1] for each in images])"
    path = install_changed(site, PluginKind.features, "encoder.py", ("spans)", f"spans, {regions})")).with_name(
        "__init__.py"
    )
    path.write_text(changed(path.read_text(), "published=", "cross_modal=True, published="))
    assert list(failures("mine")) == failed


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        ("examples", ("QueryAttr[color](Select[{name}])", "Select[{name}]")),
        ("examples", ('f"{graph.image}-{answer}"', "hash(question + graph.image)")),
        ("ids", ('f"{graph.image}-{answer}"', "graph.image")),
        ("answers", ("parse_program(program), answer)", "parse_program(program), answer.title())")),
        ("modules", ("(Select[{name}])", "(Superlative[largest](Select[{name}]))")),
        ("repeatable", ("random.Random(image)", "random.Random()")),
        ("scenes", ('answer}", graph.image,', 'answer}", graph.image + ".png",')),
        ("regions", ("for split in self.splits() for", "for split in ['train'] for")),
        ("pictures", ('Image.new("RGB"', 'Image.new("RGBA"')),
    ],
)
def test_a_broken_dataset_fails_that_check(site, check, changes):
    site.install(EXAMPLES / "superlative")
    install_changed(site, PluginKind.dataset, "reader.py", changes)
    assert load_data("mine").splits and next(iter(failures("mine"))) == check
