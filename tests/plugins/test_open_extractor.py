"""The open extractor: its own layers against transformers', its batches, and the recipes that runs have stored."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn import functional

from nmn_core import Hardware
from nmn_core.data.recipe import Recipe, same_extractor
from nmn_core.features.extraction import Extraction
from nmn_core.kit import Pretrained, distinct_boxes, quiet_transformers
from nmn_plugins.extractors.open import OpenSettings, owl, siglip
from nmn_plugins.extractors.open.choosing import DUPLICATE, SIZE_BONUS, best_proposals
from nmn_plugins.extractors.open.extractor import OpenExtractor
from nmn_plugins.extractors.open.word_cache import WordCache
from nmn_schemas import NmnError
from plugin_tools import ROOT

PHOTO = ROOT / "docs" / "photo.jpg"
EXACT = Hardware("cpu", "float32")
WORDS = ["cup", "l'été  Noël", "t-shirt!", "12 cats", "猫", "a very " * 40 + "long name"]
# As version 0.1.0 wrote it into a run, and what that version made of the photograph.
STORED = json.loads((ROOT / "tests" / "plugins" / "stored_open_regions.json").read_text())
transformers = quiet_transformers()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The folders of a small OWLv2 and SigLIP with random weights, and the published OWL-ViT's tokenizer."""
    folder = tmp_path_factory.mktemp("small")
    published = Pretrained(OpenSettings().detector).path
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    towers = {"text_config": shape | {"vocab_size": 49408}, "vision_config": shape | {"image_size": 96}}
    torch.manual_seed(0)
    models = {
        "detector": transformers.Owlv2ForObjectDetection(transformers.Owlv2Config(**towers, projection_dim=16)),
        "encoder": transformers.SiglipModel(transformers.SiglipConfig(**towers)),
    }
    for role, model in models.items():
        for weight in model.parameters():
            torch.nn.init.normal_(weight, std=0.3)
        model.save_pretrained(folder / role)
        shutil.copy(published / "preprocessor_config.json", folder / role)
        transformers.AutoTokenizer.from_pretrained(published).save_pretrained(folder / role)
    return {role: str(folder / role) for role in models}


def pixels(towers, picture):
    levels = torch.from_numpy(np.array(picture)) / 255
    mean, spread = (torch.tensor(towers.preprocessing[key]) for key in ("image_mean", "image_std"))
    return ((levels - mean) / spread).permute(2, 0, 1)[None]


@torch.no_grad()
def test_the_detector_computes_what_transformers_does(small):
    detector = owl.Owl(small["detector"], EXACT)
    model = transformers.Owlv2ForObjectDetection.from_pretrained(small["detector"])
    texts = [prompt.format("cup") for prompt in owl.PROMPTS]
    tokens = transformers.AutoTokenizer.from_pretrained(small["detector"])(texts, padding=True, return_tensors="pt")
    picture = Image.open(PHOTO).resize((96, 96))
    theirs = model(pixel_values=pixels(detector, picture), **tokens)

    [ours] = detector.propose([picture], padding_stride=5)
    logits = ours.vectors @ detector.words(["cup"])[0] + ours.offsets[:, 0]
    torch.testing.assert_close(logits, theirs.logits[0].mean(dim=1), atol=1e-4, rtol=0)
    centres, sides = theirs.pred_boxes[0].chunk(2, dim=1)
    torch.testing.assert_close(ours.corners, torch.cat([centres - sides / 2, centres + sides / 2], dim=1).clamp(0, 1))


@torch.no_grad()
def test_the_encoder_computes_what_transformers_does(small):
    encoder = siglip.Siglip(small["encoder"], EXACT)
    model = transformers.SiglipModel.from_pretrained(small["encoder"])
    picture = Image.open(PHOTO).resize((96, 96))
    theirs = model.vision_model(pixels(encoder, picture))
    [ours] = encoder.view([picture], tiles=1, overview=False)
    torch.testing.assert_close(ours.patches.flatten(0, 1), theirs.last_hidden_state[0])
    torch.testing.assert_close(ours.whole, functional.normalize(theirs.pooler_output)[0])
    texts = model.text_model(encoder.tokens([siglip.PROMPT.format(word) for word in WORDS]))
    torch.testing.assert_close(encoder.words(WORDS), functional.normalize(texts.pooler_output))


@pytest.mark.parametrize(("role", "length"), [("detector", 16), ("encoder", 64)])
def test_the_published_tokenizers_are_read_as_transformers_reads_them(role, length):
    towers = getattr(OpenExtractor(OpenSettings(), EXACT), role)
    tokenizer = transformers.AutoTokenizer.from_pretrained(towers.pretrained.path)
    theirs = tokenizer(WORDS, padding="max_length", truncation=True, max_length=length).input_ids
    assert towers.tokens(WORDS).tolist() == theirs


def test_a_token_that_counts_twice_is_as_two_of_it(small):
    vision = siglip.Siglip(small["encoder"], EXACT).vision
    tokens = torch.randn(3, 16)
    counts = [torch.tensor([1.0, 1.0, 2.0]), torch.ones(4)]
    counted, repeated = vision.encode_each("vision_model.encoder", [tokens, tokens[[0, 1, 2, 2]]], counts)
    torch.testing.assert_close(counted, repeated[:3])


@pytest.mark.parametrize("overview", [False, True])
def test_regions_do_not_depend_on_their_batch(small, overview):
    extractor = OpenExtractor(OpenSettings(**small, regions=5, overview=overview), EXACT)
    pictures = [Image.open(PHOTO).resize(size) for size in [(600, 400), (1, 1), (3, 900), (300, 400)]]
    boxes = [None, None, None, np.array([[10, 20, 200, 300], [0, 0, 300, 400]], np.float32)]
    for picture, given, together in zip(pictures, boxes, extractor.batch(pictures, boxes), strict=True):
        alone = extractor.regions(picture, given)
        assert together.problem() is None
        assert together.features.shape[1] == extractor.feature_size == extractor.words(["cup"]).shape[1] + 1
        np.testing.assert_allclose(together.boxes, alone.boxes, atol=0.01)
        np.testing.assert_allclose(together.features, alone.features, atol=1e-4)


def test_a_stored_recipe_gives_the_regions_that_it_gave():
    extraction = Extraction.of(Recipe.parse(STORED["extractor"]), EXACT)
    assert same_extractor(extraction.recipe.name, STORED["extractor"])
    assert extraction.extractor.picture_side is None
    regions = extraction.extractor.regions(Image.open(PHOTO))
    np.testing.assert_allclose(regions.boxes[:8], STORED["first boxes"], atol=0.05)
    np.testing.assert_allclose(regions.features[:8, ::256], STORED["every 256th feature"], atol=1e-3)


def test_each_setting_changes_the_fingerprint(small):
    changes = [{}, {"tiles": 3}, {"regions": 5}, {"padding_stride": 1}, {"padding_stride": 2}, {"overview": True}]
    extractors = [OpenExtractor(OpenSettings(**small, **change), EXACT) for change in changes]
    assert len({extractor.fingerprint(False) for extractor in extractors}) == len(changes)


def test_pytorchs_own_format_gives_the_same_words(small, tmp_path):
    folder = shutil.copytree(small["encoder"], tmp_path / "encoder")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert siglip.Siglip(str(folder), EXACT).words(WORDS).equal(siglip.Siglip(small["encoder"], EXACT).words(WORDS))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer cannot be read"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "weights cannot be read"),
        (lambda folder: save_file({"other": torch.ones(1)}, folder / "model.safetensors"), "lacks the weight"),
    ],
)
def test_a_damaged_checkpoint_is_named(small, tmp_path, damage, cause):
    damage(shutil.copytree(small["detector"], tmp_path / "detector"))
    extractor = OpenExtractor(OpenSettings(detector=str(tmp_path / "detector"), encoder=small["encoder"]), EXACT)
    with pytest.raises(NmnError, match=f"The detector .* {cause}"):
        extractor.encode_words(["cup"])


def test_a_checkpoint_of_another_kind_is_named(small):
    with pytest.raises(NmnError, match="type 'siglip'. Set open.detector"):
        OpenExtractor(OpenSettings(detector=small["encoder"]), EXACT)


def test_proposals_are_chosen_as_greedy_suppression_would():
    generator = torch.Generator().manual_seed(0)
    starts, sides = torch.rand(2, 300, 2, generator=generator) / 4
    boxes = torch.cat([starts, starts + 0.2 + sides], dim=1)
    certainty = torch.rand(300, generator=generator)
    names = torch.arange(300) % 3
    scores = certainty + SIZE_BONUS * ((0.2 + sides).prod(dim=1) + 1e-4).log()
    greedy = distinct_boxes((boxes + 2 * names[:, None]).numpy(), scores.numpy(), DUPLICATE, 300)
    assert 10 < len(greedy) < 100
    assert best_proposals(boxes, certainty, names, 300).tolist() == greedy


def test_tiles_follow_the_pictures_shape():
    assert [siglip.tile_grid(size, 6) for size in [(640, 480), (480, 640), (3000, 500)]] == [(3, 2), (2, 3), (6, 1)]


def test_a_word_is_encoded_once(tmp_path):
    encoded = []

    def lengths(words):
        encoded.extend(words)
        return np.array([[len(word)] for word in words], np.float32)

    assert WordCache(tmp_path / "words", lengths, {})(["cup", "spoon", "cup"]).tolist() == [[3], [5], [3]]
    assert WordCache(tmp_path / "words", lengths, {})(["spoon", "l'été"]).tolist() == [[5], [5]]
    assert encoded == ["cup", "spoon", "l'été"]
