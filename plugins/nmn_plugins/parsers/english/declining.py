"""The kinds of question that no program over the modules can answer, each with the reason that the user is given."""

import re
from typing import NamedTuple

from nmn_plugins.parsers.english.logic_words import SIZE_STEM
from nmn_schemas import Program


class Limit(NamedTuple):
    pattern: str
    reason: str


NAMED = r"(?:man|woman|person|boy|girl|child|guy|lady|player|street|road|city|town|shop|store|restaurant|book|team)"
LETTERING = (
    r"(?:words?|text|letters?|numbers?(?! of)|title|language|score|brand|company|manufacturer|make|model"
    r"|address)"
)
ASK_WHAT_IS_THERE = 'Ask what can be seen, as in "What is on the table?"'
LIMITS = (
    Limit(
        r"\bwhy\b(?! (?:type|kind|color))|\bhow come\b|\b(?:reason|purpose)\b|\bused for\?|^what\b.*(?<!ing) for\?",
        f"the modules cannot tell why something is so, or what it is for. {ASK_WHAT_IS_THERE}",
    ),
    Limit(
        r"^when\b|\bwhen (?:is|was|are|were|did|does|do|will)\b|\b(?:what|which) (?:year|date|month|day|century)\b"
        r"|\b(?:what|the) time\b(?! of)|\bhow (?:often|long (?:ago|has|have|did|will|until))\b",
        'the modules cannot tell dates or times. They can answer "Is it day or night?"',
    ),
    Limit(
        r"(?<!you )\bsays?\b|\b(?:written|spelt|spelled|translate)\b|(?:^|\byou |\bplease )read\b"
        rf"|\b(?:signs?|label) reads?\b|\b(?:what|which)(?: is|'?s| are)?(?: the)? {LETTERING}\b(?! \w+ing\b| made)",
        f"the modules cannot read text, numbers or logos. {ASK_WHAT_IS_THERE}",
    ),
    Limit(
        rf"(?<!what)'s name\b|\b(?:his|her|their) names?\b|\bname of (?:the|this|that) {NAMED}\?"
        r"|\bwhose\b|\bwho (?:took|made|owns|built|painted|wrote|won)\b|\b(?:what|which) (?:country|city|town|team)\b",
        f"the modules know kinds of thing, and not who or which one something is. {ASK_WHAT_IS_THERE}",
    ),
    Limit(
        r"\bhow (?:much|far|fast)\b|\b(?:costs?|price|worth|calories|temperature|percent(?:age)?|inches)\b"
        r"|\d ?[+*] ?\d",
        'the modules cannot measure or calculate. Ask "How many ...?", or which of two things is larger',
    ),
    Limit(
        r"\bhow many (?:different )?(?:kinds|types|sorts|colou?rs)\b",
        'the modules count objects, and not kinds of object. Ask as in "How many apples are there?"',
    ),
    Limit(
        r"\b(?:will(?!'?s\b)|should|happen(?:s|ed|ing)?|going (?:on|to)|thinking|means?)\b|\bwould (?!you)"
        r"|\b(?:where|how) (?:can|could|do) (?:i|we)\b"
        r"|\bdo(?:es)? (?:the |this )?(?!look|seem)\w+ (?:like|prefer|want)\b|^can (?!you|i |we )(?!.*\b(?:be|see)\b)",
        f"the modules cannot predict, advise or interpret. {ASK_WHAT_IS_THERE}",
    ),
    Limit(
        r"\bhow (?:to|do|does|did|can|is|are|was|were)\b(?!.*\b(?:look|appear|feel|feeling|called|weather|or)\b)",
        'the modules cannot tell how something is or was done. Ask about one property, as in "Is the cup full?"',
    ),
    Limit(
        r"(?:^|please |you )(?:describe|explain|write|summari[sz]e|caption|list|draw|make|remove|tell me about)\b",
        "the modules answer with one word. Ask about one thing, such as its name, color or number",
    ),
    Limit(r" and,? (?:if so,? )?(?:what|which|where|who|how)\b|\?.*\w", "these are two questions. Ask one at a time"),
)
_PATTERNS = [re.compile(limit.pattern) for limit in LIMITS]
_ASKING = re.compile(
    r"\b(?:(?:what|who|where|how|there)s?|which|whom|(?:is|are|was|were|do|does|did|has|have|could)(?:n'?t)?|can|might"
    r"|am|any|or|count|number|name|identify|tell|colou?rs?|material|shape|size)\b"
)
# "forest" and "vest" are no superlatives.
_UNMEASURED = re.compile(
    rf"\w+ than|{SIZE_STEM}er|(?:most|least|more|less)(?: .*)?|best|worst|(?!forest|.*rest$|modest|honest)\w{{3,}}est"
)


def reason_to_decline(text: str, program: Program) -> str | None:
    """`text` is a question in normal form."""
    asked = _with_plain_names(text, program)
    for limit, pattern in zip(LIMITS, _PATTERNS, strict=True):
        if pattern.search(asked):
            return limit.reason
    for step in program:
        if step.module.startswith(("Filter", "Verify", "Relate")) and _UNMEASURED.fullmatch(step.arguments[0]):
            return (
                f'the modules cannot work out "{step.arguments[0]}" here. They compare sizes and places, as in '
                '"Is the cup larger than the bowl?" and "What is the tallest object?"'
            )
    if not _ASKING.search(text):
        return 'this does not read as an English question, such as "What color is the cup?"'
    return None


def _with_plain_names(text: str, program: Program) -> str:
    """Each name of several words cut to its last, since a "price tag" is a tag and no price."""
    for step in program:
        if step.module == "Select" and " " in (name := step.arguments[0]):
            text = text.replace(name, name.rpartition(" ")[2])
    return text
