"""Signs that a program says something else than its question, although it may use all of the question's words."""

import re
from collections.abc import Iterator

from nmn_plugins.parsers.english.logic_words import COMPARING, NEGATING, NEGATION, SUPERLATIVE, literal
from nmn_plugins.parsers.english.trees import Tree, trees_of
from nmn_schemas import Program

CHOOSING = ("Or", "Union", "Pick", "Compare", "ChooseName", "ChooseAttr", "ChoosePos", "ChooseRel")
RANKING = ("Extreme", "Nth", "Closest", "Farthest")
OF_TWO_THINGS = (*COMPARING, "Compare", "Exceeds", "Fusion", "Except", "All", "And", "Or")
ONE_AT_A_TIME = "Ask about one thing at a time"
_OR = re.compile(r" or (?!not?\b|more\b|fewer\b|less\b)")
_EXISTENCE = re.compile(r"\b(?:there|see)\b")
_SHARE = re.compile(
    r"\b(?:all but|(?<!the )(?<!at )most of|half of the \w+s|majority|(?:almost|nearly) (?:all|every))\b"
)
_EQUALLY = re.compile(r"\bas (?!many|much|well)\w+ as\b")
_BY_DEGREE = re.compile(r"\b(?:more|less) (\w+) than\b")
_FEW = r"(?:two|three|four|five|\d+)"
_SEVERAL_RANKED = re.compile(rf"\b(?:{_FEW} {SUPERLATIVE}|(?:{SUPERLATIVE}|first|last) {_FEW})\b")
_CLAUSE = re.compile(r"\b(?:is|are|there)\b")
_VERB_OF_TWO = re.compile(
    r"(?:(?<!there )\b(?:is|are) (?:not )?(\w+ing)|(?<!picture )(?<!image )(?<!photo )\b(has|wears|holds)) "
    r"(.* (?:and|n?or|but) .*)"
)
_SIDE = re.compile(r"left|right|top|bottom|front|back")


def misreading(text: str, program: Program) -> str | None:
    """The first sign, as a reason to decline. `text` is a question in normal form."""
    trees = trees_of(program)
    signs = (sign for check in (_of_choices, _of_rankings, _of_amounts, _of_halves) for sign in check(text, trees))
    return next(signs, None)


def _has(trees: list[Tree], *modules: str) -> bool:
    return any(tree.module in modules for tree in trees)


def _of_choices(text: str, trees: list[Tree]) -> Iterator[str]:
    if _OR.search(text) and trees[-1].module == "AnswerLogic" and not _has(trees, *CHOOSING):
        yield f'the parser lost the "or" between the alternatives. {ONE_AT_A_TIME}'
    options = {tree.arguments: tree for tree in trees if tree.module == "Option"}
    for name, option in options.items():
        tested = option.joined_by("Option", "Exist", "Fusion", "VerifyAttr")
        if any(tree.module == "Select" and tree.arguments in options.keys() - {name} for tree in tested):
            yield 'the parser took an option for the subject. Name the subject, as in "Is the cup red, green or blue?"'


def _of_rankings(text: str, trees: list[Tree]) -> Iterator[str]:
    if not _has(trees, *RANKING):
        return
    if _SEVERAL_RANKED.search(text):
        yield 'a ranking picks one object. Ask for each, as in "the largest cup" and "the second largest cup"'
    if " last " in text and not _SIDE.search(text):
        yield 'the parser cannot tell at which end "last" is. Name the side, as in "the rightmost cup"'
    for tree in trees:
        if tree.module == "Exist" and _is_any_winner(tree.inputs[0]) and not _EXISTENCE.search(text):
            yield (
                "the parser's reading would hold whichever object wins the ranking. Say what it is ranked among, "
                'as in "Is the cup the largest object?"'
            )


def _is_any_winner(tree: Tree) -> bool:
    parts = list(tree.joined_by("Fusion"))
    return any(part.module in RANKING and set(parts) <= {part, part.inputs[0]} for part in parts)


def _of_amounts(text: str, trees: list[Tree]) -> Iterator[str]:
    if trees[-1].module == "AnswerLogic" and (share := _SHARE.search(text)):
        yield f'the modules cannot work out a share such as "{share[0]}". Ask "How many ...?", or about all of them'
    if equally := _EQUALLY.search(text):
        yield f'the modules cannot work out "{equally[0]}". Ask as in "Is the cup larger than the bowl?"'
    degree = _BY_DEGREE.search(text)
    if degree and any(tree.module == "FilterAttr" and tree.arguments[0] == degree[1] for tree in trees):
        yield f'the modules cannot work out "{degree[0]}". Ask as in "Is the cup larger than the bowl?"'


def _of_halves(text: str, trees: list[Tree]) -> Iterator[str]:
    for tree in trees:
        if tree.module == "Compare" and any(map(_SIDE.fullmatch, tree.arguments)):
            yield 'a comparison answers with a name, not a side. Ask as in "Is the left cup larger than the right cup?"'
        if tree.module == "Or" and _reaches_too_short(text, tree):
            yield 'the parser cannot tell how far "not", "no" or "all" reaches. Say each part as a whole sentence'
        if tree.module in ("And", "Or") and (verb := _unshared_verb(text, tree)):
            yield f'the parser applied "{verb}" to only one of its objects. Say the subject and the verb again for each'
        if tree.module in OF_TWO_THINGS and tree.inputs[0] == tree.inputs[1]:
            yield 'the parser read two things as one. Name each in full, as in "the red cup" and "the blue cup"'


def _reaches_too_short(text: str, either: Tree) -> bool:
    """In "not A or B" and "all are A or B", the negation or the "all" belongs outside the `Or`."""
    is_inside = any(part.module in (*NEGATING, "All") for part in either.joined_by("Or", "Exist"))
    last = re.split(r" n?or ", literal(text))[-1]
    return is_inside and not NEGATION.search(last) and not _CLAUSE.search(last)


def _unshared_verb(text: str, both: Tree) -> str | None:
    """In "is wearing a tie and a hat", the hat must be worn too."""
    claims = both.joined_by("And", "Or", "Not")
    is_bare = (claim.module == "Exist" and claim.inputs[0].module != "Fusion" for claim in claims)
    said = _VERB_OF_TWO.search(text)
    return said[1] or said[2] if said and any(is_bare) and not _CLAUSE.search(said[3]) else None
