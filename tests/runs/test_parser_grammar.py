import random

import pytest

from nmn_core.base.registry import registry
from nmn_core.data.data import load_data
from nmn_core.runs.grammar import Grammar
from nmn_plugins.parsers.generator.alignment import align
from nmn_schemas import ModuleSpec, NmnError, Slot, format_program, parse_program
from nmn_schemas.limits import MAX_DEPTH
from nmn_schemas.program import check_program

OUTSIDE = [
    ModuleSpec(name="Area", inputs=("attention",), output="number"),
    ModuleSpec(name="Between", inputs=("number",) * 3, output="boolean", slots=(Slot(name="unit", domain="word"),)),
    ModuleSpec(name="Stranded", inputs=("nothing makes this",), output="answer"),
]


@pytest.fixture
def modules():
    return registry().modules(["attention", "boolean", "answer"]) | {spec.name: spec for spec in OUTSIDE}


def write(grammar, pick):
    draft = grammar.start()
    while not draft.done:
        draft.add((*draft.slot.closed, "word")[0] if draft.slot else pick(draft.allowed()))
    return draft.program


@pytest.mark.parametrize("max_steps", [2, 3, 7, 100])
def test_any_allowed_choices_give_a_well_typed_program_within_the_limit(modules, max_steps):
    grammar, chance = Grammar(modules, max_steps), random.Random(max_steps)
    programs = [write(grammar, chance.choice) for _ in range(300)]
    for program in programs:
        assert check_program(program, modules) == program == parse_program(format_program(program))
        assert grammar.read(grammar.spell(program)) == program
    assert max(map(len, programs)) <= max_steps
    used = {step.module for program in programs for step in program}
    assert "Stranded" not in used
    assert ("Between" in used) == (max_steps > 7)


@pytest.mark.parametrize(("favourite", "steps"), [("FilterAttr", MAX_DEPTH), ("Union", 100)])
def test_a_decoder_that_never_wants_to_stop_is_made_to(modules, favourite, steps):
    grammar = Grammar(modules)
    wishes = [grammar.symbols.index(name) for name in (favourite, "Count", "Select", "^1")]
    program = write(grammar, lambda allowed: next(wish for wish in wishes if wish in allowed))
    assert len(program) == steps
    assert parse_program(format_program(program)) == program  # which enforces the limits


def test_a_step_used_twice_is_not_a_step_written_twice(modules):
    grammar = Grammar(modules)

    def spelt(text):
        choices = grammar.spell(parse_program(text))
        return " ".join(each if isinstance(each, str) else grammar.symbols[each] for each in choices)

    assert spelt("x = Select[a]; AnswerLogic(And(Exist(x), Exist(x)))") == "AnswerLogic And Exist Select a Exist ^1"
    assert spelt("Common(Select[a], Select[a])") == "Common Select a Select a"
    assert spelt("x = Select[a]; Common(FilterAttr[b](x), x)") == "Common FilterAttr b Select a ^2"


def test_ill_typed_choices_and_hopeless_modules_are_refused(modules):
    grammar = Grammar(modules)
    for choices in ([grammar.symbols.index("Select")], ["cup"], [grammar.symbols.index("Count")]):
        with pytest.raises(ValueError):
            grammar.read(choices)
    with pytest.raises(NmnError, match="No program"):
        Grammar({name: modules[name] for name in ("Select", "Exist")})


def test_every_real_gqa_program_can_be_written(samples):
    data = load_data(samples / "gqa-programs")
    grammar, programs = Grammar(data.modules), [each.program for each in data.examples("val")]
    assert any(";" in format_program(program) for program in programs)
    assert [grammar.read(grammar.spell(program)) for program in programs] == programs


def test_a_program_is_lined_up_with_a_question_that_repeats_a_word(modules):
    words = ["is", "there", "a", "star", "or", "is", "the", "red", "star", "above", "the", "box"]
    program = parse_program("Or(VerifyRelSub[above](Select[box], FilterAttr[red](Select[star])), Exist(Select[star]))")
    aligned, stretches = align(program, [(word, at) for at, word in enumerate(words)], len(words), modules)
    assert format_program(aligned).startswith("Or(Exist(Select[star]), VerifyRelSub[above](Select[box], ")
    first, second = stretches[2], stretches[-1]
    assert (3 in first, 8 in first, 3 in second, 8 in second) == (True, False, False, True)
