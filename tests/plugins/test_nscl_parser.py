from dataclasses import replace

import pytest
import torch

from nmn_core import load_data
from nmn_core.api.run import train_parser
from nmn_core.kit import JsonlLayout
from nmn_core.runs.parser_loading import load_parser
from nmn_core.scores.parser_evaluation import evaluate_parser
from nmn_plugins.models.nscl.writers import FaithfulWriter
from nmn_schemas import NmnError, format_program, parse_program

DEMO = {"demo.images": 150, "demo.test_images": 20, "device": "cpu"}


@pytest.fixture(scope="module")
def answers_only(tmp_path_factory, cache):
    """The demo's questions about one object's attribute or name, with no program in the training split."""
    demo, folder = load_data(settings=DEMO), tmp_path_factory.mktemp("answers")
    for split in ("train", "test"):
        asked = [e for e in demo.examples(split) if len(e.program) == 2 and e.program[1].module.startswith("Query")]
        examples = [replace(each, program=None) if split == "train" else each for each in asked]
        JsonlLayout(folder).write(split, examples, demo.dataset.scenes(split))
    return folder


@pytest.fixture(scope="module")
def reinforced(tmp_path_factory, answers_only):
    out = tmp_path_factory.mktemp("reinforced") / "parser"
    return load_parser(train_parser(out, parser="gru-reinforce", data=answers_only, epochs=12, device="cpu"))


def test_it_learns_from_programs(tmp_path):
    parser = load_parser(train_parser(tmp_path / "gru", settings=DEMO, parser="gru", epochs=5, learning_rate=0.01))
    report = evaluate_parser(parser, None)
    assert report["exact_match"] > 0.5 and report["well_typed"] == 1
    assert format_program(parser.parse(["What color is the star?"])[0]) == "QueryAttr[color](Select[star])"


def test_it_learns_from_answers_alone(reinforced):
    assert evaluate_parser(reinforced, None)["exact_match"] > 0.9


def test_any_question_gets_a_well_typed_program(reinforced):
    questions = ["qué?", "larger", "red red red above above", "circle " * 140, "Is the scene the scene of the scene?"]
    for program in reinforced.parse(questions):
        assert reinforced.grammar.read(reinforced.grammar.spell(program)) == program


def follow(parser, question, program):
    """Whether some choice among repeated mentions writes the program faithfully."""
    segmented, choices = parser.vocabulary.segment(question), parser.grammar.spell(program)

    def search(outputs):
        writer = FaithfulWriter(parser.grammar, parser.vocabulary, segmented)
        for output in outputs:
            writer.add(output)
        if writer.draft.done:
            return writer.faithful
        choice = choices[len(outputs)]
        spelt = [choice, *(writer.first_unit + at for at, word in segmented.mentions.items() if word == choice)]
        return any(search([*outputs, output]) for output in writer.allowed() if output in spelt)

    return search([])


def test_the_search_can_reach_every_true_program_and_skips_scrambled_ones(reinforced):
    questions = load_data(settings=DEMO).questions("test")
    examples = list(reinforced.blueprint.examples(questions, range(len(questions))))
    assert [each.question for each in examples if not follow(reinforced, each.question, each.program)] == []
    question = "what do the red circle and the star have in common?"
    assert not follow(reinforced, question, parse_program("Common(Select[circle], FilterAttr[red](Select[star]))"))
    assert not follow(reinforced, question, parse_program("Common(Select[circle], Select[star])"))


def test_a_run_can_judge_in_place_of_the_scene_graphs(tiny_run, tmp_path):
    settings = {"demo.images": 40, "demo.test_images": 8, "epochs": 1, "device": "cpu", "parser": "gru-reinforce"}
    judged = load_parser(train_parser(tmp_path / "run", settings=settings | {"gru-reinforce.run": str(tiny_run.path)}))
    symbolic = load_parser(train_parser(tmp_path / "scenes", settings=settings))
    assert not torch.equal(judged.outputs.weight, symbolic.outputs.weight)
    with pytest.raises(NmnError, match="is not a run"):
        train_parser(tmp_path / "none", settings=settings | {"gru-reinforce.run": str(tmp_path / "missing")})


def test_answers_alone_need_concept_words(tmp_path):
    (tmp_path / "data").mkdir()
    JsonlLayout(tmp_path / "data").write("train", load_data(settings=DEMO).examples("test"), [])
    with pytest.raises(NmnError, match="no scene graphs to take concept words from"):
        train_parser(tmp_path / "parser", parser="gru-reinforce", data=tmp_path / "data")
