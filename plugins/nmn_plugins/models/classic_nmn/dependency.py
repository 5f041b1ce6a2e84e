"""A question as a tree of lemmas, by spaCy's dependency parse: "is the red shape blue?" is is(and(red, blue))."""

from functools import cache, lru_cache
from typing import Any

from nmn_plugins.models.classic_nmn.layouts import Node
from nmn_schemas import MAX_STEPS, NmnError, normal_question

PIPELINE = "en_core_web_sm"
MOST_TOKENS = 2 * MAX_STEPS
CONTENT_TAGS = ("NOUN", "PROPN", "ADJ", "VERB", "NUM", "ADV")
FILLER_WORDS = ("shape", "thing", "object", "item", "be", "do", "have", "make", "many", "much", "there")
# With a preposition after them these are relations, whether the tagger took them for nouns, verbs or adverbs.
SIDES = ("left", "right", "front", "back", "top", "bottom", "next")
OBJECT_DEPENDENCIES = ("pobj", "dobj", "pcomp")
Token = Any


@cache
def _parser() -> Any:
    try:
        import spacy

        return spacy.load(PIPELINE, exclude=["ner"])
    except (ImportError, OSError) as error:
        raise NmnError(
            "classic-nmn.layout=dependency needs spaCy and its English model. "
            f'Run: pip install "nmn-toolkit[spacy]" && python -m spacy download {PIPELINE}'
        ) from error


@lru_cache(maxsize=1 << 16)
def question_tree(question: str) -> Node:
    """The root is "is" for a yes-or-no question, "count" for how many, and else the question's wh-word."""
    parse = _parser()(normal_question(question))
    if len(parse) > MOST_TOKENS:
        raise NmnError(f"a layout can be made from {MOST_TOKENS} words at most, not {len(parse)}")
    said = [node for sentence in parse.sents for node in _describe(sentence.root)]
    asking = next((token for token in parse if _asks(token)), None)
    if asking is None:
        return Node("is", _all(said))
    if asking.lower_ == "how" and parse[asking.i + 1].lower_ == "many":
        return Node("count", _all(said))
    return Node(asking.lower_, tuple(said))


def _asks(token: Token) -> bool:
    """Not the "which" of "the cube which is red"."""
    relative = any(each.dep_ == "relcl" for each in token.ancestors)
    return token.tag_.startswith("W") and token.lower_ != "that" and not relative


def _describe(token: Token) -> list[Node]:
    """All that a word and its dependents say of one place in the picture."""
    is_side = _is_side(token)
    objects = [each for each in token.rights if (each.dep_ == "prep" if is_side else each.dep_ in OBJECT_DEPENDENCIES)]
    alternatives = [each for each in token.rights if each.dep_ == "conj"]
    said: list[Node] = []
    waiting: list[str] = []  # "not", or the first "above" of "above above", applies to whatever comes next
    for each in [*token.lefts, token, *token.rights]:
        if each in objects or each in alternatives:
            continue
        if each == token:
            nodes = _own(token, [node for target in objects for node in _describe(target)])
        elif each.dep_ == "neg" or _lacks_object(each):
            waiting.append(each.lemma_)
            continue
        else:
            nodes = _describe(each)
        while nodes and waiting:
            nodes = [Node(waiting.pop(), _all(nodes))]
        said += nodes
    others = [nodes for each in alternatives if (nodes := _describe(each))]
    if said and others and any(each.lower_ == "or" for each in token.rights):
        return [Node("or", tuple(_all(nodes)[0] for nodes in [said, *others]))]
    return said + [node for nodes in others for node in nodes]


def _own(token: Token, objects: list[Node]) -> list[Node]:
    word = token.lower_ if token.lower_ in SIDES else token.lemma_.lower()
    # "to the left of" and "next to" are one relation each, named by the side.
    joins_side = word in ("to", "on", "in", "at") and any(map(_is_side, [token.head, *token.rights]))
    asked_for = any(map(_asks, token.lefts)) and token.pos_ == "NOUN"  # "what shape" is no filler
    if (word in FILLER_WORDS and not asked_for) or word == "of" or joins_side:
        return objects
    if objects or (token.pos_ in CONTENT_TAGS and not token.tag_.startswith("W")):
        return [Node(word, _all(objects))]
    return []


def _is_side(token: Token) -> bool:
    return token.lower_ in SIDES and any(each.dep_ == "prep" for each in token.rights)


def _lacks_object(token: Token) -> bool:
    following = token.doc[token.i + 1 : token.i + 2]
    bare = token.dep_ in ("advmod", "prep") and not token.n_rights and token.lower_ != "of"
    return bare and not token.tag_.startswith("W") and any(each.pos_ == "ADP" or _is_side(each) for each in following)


def _all(nodes: list[Node]) -> tuple[Node, ...]:
    """One node for all of these, or none for none."""
    return (Node("and", tuple(nodes)),) if len(nodes) > 1 else tuple(nodes)
