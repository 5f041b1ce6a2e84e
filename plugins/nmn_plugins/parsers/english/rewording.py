"""Puts wordings that the network misreads into others of the same meaning, which it was trained on."""

import re
from collections.abc import Callable

from nmn_plugins.parsers.english.logic_words import NUMBER, PHRASE, SIZE_STEM, STATEMENT, SUPERLATIVE
from nmn_plugins.parsers.english.numbers import in_digits

SIGNS = {
    **dict.fromkeys([">=", "=>", "≥"], "at least"),
    **dict.fromkeys(["<=", "=<", "≤"], "at most"),
    **dict.fromkeys(["==", "="], "exactly"),
    ">": "more than",
    "<": "fewer than",
}
# Each adjective with the stem of its opposite's comparative and superlative.
OPPOSITES = {"tall": "short", "short": "tall", "big": "small", "large": "small", "small": "larg", "high": "low"}
_OPPOSED = "|".join(OPPOSITES)
_PLACE = r"(?:on|in|under|above|below|behind|near|beside|next to|at|with)"
_THING = r"(?:an? \w+(?: \w+)?|the \w+|\w+s)"
_LISTED = r"an? \w+(?: \w+)?"
_CLAIM = rf"^{STATEMENT} (?P<subject>(?:the|this|my|his|her|s?he|it|they) (?:\w+ ){{0,5}}?(?:is|are)) "


def _dozens(match: re.Match[str]) -> str:
    return str(12 * int(in_digits(match[1]) or match[1]))


def _two_claims(match: re.Match[str]) -> str:
    """The subject, the verb and any "not" are said again for the second half."""
    link, verb = match["link"], match.groupdict().get("verb", "")
    denies_both = bool(match["denial"]) or link == "nor"
    if denies_both and link not in ("or", "nor") or " and " in match["subject"]:
        return match[0]
    if link.startswith("and") and "ing " not in verb and not match["second"].startswith("the "):
        return match[0]  # In "the cup is on the table and no dog", the dog is a claim of its own.
    denials = ["not " if denied else "" for denied in (denies_both, denies_both or " no" in link)]
    first, second = (
        f"{match['subject']} {denial}{verb}{match[half]}"
        for denial, half in zip(denials, ("first", "second"), strict=True)
    )
    if link.endswith(" no") and not second.endswith("s"):
        second = second.replace(f"not {verb}", f"not {verb}a ")
    return f"{STATEMENT} {first} {'or' if link == 'or' and not denies_both else 'and'} {second}?"


def _ranked_among_its_kind(match: re.Match[str]) -> str:
    """In "the man on the right is the tallest", he is the tallest man. A bare "the man" is ranked among all things."""
    subject = match["subject"]
    noun = re.split(rf" (?:{_PLACE}|to|that|who|of|\w+ing)\b", subject)[0].rpartition(" ")[2]
    is_one_of_several = not subject.endswith(noun) or re.match(rf"(?:left|right|middle|{SUPERLATIVE}) ", subject)
    return f"{match['said']} {noun}?" if is_one_of_several else match[0]


# They apply in this order.
REWORDINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (rf" ?({'|'.join(SIGNS)}) ?(?={NUMBER})", lambda match: f" {SIGNS[match[1]]} "),
    (r"\b(\d+) ?\+(?= [a-z])", r"at least \1"),
    (r"\blaying\b", "lying"),
    (r"\b(?:half a|a half)[ -]dozen\b", "6"),
    (r"\b(two|three|four|five|\d) dozen\b", _dozens),
    (r"\b(there|there is|there are|true that) a couple of\b", r"\1 at least two"),
    (r"\b(there|there are|true that) (?:from )?(\d+|two|three|four|five)(?: to |-)(\d+|three|four|five|six|ten) ",
     r"\1 between \2 and \3 "),
    (rf"^{PHRASE} (?:please )?(?:locate|find|show(?: me|(?= the))|point (?:to|at|out)|where(?: is| are|'s)) "
     r"(?:(?:all|every)(?: of)?(?: the)? |the |an? )?(?!every|any)", f"{PHRASE} the "),
    (r"\b(?:every|any)thing (?:but|except(?: for)?|apart from)\b", "anything except"),
    (r"\banything except (?=\w+s\?)", "anything except the "),
    (r"\b((?:every|all(?: the)?) \w+) but (?=the\b)", r"\1 except "),
    (r"\b(?!\w*thing)(\w+) (except|besides|other than) the (\w+) one\b", r"\1 \2 the \3 \1"),
    (rf"\bless ({_OPPOSED}) than\b", lambda match: f"{OPPOSITES[match[1]]}er than"),
    (rf"\bthe least ({_OPPOSED})\b", lambda match: f"the {OPPOSITES[match[1]]}est"),
    (rf"\bthe ({SIZE_STEM})er (?!of\b|than\b|(?:.* )?or\b)(?=\w)", r"the \1est "),
    (rf"^(?P<said>(?:{STATEMENT}|is) the (?P<subject>[\w ]+?)(?: is)? the {SUPERLATIVE})(?: one)?\?",
     _ranked_among_its_kind),
    (r"\bare(?: not|n't) all the same (colou?r|shape|material)\?", r"are different \1s?"),
    (rf"^{STATEMENT} there (?:isn't|is not) ({_LISTED}) or ({_LISTED})\?", rf"{STATEMENT} neither \1 nor \2?"),
    (rf"^{STATEMENT} (?:there is )?(?=(?:{_LISTED}(?:,| or) )+{_LISTED},? or {_LISTED}\?)", f"{PHRASE} "),
    (r"^(is|are) (the [\w ]+?) ((?:\w+ing )?neither .*|not \w+ing .* or (?!not\b).*)", rf"{STATEMENT} \2 \1 \3"),
    (rf"{_CLAIM}(?P<denial>not )?(?P<verb>\w+ing (?:{_PLACE} )?|{_PLACE} )(?:n?either |both )?(?P<first>{_THING}),? "
     rf"(?P<link>(?:and|but) not?|and|n?or) (?P<second>{_THING}|(?<=no )\w+)\?", _two_claims),
    (rf"{_CLAIM}(?P<denial>not )?(?:n?either )?(?P<first>\w+) (?P<link>n?or) (?!not\b)(?P<second>\w+)\?", _two_claims),
)  # fmt: skip
_COMPILED = [(re.compile(pattern), plainer) for pattern, plainer in REWORDINGS]


def reworded(text: str) -> str:
    """`text` is a question in normal form."""
    for pattern, plainer in _COMPILED:
        text = pattern.sub(plainer, text)
    return text.lstrip()
