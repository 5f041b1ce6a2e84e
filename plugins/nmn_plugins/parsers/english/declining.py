"""The kinds of question that no program over the modules can answer, each with the reason that the user is given."""

import re
from typing import NamedTuple

from nmn_schemas import Program, normal_question


class Limit(NamedTuple):
    pattern: str
    reason: str
    unless: tuple[str, ...] = ()  # modules that do express it


NUMBER = r"(?:\d+|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|dozen|several|multiple)"
GRADED = r"(?:bigg|larg|small|tini|tall|short|long|high|low|old|young|new|clos|near|f[au]rth|dark|bright|heavi|wid|few)"
NAMED = r"(?:man|woman|person|boy|girl|child|guy|lady|player|street|road|city|town|shop|store|restaurant|book|team)"
LETTERING = r"(?:words?|text|letters?|numbers?(?! of)|title|language|score|brand|company|make|model|address)"
LIMITS = (
    Limit(r"\bwhy\b|\bhow come\b|\b(?:reason|purpose)\b|\bused for\?", "the modules see what is there, and not why"),
    Limit(
        r"^when\b|\bwhen (?:is|was|are|were|did|does|do|will)\b|\b(?:what|which) (?:year|date|month|day|century)\b"
        r"|\b(?:what|the) time\b(?! of)|\bhow (?:often|long (?:ago|has|have|did|will|until))\b",
        "the modules cannot tell dates or times",
    ),
    Limit(
        r"(?<!you )\bsays?\b|\b(?:written|spelt|spelled|translate)\b|(?:^|\byou |\bplease )read\b"
        rf"|\b(?:signs?|label) reads?\b|\b(?:what|which)(?: is|'?s| are)?(?: the)? {LETTERING}\b(?! \w+ing\b| made)",
        "the modules cannot read text, numbers or logos",
    ),
    Limit(
        rf"(?<!what)'s name\b|\b(?:his|her|their) names?\b|\bname of (?:the|this|that) {NAMED}\?"
        r"|\bwhose\b|\bwho (?:took|made|owns|built|painted|wrote|won)\b|\b(?:what|which) (?:country|city|town|team)\b",
        "the modules know kinds of thing, and not who or which one something is",
    ),
    Limit(
        r"\bhow (?:much|far|fast)\b|\b(?:costs?|price|worth|calories|temperature|percent(?:age)?|inches)\b",
        "the modules cannot measure. They can count, and tell large from small",
    ),
    Limit(r"\b(?:what|which) (?:way|direction)\b", "the modules cannot tell which way something points or moves"),
    Limit(
        r"\b(?:will|should|might|happen(?:s|ed|ing)?|going (?:on|to)|thinking|means?)\b|\bwould (?!you)"
        r"|\b(?:where|how) (?:can|could|do) (?:i|we)\b|\bdo you (?:like|prefer)\b",
        "the modules see what is there, and cannot predict, advise or interpret",
    ),
    Limit(
        r"\bhow (?:to|do|does|did|can)\b(?!.*\b(?:look|feel|called)\b)",
        "the modules see what is there, and not how it is done",
    ),
    Limit(
        r"(?:^|please |you )(?:describe|explain|write|summari[sz]e|caption|list|draw|make|remove|tell me about)\b",
        "the modules answer with one word. Ask about one thing, such as its name, color or number",
    ),
    Limit(
        rf"(?<!the )(?<!these )(?<!those )(?<!all )(?<![\w-]){NUMBER}(?![\w-])|\b(?:only|just|exactly|than) one\b",
        'no module checks a number. Ask "How many ...?" instead',
    ),
    Limit(
        r"\b(?:more|fewer|less)\b.*\b(?:than|or)\b|\bas many\b|\b(?:same|equal) number\b",
        'no module compares numbers. Ask "How many ...?" about each',
        unless=("Compare",),
    ),
    Limit(
        r"\b(?!other|rather)\w+er than\b",
        'no module checks a comparison. Ask for the winner, as in "Which is larger, the cup or the bowl?"',
        unless=("Different",),
    ),
    Limit(
        rf"\b(?:{GRADED}est|most|least|best|worst)\b",
        'no module ranks objects. Name two, as in "Which is larger, the cup or the bowl?"',
    ),
    Limit(
        r"^(?!.*\b(?:same|differ|vary)).*(?<!at )\b(?:all|each|both|every(?:one|body|thing)?)\b",
        'no module checks every object. Ask for an exception, as in "Is there an apple that is not red?"',
        unless=("Common", "And", "Count", "QueryName", "QueryAttr"),
    ),
    Limit(
        r"\banother\b|(?<!each )(?<!the )\bother\b|\belse\b|\bbesides\b",
        'no module leaves an object out. Ask "How many ...?" instead',
        unless=("RelateAttr",),
    ),
    Limit(
        r"\bbetween\b.*\band\b", "a relation has two ends. Ask about left and right, one at a time", unless=("Common",)
    ),
    Limit(r"\band,? (?:if so,? )?(?:what|which|where|who|how)\b|\?.*\w", "these are two questions. Ask one at a time"),
    Limit(
        r"\b(?:free|devoid|empty) of\b|\black(?:s|ing)?\b|\b(?:missing|absent)\b",
        'the modules negate only attributes. Ask whether it is there, as in "Is there a dog?"',
    ),
)
_PATTERNS = [re.compile(limit.pattern) for limit in LIMITS]
_CONTRACTED = r"(?:is|are|was|were|does|do|has|have|ca)n'?t"
_NEGATION = re.compile(rf"\b(?:not|no|never|none|nobody|nothing|neither|without|except|{_CONTRACTED})\b")
_NEGATED_RELATION = re.compile(r"(?:\bnot|n't) (?:\w+ing|on|in|near|behind|under) (?:an?|any|the)\b")
_SHARED_VERB = re.compile(
    r"\b(?:\w+ing|has|have) (?:both |either )?(?:an?|the|any) (?:\w+ ){1,2}(?:and|or) (?:an?|the|any)\b"
)
_THREE_OPTIONS = re.compile(
    r"(?:,[^,]*){2}\bor\b|^(?:is|are|was|were|does|do)\b.*,.*\bor\b|\bor (?:an? |the )?\w+ or\b"
)
_RHETORICAL = re.compile(rf"^{_CONTRACTED}\b|, {_CONTRACTED} \w+\?|\bor (?:not|no)\b")
_ASKING = re.compile(
    r"\b(?:(?:what|who|where|how|there)s?|which|whom|is|are|was|were|do|does|did|has|have|can|any|or|count|number|name|identify"
    rf"|tell|colou?rs?|material|shape|size|{_CONTRACTED})\b"
)


def reason_to_decline(question: str, program: Program) -> str | None:
    text = _plain(question)
    modules = [step.module for step in program]
    for limit, pattern in zip(LIMITS, _PATTERNS, strict=True):
        if pattern.search(text) and not any(module in limit.unless for module in modules):
            return limit.reason
    literal = without_rhetoric(text)
    if len(_NEGATION.findall(literal)) > modules.count("FilterNot") or _NEGATED_RELATION.search(literal):
        return 'the modules negate only attributes, as in "a cup that is not red". Ask without the negation'
    if modules[-1].startswith(("Choose", "Compare")) and _THREE_OPTIONS.search(text):
        return 'the modules choose between two options. Name two, or ask "What ...?"'
    relations = sum(module.startswith(("Relate", "VerifyRel")) for module in modules)
    if relations == 1 and {"And", "Or"} & set(modules) and _SHARED_VERB.search(text):
        return "the program relates only one of the two objects. Ask about each in turn"
    if not _ASKING.search(text):
        return 'this does not read as an English question, such as "What color is the cup?"'
    return None


def without_rhetoric(question: str) -> str:
    """Less the negations that negate nothing: "Isn't it red?" and "Is it red or not?" ask whether it is red."""
    return _RHETORICAL.sub("", _plain(question))


def _plain(question: str) -> str:
    return normal_question(question).replace("’", "'")
