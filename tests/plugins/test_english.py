"""The shipped `english` parser, its wordings, and how it is rebuilt."""

import json
import os
import re
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
import torch

from nmn_core import Hardware, load_data, load_parser, train_parser
from nmn_core.kit import Pretrained
from nmn_plugins.parsers.english.encoder import LAYERS, PUBLISHED, SmallBert
from nmn_plugins.parsers.english.rebuild import INPUTS, RECIPE, SHIPPED, learns_as_shipped, pack
from nmn_plugins.parsers.english.wordings.reader import GQA_REPEATS, gqa_hash
from nmn_plugins.parsers.english.wordings.templates import INVENTED, Templates
from nmn_plugins.parsers.generator import GeneratorSettings
from nmn_plugins.parsers.generator.encoders import GROUP_SIZE
from nmn_schemas import NmnError, format_program, parse_program
from nmn_schemas.program import canonical, check_program


@pytest.fixture(scope="module")
def english():
    return load_parser("english")


def exact_match(parser, examples):
    programs = parser.parse([example.question for example in examples])
    gold = [canonical(example.program, parser.grammar.modules) for example in examples]
    return sum(one == other for one, other in zip(programs, gold, strict=True)) / len(gold)


def gqa_record(question, *steps):
    semantic = [
        {"operation": operation, "argument": argument, "dependencies": [at - 1] if at else []}
        for at, (operation, argument) in enumerate(steps)
    ]
    return {"imageId": "1", "question": question, "answer": "red", "semantic": semantic}


@pytest.fixture
def gqa(tmp_path):
    folder = tmp_path / "gqa"
    folder.mkdir()
    color = ("query", "color")
    splits = {
        "val": [
            gqa_record("What color is the gondola?", ("select", "gondola (1)"), color),
            gqa_record("What color is the tall obelisk?", ("select", "obelisk (1)"), color),
            gqa_record("What color is the zeppelin?", ("select", "airship (1)"), color),
        ],
        "train": [gqa_record("What color is the samovar?", ("select", "samovar (1)"), color)],
        "testdev": [gqa_record("What color is the gazebo?", ("select", "gazebo (1)"), color)],
    }
    for split, records in splits.items():
        (folder / f"{split}_balanced_questions.json").write_text(json.dumps(dict(enumerate(records))))
    return folder


@pytest.mark.parametrize(
    ("question", "program"),
    [
        ("What color is the star?", "QueryAttr[color](Select[star])"),
        ("  WHICH colour is the star", "QueryAttr[color](Select[star])"),
        ("Is the star not cyan?", "AnswerLogic(Exist(FilterNot[cyan](Select[star])))"),
        ("What’s she holding?", "QueryName(RelateObj[holding](Select[she]))"),
        ("How many wombats can you see?", "Count(Select[wombat])"),
        ("Is the harpsichord mauve?", "AnswerLogic(VerifyAttr[mauve](Select[harpsichord]))"),
        ("How many men are there?", "Count(Select[man])"),
        ("How many buses are there?", "Count(Select[bus])"),
        ("Are there any cookies?", "AnswerLogic(Exist(Select[cookie]))"),
        ("Is the light red?", "AnswerLogic(VerifyAttr[red](Select[light]))"),
    ],
)
def test_a_question_gets_its_program_and_is_not_declined(english, question, program):
    parsed = english.parse([question])[0]
    assert format_program(parsed) == program
    assert english.decline(question, parsed) is None
    assert english.left_out(question, parsed) == []


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("Why is the dog wet?", "not why"),
        ("WHEN does the train leave", "times"),
        ("What does the label say?", "read text"),
        ("What’s the boy’s name?", "who or which"),
        ("Are there 2 cups?", "How many"),
        ("Which cup is the smallest?", "ranks"),
        ("Is every cup full?", "every object"),
        ("Are all the cups red?", "every object"),
        ("Is the girl not holding a cup?", "negate only attributes"),
        ("Is there no cup?", "negate only attributes"),
        ("Is this a giraffe, a zebra or a horse?", "two options"),
        ("Is the star red, green, or cyan?", "two options"),
        ("Is there another giraffe?", "leaves an object out"),
        ("Is the bottle between the cup and the brush?", "two ends"),
        ("Is there a giraffe, and what color is it?", "two questions"),
        ("Does the bus lack wheels?", "negate only attributes"),
        ("Is the woman wearing a jacket and a suitcase?", "only one of the two"),
        ("good morning", "English question"),
    ],
)
def test_a_declined_question_is_told_why(english, question, reason):
    assert reason in english.decline(question, english.parse([question])[0])


@pytest.mark.parametrize(
    "question",
    [
        "What is the man reading?",
        "Would you say the cup is full?",
        "Isn't the cup full?",
        "Is the cup full or not?",
        "Are the two animals the same color?",
        "Are there both cups and plates?",
        "Which is more colorful, the cup or the bowl?",
        "What time of day is it?",
        "What shape is the table, square or round?",
        "Which is larger, the cup or the bowl?",
        "Is there a nest in the forest?",
    ],
)
def test_a_question_that_only_resembles_a_declined_one_is_answered(english, question):
    assert english.decline(question, english.parse([question])[0]) is None


def test_a_program_about_something_that_nobody_mentioned_is_declined(english):
    assert '"cup"' in english.decline("What color is the dog?", parse_program("QueryAttr[color](Select[cup])"))


def test_the_longest_question_gets_a_well_typed_program(english):
    check_program(english.parse(["a," * 499])[0], english.grammar.modules)


def test_it_parses_the_demo(english):
    demo = load_data("demo", {"demo.images": 2, "demo.test_images": 20})
    assert exact_match(english, list(demo.examples("test"))) > 0.9


def test_it_parses_the_wordings_that_are_in_the_package_now(english):
    wordings = load_data("wordings", {"wordings.seed": 1, "wordings.questions": 300})
    assert exact_match(english, list(islice(wordings.examples("train"), 300))) > 0.9


@pytest.mark.skipif("NMN_SAMPLE_DATA" not in os.environ, reason="needs real GQA questions")
def test_it_parses_real_gqa_questions_that_it_has_not_seen(english):
    gqa = load_data(Path(os.environ["NMN_SAMPLE_DATA"]) / "gqa-sample")
    assert exact_match(english, list(islice(gqa.examples("train"), 0, None, 20))) > 0.82


def test_it_loads_without_transformers():
    code = (
        "import sys, nmn_core; nmn_core.load_parser('english').parse(['a cup?']); print('transformers' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "False"


def test_the_shipped_files_are_small_and_name_no_folder(english):
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*") if path.is_file()) < 15_000_000
    assert '"/' not in english.folder.record.read_text()


def test_every_rule_has_the_parts_that_it_names():
    templates = Templates(0)
    for rule in (rule for rules in templates.rules.values() for rule in rules):
        for wording in rule.wordings:
            parts = set(re.findall(r"<(\w+)>", wording))
            assert set(re.findall(r"\$(\w+)", rule.meaning)) <= parts, wording
            assert {part.rstrip("2") for part in parts} <= {*templates.rules, *templates.words, *INVENTED}, wording


def test_the_wordings_use_every_module_and_follow_from_the_seed():
    data = load_data("wordings")
    examples = list(data.examples("train"))
    assert {step.module for example in examples for step in example.program} == set(data.modules)
    assert examples == list(data.examples("train"))
    assert examples[0].question != next(data.examples("test")).question


def test_only_faithful_val_questions_of_gqa_are_learned_from(gqa):
    data = load_data("wordings", {"wordings.questions": 1, "wordings.demo_questions": 0, "wordings.gqa": [str(gqa)]})
    real = {(example.question, example.program) for example in list(data.examples("train"))[1:]}
    assert real == {("What color is the gondola?", parse_program("QueryAttr[color](Select[gondola])"))}


def test_the_shipped_questions_are_picked_in_their_order_from_any_folder_that_has_them(gqa, tmp_path, monkeypatch):
    color = ("query", "color")
    records = [
        gqa_record(f"What color is the {name}?", ("select", f"{name} (1)"), color) for name in ("cup", "hat", "van")
    ]
    (gqa / "val_balanced_questions.json").write_text(json.dumps(dict(enumerate(records))))
    wanted = [
        (f"What color is the {name}?", parse_program(f"QueryAttr[color](Select[{name}])")) for name in ("van", "cup")
    ]
    (tmp_path / "hashes.txt").write_text("\n".join(gqa_hash(*each) for each in wanted))
    settings = {"wordings.questions": 1, "wordings.demo_questions": 0, "wordings.gqa": [str(gqa)]}
    settings["wordings.gqa_as_shipped"] = True
    with pytest.raises(NmnError, match=r"lack 84\d of the 843"):
        list(load_data("wordings", settings).examples("train"))
    monkeypatch.setattr("nmn_plugins.parsers.english.wordings.reader.SHIPPED_GQA", tmp_path / "hashes.txt")
    examples = list(load_data("wordings", settings).examples("train"))[1:]
    assert [(each.question, each.program) for each in examples] == wanted * GQA_REPEATS


@pytest.mark.skipif("NMN_SAMPLE_DATA" not in os.environ, reason="needs real GQA questions")
def test_every_gqa_question_that_the_shipped_parser_learned_from_is_found_again():
    folders = [str(Path(os.environ["NMN_SAMPLE_DATA"]) / name) for name in ("gqa-graphs", "gqa-programs")]
    settings = {"wordings.questions": 1, "wordings.demo_questions": 0, "wordings.gqa": folders}
    as_shipped = settings | {"wordings.gqa_as_shipped": True}
    assert len(list(load_data("wordings", as_shipped).examples("train"))) == 1 + 843 * GQA_REPEATS
    assert not learns_as_shipped(as_shipped)  # It also learned from 214,000 generated ones.


def test_the_recipe_has_the_shipped_parsers_settings(english):
    config = english.folder.read_record().config
    for key, value in RECIPE.items():
        plugin, _, name = key.rpartition(".")
        assert (config.settings[plugin] if plugin else dict(config))[name] == value, key


def test_a_question_gets_the_same_program_alone_as_among_others_of_any_length():
    parser = load_parser("english", Hardware("cpu", "float32"))
    questions = [example.question for example in islice(load_data("wordings").examples("train"), 3 * GROUP_SIZE + 1)]
    assert parser.parse(questions) == [parser.parse([question])[0] for question in questions]


def test_with_whole_embeddings_the_encoder_starts_as_the_published_models_lowest_layers(tmp_path, monkeypatch):
    monkeypatch.setattr("nmn_plugins.parsers.english.encoder.EMBEDDING_RANK", 384)
    SmallBert.freeze(tmp_path, PUBLISHED)
    encoder = SmallBert(tmp_path, GeneratorSettings()).eval()
    encoder.load_published(PUBLISHED)
    ids = torch.tensor([encoder.tokenizer.encode("what is the woman next to the red car holding?").ids])
    published = (
        Pretrained(PUBLISHED)
        .load("BertModel", Hardware("cpu", "float32"))(ids, output_hidden_states=True)
        .hidden_states[LAYERS]
    )
    assert torch.cosine_similarity(encoder.encode_pieces(ids, ids >= 0), published, dim=2).min() > 0.999


def test_a_packed_parser_is_smaller_and_computes_the_same(gqa, tmp_path):
    settings = {"wordings.questions": 100, "wordings.demo_questions": 0, "wordings.gqa": [str(gqa)]}
    trained = train_parser(tmp_path / "trained", settings=settings, parser="english", data="wordings", epochs=1)
    pack(trained, tmp_path / "packed")
    whole, packed = load_parser(trained), load_parser(tmp_path / "packed")
    assert packed.folder.weights.stat().st_size < whole.folder.weights.stat().st_size / 2
    assert str(gqa) not in packed.folder.record.read_text()
    inputs, shipped = (json.loads((folder / INPUTS).read_text()) for folder in (tmp_path / "packed", SHIPPED))
    assert inputs["encoder_fingerprint"] == shipped["encoder_fingerprint"]
    ids = torch.arange(2000, 2010)[None]
    states = [parser.encoder.encode_pieces(ids, ids >= 0) for parser in (whole, packed)]
    assert torch.cosine_similarity(*states, dim=2).min() > 0.99


def test_a_score_on_the_split_that_it_learned_from_is_marked(nmn, gqa):
    marks = [
        nmn("parser", "eval", "english", "--data", gqa, "--split", split, "--json").json["seen"]
        for split in ("val", "testdev")
    ]
    assert marks == ["the parser english was trained on some of this split's questions", None]
