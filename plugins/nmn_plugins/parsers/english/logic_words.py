"""The small words that change what a question asks, such as numbers and "not", and the steps that must stand for them.

Training cannot tell what each of them calls for, since most have several meanings.
"""

import re

from nmn_plugins.parsers.english.numbers import NUMBERS, in_digits
from nmn_schemas import Program

# How the phrase of `nmn find` and the statement of `nmn verify` reach a parser.
PHRASE, STATEMENT = "is there", "is it true that"
SIZE_STEM = r"(?:larg|bigg|small|tall|short|wid|long)"
SUPERLATIVE = rf"(?:(?:{SIZE_STEM}|high|low|near|clos|f[au]rth)est|(?:left|right|top)most)"
COMPARING = ("MoreThan", "LessThan", "AtLeast", "AtMost", "Equal")
OF_SEVERAL = ("All", "And", "Same", "SameAll", "Different", "DifferentAll", "Common", "Count", "QueryName", "QueryAttr")
# Each word needs one of its modules.
NEEDS = {
    **dict.fromkeys(["all", "every", "each", "both", "everyone", "everybody"], OF_SEVERAL),
    **dict.fromkeys(["more", "fewer", "less"], (*COMPARING, "Compare")),
    **dict.fromkeys(["multiple", "several", "least"], COMPARING),
    **dict.fromkeys(["besides", "except"], ("Except",)),
    **dict.fromkeys(["closest", "nearest"], ("Closest", "Extreme", "Nth")),
    **dict.fromkeys(["farthest", "furthest"], ("Farthest", "Extreme", "Nth")),
    "many": ("Count", *COMPARING),
    "same": ("Same", "SameAll", "RelateAttr", "Equal"),
    "between": ("Between", "AtLeast", "Common"),
    "than": (*COMPARING, "Exceeds", "Except", "Different"),
}
NEGATING = ("Not", "Except", "FilterNot")
# What a program may go without, although its training showed none or few of them.
FILLERS = frozenset(
    """
    my our your just really actually currently recently directly exactly probably clearly still very quite also even now
    true ok whats facial whole entire little bit else well so then ever
    found kept placed seen present available put stored displayed situated positioned pictured depicted
    stuck fixed spread
    """.split()  # noqa: SIM905
)
_CONTRACTED = r"(?:is|are|was|were|does|do|has|have|ca)n'?t"
NEGATION = re.compile(
    rf"\b(?:not|no|non|never|none|nobody|nothing|neither|without|lack(?:s|ing)?|missing|{_CONTRACTED})\b"
)
# "Isn't it red?" and "Is it red or not?" ask whether it is red, and "no more than" is one bound.
_NO_NEGATION = re.compile(
    rf"^{_CONTRACTED}\b|, {_CONTRACTED} \w+\?|\bor (?:not|no)(?=\?| in\b| here)|\bnot? (?=(?:more|fewer|less)\b)"
)
# "All the cups" are just the cups where they are looked for, and "each other" or "at all" speak of no group.
_NO_GROUP = re.compile(r"(?<=^is there )(?:all|every)\b|\b(?:each other|one another|at all)\b")
NUMBER = rf"\b(?:{'|'.join(sorted(NUMBERS, key=len, reverse=True)).replace(' ', '[ -]')}|\d+)\b"
_NUMBER = re.compile(NUMBER)
# "The two dogs" and "which one" state no number.
_NO_NUMBER = re.compile(r"\b(?:the|these|those|between) (?:two|three|four|five|\d)\b|\b(?:one|first)\b")
_IMPLIES_NUMBER = re.compile(r"\b(?:one|single|another|other|multiple|several)\b")
_WORD = re.compile(r"\w+")


def literal(text: str) -> str:
    """Less the negations that negate nothing, and the like."""
    return _NO_GROUP.sub("", _NO_NEGATION.sub("", text))


def number_words(text: str) -> set[str]:
    return {word for number in _NUMBER.findall(text) for word in _WORD.findall(number)}


def unmet(text: str, program: Program) -> list[str]:
    """The words of a literal text for which the program lacks a step."""
    modules = [step.module for step in program]
    arguments = [argument for step in program for argument in step.arguments]
    copied = set(_WORD.findall(" ".join(arguments)))
    words = [word for word in _WORD.findall(text) if word in NEEDS and set(NEEDS[word]).isdisjoint(modules)]
    stated = _NUMBER.findall(_NO_NUMBER.sub("", text))
    numbers = [number for number in stated if (in_digits(number) or number) not in arguments]
    negations = [word for word in NEGATION.findall(text) if word not in copied]
    unexpressed = negations[sum(module in NEGATING for module in modules) :]
    return [word for word in (*words, *numbers, *unexpressed) if word not in copied]


def invented_number(text: str, program: Program) -> str | None:
    """A number of the program that the question neither states nor implies."""
    said = {in_digits(number) or number for number in _NUMBER.findall(text)}
    if _IMPLIES_NUMBER.search(text):
        said |= {"1", "2"}
    written = (step.arguments[0] for step in program if step.module in ("Number", "Nth"))
    return next((number for number in written if number not in said), None)
