import gzip
import json
import shutil

import numpy as np
import pytest
import torch

from conftest import TINY, sets
from nmn_core import Regions, load_run, train
from nmn_core.base.arrays import Arrays
from nmn_core.base.cache import Entry
from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import registry
from nmn_core.features.block_cache import fill_blocks
from nmn_core.features.features import Features
from nmn_core.features.pretrained import quiet_transformers
from nmn_core.kit import Pretrained
from nmn_plugins.features.fasttext.encoder import FastText
from nmn_plugins.features.lxmert.encoder import Lxmert
from nmn_schemas import Example, FeatureSpec, NmnError, parse_program

EXACT = Hardware("cpu", "float32")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "is", "the", "red", "cup", "##s", "left", "?", "color"]
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 16,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "initializer_range": 0.3,
}


def saved(folder, kind, **sizes):
    transformers = quiet_transformers()
    model = getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**SIZES, **sizes)).eval()
    tokenizer = transformers.BertTokenizerFast(vocab={word: index for index, word in enumerate(WORDS)})
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def test_lxmert_equals_the_stock_model_and_gets_boxes_as_fractions(tmp_path):
    model, tokenizer = saved(tmp_path, "Lxmert", l_layers=2, r_layers=2, x_layers=2, visual_feat_dim=6)
    random = np.random.default_rng(0)
    few, many = (
        Regions(
            200, 100, np.sort(random.uniform(0, 100, (count, 4))) * [2, 1, 2, 1], random.random((count, 6), np.float32)
        )
        for count in (3, 5)
    )
    texts, images = ["is the cup red?", "red cups?", "is the cup left?"], [few, many, many]
    encoder, boxes = Lxmert(tmp_path, None, EXACT), []
    encoder.model.encoder.visn_fc.register_forward_pre_hook(lambda _, inputs: boxes.append(inputs[1]))
    ours = encoder.embed(texts, images)
    torch.testing.assert_close(boxes[0][1], torch.tensor(many.boxes / [200, 100, 200, 100]).float())
    stock = [
        model(
            **tokenizer(text, return_tensors="pt"),
            visual_feats=torch.tensor(each.features[None]),
            visual_pos=torch.tensor(each.corners[None]),
        )
        for text, each in zip(texts, images, strict=True)
    ]
    torch.testing.assert_close(ours.regions, torch.cat([each.vision_output[0] for each in stock]), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        ours.tokens, torch.cat([each.language_output[0, 1:-1] for each in stock]), atol=1e-4, rtol=1e-4
    )


def test_an_argument_is_the_mean_of_its_pieces_in_the_question(tmp_path):
    model, tokenizer = saved(tmp_path, "Bert", num_hidden_layers=1, max_position_embeddings=12)
    features = Features(registry().get(FeatureSpec, "bert"), str(tmp_path), tmp_path, None, EXACT)
    encoded = features.encode(
        [Example("q", "i", "Is  the CUPS red", parse_program("QueryAttr[color](Select[cup])"))], None
    )
    states = model(**tokenizer("is the cups red?", return_tensors="pt")).last_hidden_state[0]
    torch.testing.assert_close(encoded.arguments[0], states[3:5].mean(dim=0))
    assert encoded.found.tolist() == [True, False]
    with pytest.raises(NmnError, match="the encoder reads 12"):
        features.encode([Example("q", "i", "red " * 12)], None)


def test_fasttext_bin_has_subwords_as_gensim_computes_them(tiny_run):
    from gensim.models.fasttext import load_facebook_vectors

    words, vectors = ["circle", "circular"], load_facebook_vectors(str(tiny_run.folder.encoder / "model.bin"))
    assert [word in vectors.key_to_index for word in words] == [True, False]
    np.testing.assert_allclose(
        FastText(tiny_run.folder.encoder, None, EXACT).embed_words(words), vectors[words], atol=1e-6
    )


@pytest.mark.parametrize("name", ["words.vec", "words.vec.gz"])
def test_fasttext_vec_with_unicode_spaces_in_tokens(tmp_path, name):
    content = "3 2\r\nnew\u00a0york 9 9 \r\nred 1 2 \r\ncup 3 4 \r\n".encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert FastText(tmp_path / name, None, EXACT).embed_words(["red cup", "unknown"]).tolist() == [[2, 3], [0, 0]]


@pytest.mark.parametrize("features", ["lxmert", "bert"])
def test_a_local_encoder_moves_with_its_run_and_serves_as_a_folder(tmp_path, monkeypatch, features):
    settings = TINY | {"features": features, f"{features}.steps": 4, f"{features}.hidden": 32, "epochs": 1}
    run = train(tmp_path / "run", settings=settings, encoder="local")
    answers = list(run.predict())
    from_folder = train(
        tmp_path / "other", settings=TINY | {"features": features, "epochs": 1}, encoder=str(run.folder.encoder)
    )
    assert list(from_folder.predict()) == answers
    moved = shutil.move(run.path, tmp_path / "moved é")
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "another machine"))
    assert list(load_run(moved).predict()) == answers
    with pytest.raises(NmnError, match="cannot be loaded.*--encoder"):
        load_run(from_folder.path)
    assert list(load_run(from_folder.path, encoder=str(moved / "encoder")).predict()) == answers
    saved(tmp_path / "stranger", features.title(), **({"num_hidden_layers": 1} if features == "bert" else {}))
    with pytest.raises(NmnError, match="is not the one"):
        load_run(from_folder.path, encoder=str(tmp_path / "stranger"))


def test_the_published_bert(tmp_path):
    run = train(
        tmp_path / "run", settings=TINY | {"demo.images": 6, "demo.test_images": 2, "features": "bert", "epochs": 1}
    )
    assert run.record.encoder.name == "google-bert/bert-base-uncased"
    red, blue, table = run.features.words(["red", "blue", "table"])
    assert torch.cosine_similarity(red, blue, dim=0) > torch.cosine_similarity(red, table, dim=0)


@pytest.mark.parametrize("damage", ["missing", "empty", "other model", "no tokenizer", "few weights", "cut short"])
def test_an_encoder_that_cannot_be_loaded_is_never_replaced(nmn, tmp_path, damage):
    folder = tmp_path / "encoder"
    saved(folder, "Bert", num_hidden_layers=1)
    config, weights = folder / "config.json", folder / "model.safetensors"
    if damage == "missing":
        shutil.rmtree(folder)
    elif damage in ("empty", "no tokenizer"):
        for path in folder.glob("*" if damage == "empty" else "[tv]*"):
            path.unlink()
    elif damage == "few weights":
        config.write_text(config.read_text().replace('"num_hidden_layers": 1', '"num_hidden_layers": 2'))
    elif damage == "cut short":
        weights.write_bytes(weights.read_bytes()[:-100])
    features = "lxmert" if damage == "other model" else "bert"
    outcome = nmn("train", *sets(TINY), "--features", features, "--encoder", folder, "--out", tmp_path / "run")
    assert outcome.code == 1 and "cannot be loaded" in outcome.err and "--encoder" in outcome.err


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("config.json", {"attn_implementation": "stranger/kernel"}),
        ("config.json", {"inner": {"_attn_implementation_internal": "stranger/kernel"}}),
        ("config.json", {"transformers_weights": "adapter_model.bin"}),
        ("model.safetensors.index.json", {"weight_map": {"pooler.dense.bias": "weights.bin"}}),
    ],
)
def test_an_encoder_folder_cannot_name_code_or_a_pickle(tmp_path, name, fields):
    saved(tmp_path, "Bert", num_hidden_layers=1)
    path = tmp_path / name
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | fields))
    with pytest.raises(NmnError, match="can make transformers load code"):
        Pretrained(tmp_path).load("BertModel", EXACT)


def test_encoding_on_the_fly_trains_the_same_run(tiny_run, tmp_path):
    live = train(tmp_path / "run", settings=TINY, cache_features=False)
    assert live.folder.weights.read_bytes() == tiny_run.folder.weights.read_bytes()


def test_a_cache_build_goes_on_where_it_stopped(tmp_path):
    computed = []

    def fill(stop_at):
        def compute(first, last):
            if first == stop_at:
                raise OSError("No space left on device")
            computed.append(first)
            return {"rows": (first, np.arange(first, last) + 1)}

        return fill_blocks(
            "test",
            Entry("test.h5", str(tmp_path)),
            {"odd": ((3,), np.uint8), "rows": ((10,), np.int64)},
            10,
            3,
            compute,
        )

    with pytest.raises(OSError, match="No space"):
        fill(6)
    arrays = fill(None)
    assert arrays["rows"].tolist() == Arrays.open(arrays.path)["rows"].tolist() == list(range(1, 11))
    assert arrays["rows"].flags.aligned
    assert computed == [0, 3, 6, 9]


def test_a_cache_larger_than_the_disk_is_refused(tmp_path):
    with pytest.raises(NmnError, match="GB free.*NMN_CACHE"):
        fill_blocks("test", Entry("test.h5", str(tmp_path)), {"rows": ((10**15,), np.int64)}, 10**15, 10**14, None)
