"""The shipped `english` parser, its wordings, and how it is rebuilt."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
import torch

from nmn_core import Hardware, load_data, load_parser, train_parser
from nmn_core.kit import Pretrained
from nmn_plugins.parsers.english.encoder import LAYERS, PUBLISHED, SmallBert, WideLinear
from nmn_plugins.parsers.english.rebuild import (
    INPUTS,
    RECIPE,
    SECOND_STAGE,
    SHIPPED,
    learns_as_shipped,
    pack,
    train_further,
)
from nmn_plugins.parsers.english.wordings.reader import GQA_REPEATS, gqa_hash
from nmn_plugins.parsers.english.wordings.templates import DIGITS, INVENTED, Templates
from nmn_plugins.parsers.generator import GeneratorSettings
from nmn_plugins.parsers.generator.encoders import GROUP_SIZE
from nmn_schemas import NmnError, format_program, normal_question, parse_program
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
        ("Why is the dog wet?", "why"),
        ("What is the spoon for?", "what it is for"),
        ("How is the coffee brewed?", "how something is"),
        ("WHEN does the train leave", "times"),
        ("What does the label say?", "read text"),
        ("What’s the boy’s name?", "who or which"),
        ("What is the price of the hat?", "measure"),
        ("How many kinds of fruit are there?", "not kinds"),
        ("Is the man older than the woman?", '"older than"'),
        ("What color is the oldest car?", '"oldest"'),
        ("Is there a giraffe, and what color is it?", "two questions"),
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
        "What is the man waiting for?",
        "And what color is the cup?",
    ],
)
def test_a_question_that_only_resembles_a_declined_one_is_answered(english, question):
    assert english.decline(question, english.parse([question])[0]) is None


def test_a_program_about_something_that_nobody_mentioned_is_declined(english):
    assert '"cup"' in english.decline("What color is the dog?", parse_program("QueryAttr[color](Select[cup])"))


@pytest.mark.parametrize(
    ("question", "program", "words"),
    [
        ("Are there three cups?", "Exist(Select[cup])", ["three"]),
        ("Are there 12 cups?", "Equal(Quantity(Select[cup]), Number[12])", []),
        ("Are there more cups than hats?", "And(Exist(Select[cup]), Exist(Select[hat]))", ["more", "than"]),
        ("Are both cups red?", "VerifyAttr[red](Select[cup])", ["both"]),
        ("Is there no cup and no hat?", "And(Not(Exist(Select[cup])), Exist(Select[hat]))", ["no"]),
        ("Are there no more than two cups?", "AtMost(Quantity(Select[cup]), Number[2])", []),
        ("Is the plane in motion?", "Exist(Select[airplane])", ["motion"]),
        ("Is my tea pot really red?", "VerifyAttr[red](Select[teapot])", []),
    ],
)
def test_the_words_that_a_program_leaves_out_are_found(english, question, program, words):
    assert english.left_out(question, parse_program(f"AnswerLogic({program})")) == words


def test_a_program_with_a_number_that_nobody_stated_is_declined(english):
    program = parse_program("AnswerLogic(Equal(Quantity(Select[cup]), Number[2]))")
    assert '"2"' in english.decline("Are there cups?", program)


@pytest.mark.parametrize(
    "typed",
    [
        "1. What color is the pillow?",
        "Q3: what color is the pillow",
        "Hi! What color is the pillow? Thank you.",
        "what color is the pillow thanks",
        "What color is the pillow?\nAnswer the question using a single word or phrase.",
        "Answer in one word. What color is the pillow? Be brief.",
        "Question: What color is the pillow? Short answer:",
        "Waht colr is teh pilow?",
    ],
)
def test_asides_are_dropped_and_slips_mended(english, typed):
    assert english.as_read(normal_question(typed)) == "what color is the pillow?"


def test_a_rare_word_is_not_taken_for_a_slip(english):
    question = "is there a wok, a pug, a scone, a grater, a wrapper or bedding on the sill?"
    assert english.as_read(question) == question


def test_a_parser_whose_record_does_not_ask_for_tidying_reads_questions_as_typed(tmp_path):
    path = shutil.copytree(SHIPPED, tmp_path / "older") / "parser.json"
    record = json.loads(path.read_text())
    del record["config"]["settings"]["english"]["tidy"]
    path.write_text(json.dumps(record))
    older = load_parser(path.parent)
    assert older.as_read("1. waht is >2?") == "1. waht is >2?"
    assert "Union" not in format_program(older.parse(["Is there the hats and the shoes?"])[0])


def test_the_longest_question_gets_a_well_typed_program(english):
    # A word that a closed slot refuses stays in the program, which is then declined.
    check_program(english.parse(["a," * 499])[0], english.grammar.modules, noisy=True)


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
    templates = Templates(0, second_stage=True)
    for rule in (rule for rules in templates.rules.values() for rule in rules):
        for wording in rule.wordings:
            parts = set(re.findall(r"<(\w+)>", wording))
            assert set(re.findall(r"\$(\w+)", rule.meaning)) <= parts, wording
            assert {part.rstrip("234") for part in parts} <= {*templates.rules, *templates.words, *INVENTED, DIGITS}, (
                wording
            )


def test_the_wordings_use_every_module_and_follow_from_the_seed(english):
    data = load_data("wordings", {"wordings.questions": 4000})
    examples = list(data.examples("train"))
    assert {step.module for example in examples for step in example.program} == set(english.grammar.modules)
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
    assert not learns_as_shipped(as_shipped)  # It also learned from 230,000 generated ones.


def test_the_recipe_has_the_shipped_parsers_settings(english):
    config = english.folder.read_record().config
    for key, value in RECIPE.items():
        plugin, _, name = key.rpartition(".")
        assert (config.settings[plugin] if plugin else dict(config))[name] == value, key


def test_a_question_gets_the_same_program_alone_as_among_others_of_any_length():
    parser = load_parser("english", Hardware("cpu", "float32"))
    questions = [example.question for example in islice(load_data("wordings").examples("train"), 3 * GROUP_SIZE + 1)]
    assert parser.parse(questions) == [parser.parse([question])[0] for question in questions]


def test_the_fast_product_has_the_gradients_of_a_linear_layer():
    fast, plain = WideLinear(256, 192), torch.nn.Linear(256, 192)
    plain.load_state_dict(fast.state_dict())
    states = torch.randn(3, 5, 256, requires_grad=True)
    gradients = [
        torch.autograd.grad(each(states).square().sum(), [states, *each.parameters()]) for each in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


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


def test_a_rebuilt_parser_learns_in_both_stages_and_computes_the_same_when_packed(english, gqa, tmp_path):
    settings = {"wordings.questions": 100, "wordings.demo_questions": 0, "wordings.gqa": [str(gqa)]}
    settings["modules"] = list(english.grammar.modules)
    first = train_parser(tmp_path / "first", settings=settings, parser="english", data="wordings", epochs=1)
    stage = SECOND_STAGE | {"questions": 50, "demo_questions": 0, "steps": 2}
    trained = train_further(first, tmp_path / "second", stage)
    assert not torch.equal(load_parser(first).fixed, load_parser(trained).fixed)
    pack(trained, tmp_path / "packed")
    whole, packed = load_parser(trained), load_parser(tmp_path / "packed")
    assert packed.folder.weights.stat().st_size < whole.folder.weights.stat().st_size / 2
    assert str(gqa) not in packed.folder.record.read_text()
    inputs, shipped = (json.loads((folder / INPUTS).read_text()) for folder in (tmp_path / "packed", SHIPPED))
    assert all(inputs[key] == shipped[key] for key in ("encoder_fingerprint", "second_stage"))
    ids = torch.arange(2000, 2010)[None]
    states = [parser.encoder.encode_pieces(ids, ids >= 0) for parser in (whole, packed)]
    assert torch.cosine_similarity(*states, dim=2).min() > 0.99


def test_a_score_on_the_split_that_it_learned_from_is_marked(nmn, gqa):
    marks = [
        nmn("parser", "eval", "english", "--data", gqa, "--split", split, "--json").json["seen"]
        for split in ("val", "testdev")
    ]
    assert marks == ["the parser english was trained on some of this split's questions", None]
