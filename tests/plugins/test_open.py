"""The open extractor, open-nmn and zero-shot, with the published OWL-ViT and SigLIP 2 on three pictures."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from nmn_core import load_run, train
from nmn_core.features.extraction import Extraction
from nmn_core.kit import overlaps
from nmn_plugins.extractors.open.built_in_words import read_built_in_words
from nmn_plugins.models.open_nmn.built_in_vectors import read_vectors
from nmn_plugins.models.open_nmn.encode_words import built_in_words
from nmn_plugins.models.open_nmn.layers import fitted_weights, rules_of
from nmn_plugins.models.open_nmn.lexicon import Lexicon
from nmn_plugins.models.open_nmn.word_lists import word_lists
from nmn_schemas import NmnError
from plugin_tools import ROOT

PHOTO = ROOT / "docs" / "photo.jpg"
SPOON = [325, 65, 425, 328]
FIRST_LISTS = 1493976602020992699  # the hash of the word lists that runs of the first edition hold
SPOON_SIDE = "ChooseRel[to the left of, to the right of](Select[spoon], Select[cup])"


@pytest.fixture(scope="module")
def zero_shot(cache):
    return load_run("zero-shot")


@pytest.fixture(scope="module")
def pictures(tmp_path_factory, zero_shot):
    """A cup with a spoon on its right, its mirror image, and the two side by side."""
    folder = tmp_path_factory.mktemp("open") / "images"
    folder.mkdir()
    photo = Image.open(PHOTO)
    both = Image.new("RGB", (2 * photo.width, photo.height))
    both.paste(photo)
    both.paste(ImageOps.mirror(photo), (photo.width, 0))
    for name, picture in {"photo": photo, "mirror": ImageOps.mirror(photo), "both": both}.items():
        picture.save(folder / f"{name}.png")
        zero_shot.extraction.regions(name, picture)  # Other runs find these in the cache, and load no network.
    return folder


@pytest.mark.parametrize(
    ("picture", "program", "answer"),
    [
        ("photo", "QueryName(Fusion(RelateSub[to the right of](Select[cup]), Select[utensil]))", "spoon"),
        ("photo", "QueryAttr[material](Select[table])", "wood"),
        ("photo", "QueryAttr[location](Scene)", "indoors"),
        ("photo", "AnswerLogic(Exist(Select[spoon]))", "yes"),
        ("photo", "AnswerLogic(Or(Exist(Select[dog]), Exist(Select[vehicle])))", "no"),
        ("photo", "AnswerLogic(VerifyRelSub[on](Select[saucer], Select[cup]))", "yes"),
        ("photo", "AnswerLogic(Same[material](Select[spoon], Select[table]))", "no"),
        ("photo", "Compare[larger, saucer, spoon](Select[saucer], Select[spoon])", "saucer"),
        ("photo", SPOON_SIDE, "right"),
        ("mirror", SPOON_SIDE, "left"),
        ("mirror", "QueryPos[horizontal](Select[spoon])", "left"),
        ("photo", "QueryName(Select[coffee])", "espresso"),
        ("photo", "QueryName(Fusion(RelateObj[on](Select[cup]), Select[place]))", "saucer"),
        ("photo", "QueryName(Closest(Select[utensil], Select[cup]))", "spoon"),
        ("photo", "AnswerLogic(VerifyAttr[bathroom](Scene))", "no"),
        ("photo", "AnswerLogic(Exist(Select[bedroom]))", "no"),
        ("photo", "AnswerLogic(Exist(RelateSub[near](Select[helmet])))", "no"),
        ("photo", "Count(Select[cup])", "1"),
        ("both", "Count(Select[cups])", "2"),
        ("both", "Count(Select[dog])", "0"),
        # No list has these words.
        ("photo", "AnswerLogic(Exist(Select[teaspoon]))", "yes"),
        ("photo", "ChooseName[lemonade, espresso](Select[drink])", "espresso"),
    ],
)
def test_zero_shot_answers(zero_shot, pictures, picture, program, answer):
    assert zero_shot.ask(pictures / f"{picture}.png", program=program).answer == answer


def test_an_absent_object_is_not_described(zero_shot):
    seen = zero_shot.ask(PHOTO, program="QueryAttr[color](Select[dog])")
    assert (seen.answer, seen.reason) == (None, "no dog could be found")


@pytest.mark.parametrize(
    "program", ["QueryAttr[brand](Select[cup])", "QueryAttr[flavor](Select[coffee])", "QueryName(Select[spoon])"]
)
def test_what_no_list_holds_is_unknown(zero_shot, program):
    seen = zero_shot.ask(PHOTO, program=program)
    assert (seen.answer, seen.answers[0][0]) == (None, "unknown")


def test_a_relation_is_no_surer_than_its_anchor(zero_shot):
    seen = zero_shot.ask(PHOTO, program="AnswerLogic(Exist(RelateSub[near](Select[fork])))")
    anchor, related, exists, _ = (step.value.max() for step in seen.steps)
    assert related <= anchor < 0.5
    assert exists.logit() <= anchor.logit() + 1.01


def test_a_phrase_of_no_known_type_gets_an_unsure_answer(zero_shot):
    seen = zero_shot.ask(PHOTO, program="AnswerLogic(VerifyAttr[looking at the camera](Select[cup]))")
    assert 0.2 < seen.steps[1].value < 0.8


def test_a_run_that_records_no_edition_has_the_first(tmp_path, pictures):
    first = load_run("zero-shot", settings={"open-nmn.edition": 1})
    stored = shutil.copytree(first.path, tmp_path / "run") / first.folder.record.name
    record = json.loads(stored.read_text())
    del record["config"]["settings"]["open-nmn"]["edition"]
    stored.write_text(json.dumps(record))
    run = load_run(stored.parent)
    assert run.model.word_lists_hash == FIRST_LISTS
    assert run.ask(PHOTO, program="QueryName(Select[coffee])").answer == "coffee"


def test_every_fitted_weight_has_its_cue(zero_shot):
    rules = rules_of(zero_shot.model)
    assert all(cues.keys() <= rules[name].cues.keys() for name, cues in fitted_weights().items())


def test_regions_lie_in_the_space_of_words(zero_shot):
    extractor = zero_shot.extraction.extractor
    regions = zero_shot.extraction.regions("photo", Image.open(PHOTO))
    assert regions.corners[0].tolist() == [0, 0, 1, 1]
    products = regions.features[:, :-1] * extractor.words(["spoon"]).numpy()
    logits = products[:, : extractor.detector_size].sum(axis=1) + regions.features[:, -1]
    assert overlaps(regions.boxes[[logits.argmax()]], np.array([SPOON]))[0, 0] > 0.6


def test_given_boxes_are_described_in_their_order(zero_shot):
    extractor = zero_shot.extraction.extractor
    boxes = np.array([SPOON, [170, 15, 410, 305]], np.float32)
    regions = extractor.regions(Image.open(PHOTO), boxes)
    np.testing.assert_allclose(regions.boxes, boxes, atol=0.01)
    products = regions.features[:, None, :-1] * extractor.words(["spoon", "cup"]).numpy()
    for half in np.split(products, [extractor.detector_size], axis=2):
        assert half.sum(axis=2).argmax(axis=1).tolist() == [0, 1]


def test_the_built_in_words_come_encoded(zero_shot):
    """If this fails, run encode_words.py."""
    extractor = zero_shot.extraction.extractor
    shipped = read_built_in_words(extractor.word_space) | read_vectors(extractor.word_space)
    assert shipped.keys() >= {*built_in_words(), *zero_shot.vocabulary.answers}
    some = ["cup", "to the left of", "wardrobe"]
    tolerance = 1e-3 if extractor.hardware.precision == "float32" else 2e-2
    np.testing.assert_allclose([shipped[word] for word in some], extractor.encode_words(some), atol=tolerance)


def test_a_first_answer_reads_no_text_tower_and_no_transformers(tmp_path, monkeypatch):
    monkeypatch.setenv("NMN_CACHE", str(tmp_path))
    script = f"""
import sys
from nmn_core import load_run

run = load_run("zero-shot")
print(run.ask({str(PHOTO)!r}, "What is to the right of the cup?").answer)
extractor = run.extraction.extractor
print("transformers" in sys.modules, "text" in vars(extractor.detector) | vars(extractor.encoder))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["spoon", "False", "False"]


def test_own_words_become_answers(tmp_path, pictures):
    words = tmp_path / "words.toml"
    words.write_bytes(b'\xef\xbb\xbf[names]\r\nBrew = ["Lemonade", " espresso "]\r\n')
    run = load_run("zero-shot", settings={"open-nmn.words": str(words)})
    assert run.ask(PHOTO, program="QueryName(Select[brew])").answer == "espresso"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("chisel\nrasp", "line 1"),
        ('[names]\ntool = "chisel"', "names.tool"),
        ('tool = ["chisel"]', "tool"),
        ('[layouts]\nsideways = ["along"]', "sideways"),
    ],
)
def test_a_wrong_word_list_is_named(tmp_path, text, cause):
    (tmp_path / "words.toml").write_text(text)
    with pytest.raises(NmnError, match=f"words.toml.*{cause}"):
        word_lists(str(tmp_path / "words.toml"))


def test_the_lexicon_follows_categories_plurals_and_phrases():
    lexicon = Lexicon(word_lists(None))
    assert {"duck", "dog"} <= lexicon.members("animals")
    assert "strawberry" in lexicon.members("strawberries")
    assert "glass" not in lexicon.members("glasses")
    layouts = lexicon.words(["on", "perched on", "within", "in"], torch.zeros(4, 1)).layout
    assert layouts[0].equal(layouts[1]) and layouts[2].equal(layouts[3]) and not layouts[0].equal(layouts[2])


def test_a_strangers_module_scores_any_word(site, pictures):
    site.load_text(
        "stirrers",
        """
from nmn_core import FixedBody, hookimpl
from nmn_schemas import ModuleSpec
nmn_interface = 1

class Stirrer(FixedBody):
    def forward(self, call):
        return call.named(call.spelled("teaspoon"))

@hookimpl
def nmn_register(register):
    register(ModuleSpec(name="Stirrer", output="attention", phrase="stirrer", neural=Stirrer, model="open-nmn"))
""",
    )
    run = load_run("zero-shot", settings={"modules": ["Stirrer"]})
    assert run.ask(PHOTO, program="QueryName(Stirrer)").answer == "spoon"


def test_training_teaches_a_new_name_and_keeps_the_rest(tmp_path, pictures):
    """The folder has pictures and no regions."""
    data = tmp_path / "data"
    shutil.copytree(pictures, data / "images")
    program = "QueryName(Select[utensil])"
    lines = [
        json.dumps({"id": image, "image": image, "question": "Which utensil?", "program": program, "answer": "stirrer"})
        for image in ("photo", "mirror", "both")
    ]
    (data / "train.questions.jsonl").write_text("\n".join(lines))
    words = tmp_path / "words.toml"
    words.write_text('[names]\nbrew = ["espresso"]')
    settings = {"open-nmn.words": str(words), "learning_rate": 0.1, "epochs": 12}
    run = train(tmp_path / "run", settings=settings, init="zero-shot", data=str(data))
    assert run.ask(PHOTO, program=program).answer == "stirrer"
    assert run.ask(PHOTO, program="QueryAttr[material](Select[table])").answer == "wood"

    # In training, an image is told the other images' answers, and never its own.
    memory = run.model.parts.memory
    word = torch.full((1, memory.answers.shape[1]), run.vocabulary.words.index("utensil"))
    own_fold = memory.folds.max().long()[None]
    assert memory.eval()(word, own_fold)[0, 0].sum() == 2
    assert memory.train()(word, own_fold)[0, 0].sum() == 1

    words.write_text('[names]\nbrew = ["lemonade"]')
    with pytest.raises(NmnError, match="words.toml have changed"):
        load_run(run.path).ask(PHOTO, program=program)


def test_zero_shot_takes_stored_regions_of_other_detail_unless_told_otherwise(zero_shot):
    def name_with(**settings):
        return Extraction("open", settings, zero_shot.hardware).recipe.name

    detailed = name_with(tiles=6, padding_stride=1, overview=True)
    assert zero_shot.takes_regions_of(detailed)
    assert not zero_shot.takes_regions_of(detailed.replace('"fingerprint":"', '"fingerprint":"0'))
    assert not load_run("zero-shot", settings={"open.tiles": 1}).takes_regions_of(detailed)
