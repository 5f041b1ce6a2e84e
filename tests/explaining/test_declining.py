"""`nmn ask` answers the question that was asked, or declines to. It also takes values in place of steps'."""

from collections import Counter

import numpy as np
import pytest
import torch

from conftest import TINY
from nmn_core import train
from nmn_core.base.registry import registry
from nmn_core.kit import overlaps
from nmn_core.runs.unsaid_words import UnsaidWords
from nmn_schemas import Example, ModuleSpec, parse_program

STAR = "QueryAttr[color](Select[star])"
BOTH = "AnswerLogic(And(Exist(Select[star]), Exist(Select[ring])))"


@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("AnswerLogic(Exist(Select[sqaure]))", "'sqaure'. Did you mean 'square'?"),
        ("QueryAttr[colour](Select[star])", "Did you mean 'color'?"),
        ("QueryAttr[star](Select[star])", "never met 'star' as the type"),
        ("ChooseAttr[pink, orange](Select[star])", "never met the word 'orange'"),
        ("ChooseName[symbol, star](Select[star])", "could never be chosen"),
    ],
)
def test_a_program_that_the_run_cannot_follow_is_refused(nmn, tiny_run, program, said):
    refused = nmn("ask", tiny_run.path, "test-0", "--program", program)
    assert refused.code == 1 and said in refused.err
    assert tiny_run.execute(program, "test-0").answer is None


def test_counting_needs_numbers_among_the_answers(nmn, demo_copy, tmp_path):
    path = demo_copy / "train.questions.jsonl"
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "Count" not in line))
    run = train(tmp_path / "run", data=demo_copy, features="fasttext", encoder="local", epochs=1)
    assert "none that Count can give" in nmn("ask", run.path, "test-0", "--program", "Count(Select[star])").err


def test_an_object_that_is_not_found_gets_no_colour(nmn, tiny_run):
    declined = nmn("ask", tiny_run.path, "test-0", "--program", STAR, "--force", "1=none", "--json").json
    assert (declined["answer"], declined["reason"]) == (None, "no star could be found") and declined["answers"]
    assert nmn("ask", tiny_run.path, "test-0", "--program", STAR, "--force", "1=0", "--json").json["reason"] is None


@pytest.mark.parametrize(
    ("question", "program", "left_out"),
    [
        ("Is the star not cyan?", "AnswerLogic(VerifyAttr[cyan](Select[star]))", ["not"]),
        ("Isn't the star cyan?", "AnswerLogic(VerifyAttr[cyan](Select[star]))", ["not"]),
        ("Is the star not cyan?", "AnswerLogic(Exist(FilterNot[cyan](Select[star])))", []),
        ("Which colour is the star", "QueryName(Select[star])", ["colour"]),
        ("Which colour are the stars", STAR, []),
        ("What color is the star above the ring?", STAR, ["above", "ring"]),
        ("What color is the shiny star?", STAR, ["shiny"]),
        ("What color is the shiny star?", "QueryAttr[color](FilterAttr[metal](Select[star]))", []),
    ],
)
def test_words_that_a_program_leaves_out(question, program, left_out):
    shiny = [
        Example("", "", f"{start} shiny {name}?", parse_program(text.format(f"FilterAttr[metal](Select[{name}])")))
        for name in ("cube", "ball", "cone", "box")
        for start, text in {
            "Is there a": "AnswerLogic(Exist({}))",
            "What is the": "QueryName({})",
            "What color is the": "QueryAttr[color]({})",
        }.items()
    ]
    assert UnsaidWords.learn(shiny).left_out(question, parse_program(program), registry().all(ModuleSpec)) == left_out


@pytest.mark.parametrize(
    ("forced", "answer"), [({2: True, 4: "true"}, "yes"), ({2: True, 4: 0.0}, "no"), ({6: "red"}, "red")]
)
def test_forced_values_decide_what_follows(tiny_run, forced, answer):
    seen = tiny_run.execute(BOTH, "test-0", force=forced)
    assert (seen.answer, seen.confidence) == (answer, pytest.approx(1, abs=1e-3))
    assert [number for number, step in enumerate(seen.steps, 1) if step.forced] == list(forced)
    assert str(seen).count("(forced)") == len(forced) == seen._repr_html_().count('"tag">forced')


def test_an_attention_is_forced_by_regions_or_as_a_tensor(tiny_run):
    plain = tiny_run.execute(STAR, "test-0")
    by_regions = tiny_run.execute(STAR, "test-0", force={1: [0, 2]})
    assert by_regions.steps[0].value.nonzero().flatten().tolist() == [0, 2]
    assert not torch.equal(by_regions.steps[1].value, plain.steps[1].value)
    same = tiny_run.execute(STAR, "test-0", force={1: plain.steps[0].value})
    assert torch.equal(same.steps[1].value, plain.steps[1].value)


@pytest.mark.parametrize(
    ("force", "said"),
    [("0=1", "from 1 to 2"), ("1=99", "regions from 0 to"), ("2=cyann", "'cyan'"), ("one", "STEP=VALUE")],
)
def test_a_bad_intervention_is_refused(nmn, tiny_run, force, said):
    refused = nmn("ask", tiny_run.path, "test-0", "--program", STAR, "--force", force)
    assert refused.code == 1 and said in refused.err


def test_the_detector_is_blamed_for_what_it_missed(tmp_path):
    run = train(tmp_path / "run", settings=TINY | {"demo.noise": 4, "demo.test_images": 24})
    traces, scenes = run.explain(wrong=True, limit=1000), run.data().scenes("test")
    assert Counter(each.culprit for each in traces if each.culprit) == run.evaluate()["blame"]
    missed = [each for each in traces if each.undetected]
    assert missed and "To blame: the detector" in missed[0]._repr_html_()
    for each in missed:
        true = np.array([one.box for one in scenes[each.example.image].objects])
        assert overlaps(true, each.boxes * 160).max(axis=1).min() < 0.1
    attentions = [step for each in traces for step in each.steps if step.teacher and 1 in (step.teacher.regions or ())]
    assert not any(step.agrees for step in attentions if step.value.max() <= 0.5)
