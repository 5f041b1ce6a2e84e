import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmn_schemas import NmnError, Step, format_program, parse_program
from nmn_schemas.program import canonical, check_program
from programs import built_in_modules, random_program

quick = settings(max_examples=200, derandomize=True, deadline=None)


def checked(text):
    return check_program(parse_program(text), built_in_modules())


def test_there_are_32_modules_with_both_bodies(nmn):
    listed = [
        each for each in nmn("modules", "list", "--json").json if each["plugin"] in ("attention", "boolean", "answer")
    ]
    assert [sum(each["family"] == family for each in listed) for family in ("attention", "boolean", "answer")] == [
        10,
        11,
        11,
    ]
    assert all(each["symbolic"] and "nmn" in each["models"] for each in listed)


def test_text_form():
    assert parse_program("QueryName(RelateSub[to the right of](Select[laptop]))") == (
        Step("Select", ("laptop",)),
        Step("RelateSub", ("to the right of",), (0,)),
        Step("QueryName", (), (1,)),
    )


def test_a_named_step_is_shared_and_a_repeated_one_is_not():
    assert len(parse_program("cup = Select[cup]; And(Exist(cup), VerifyAttr[red](cup))")) == 4
    assert len(parse_program("And(Exist(Select[cup]), VerifyAttr[red](Select[cup]))")) == 5


def test_case_and_spacing_make_no_difference():
    assert checked("  queryattr [ Color ] ( SELECT[Teddy   Bear] ) ") == checked("QueryAttr[color](Select[teddy bear])")


@quick
@given(st.integers(), st.lists(st.text(min_size=1, max_size=20).filter(str.strip), min_size=3, max_size=6))
def test_text_round_trips(seed, words):
    program = random_program(random.Random(seed), words=words)
    assert parse_program(format_program(program)) == program


@quick
@given(st.lists(st.sampled_from(["Select", "x", *'[](),;=" \\']) | st.text(max_size=3), max_size=20).map("".join))
def test_any_text_gives_a_program_or_a_located_error(text):
    try:
        program = parse_program(text)
    except NmnError as error:
        assert "at character" in str(error)
    else:
        assert parse_program(format_program(program)) == program


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("QueryName(Exist(Select[a]))", "QueryName needs attention, but Exist gives boolean"),
        ("Exist(Select[a])", "wrap it in a module such as AnswerLogic"),
        ("QueryName(Selct[a])", "Did you mean 'Select'"),
        ("QueryAttr(Select[a])", r"write it as QueryAttr\[type\]"),
        ("x = Select[a]; QueryName(Select[b])", "never used"),
        ("QueryName(" + "FilterAttr[a](" * 1000, "nest 50 deep"),
        ("x" * 30_000, "20,000 characters"),
        (f"QueryName(Select[{'a' * 201}])", "1 to 200 characters"),
    ],
    ids=range(8),
)
def test_bad_programs_are_explained(text, message):
    with pytest.raises(NmnError, match=message):
        checked(text)


def test_canonical_order():
    def same(first, second):
        return canonical(checked(first), built_in_modules()) == canonical(checked(second), built_in_modules())

    assert same(
        "ChooseAttr[red, blue](Union(Select[a], Select[b]))", "ChooseAttr[blue, red](Union(Select[b], Select[a]))"
    )
    assert same("Compare[larger, a, b](Select[a], Select[b])", "Compare[larger, b, a](Select[b], Select[a])")
    assert not same("Compare[larger, a, b](Select[a], Select[b])", "Compare[larger, a, b](Select[b], Select[a])")
    assert not same("ChooseRel[on, in](Select[a], Select[b])", "ChooseRel[on, in](Select[b], Select[a])")
