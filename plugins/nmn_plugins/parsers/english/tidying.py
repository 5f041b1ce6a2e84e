"""Takes from a question what people put around it, and mends their slips of typing."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from string import ascii_lowercase

from nmn_plugins.parsers.english.numbers import NUMBERS
from nmn_schemas import has_words, normal_question

_LABEL = r"(?:q(?:uestion)? ?#?\d* ?[:.)]|q\d+\b|#?\(?\d+[.):](?!\d)|\(?[a-z][.)](?= )|[-*•]|>(?![= ]*\d)|<image>)"
_GREETING = r"(?:(?:hi|hello|hey)(?: there| everyone| all)?|good (?:morning|afternoon|evening)|excuse me|sorry|okay)"
_THANKS = (
    r"(?:(?:many )?thanks|thank ?(?:you|u)|thx|cheers|please|pls|plz)"
    r"(?: (?:(?:so|very) much|a lot|in advance|again|for (?:your|the) help))*"
)
# A sentence about the form of the answer: it starts with an order, and names the answer or its length.
_INSTRUCTION = (
    r"(?:(?:please|kindly|just|only|briefly) )*"
    r"(?:(?:answer|reply|respond)\b[^.?!:]*?"
    r"|(?:give|keep|be|use|say|output|provide|return|write|do not|don'?t|your answer)\b[^.?!:]*"
    r"\b(?:answers?|words?|phrase|brief|short|concise|explain|yes or no|a number|digits)\b[^.?!:]*"
    r"|(?:if (?:not|so)|otherwise),? (?:just )?(?:say|answer|reply)\b[^.?!:]*"
    r"|(?:in )?(?:(?:one|a single|single)[ -]word|short answer)(?: answer| only)*|yes(?: or |/)no|true or false)"
)
# Without a mark before it, only these words are surely an instruction.
_RUN_ON = r",? (?:please )?(?:answer|reply|respond) (?:the|this|with|in|using|yes|only|briefly)\b[^.?!:]*|, yes or no"
_OPENING = r"(?:wh\w+|how|is|are|does|do)\b"
_BEFORE = re.compile(rf"^(?:{_LABEL}|(?:{_GREETING}|{_THANKS})\b[,.!:]*|{_INSTRUCTION}(?:[.?!:]+|,(?= {_OPENING}))) ?")
_AFTER = re.compile(rf"(?:[,.?!]* (?:and )?{_THANKS}|(?:[.?!;] ?\(?| \(){_INSTRUCTION}\)?|{_RUN_ON}|\? a)$")
_MARKS = ' .?!:;,"“”'
_WORD = re.compile(r"(?<![\w'’])[a-z]{3,30}(?!\w)")
ENDINGS = ("s", "es", "d", "ed", "ing", "y", "er", "ers")
SHORT, LONG = 4, 9  # letters in a word
# These are so common that any near miss is taken for them.
FRAME_WORDS = frozenset(
    "what which where how does there many color colour the this that left right front picture object".split()  # noqa: SIM905
)
# A slip in one of these would pass for part of a name, and change what is asked.
LOGIC_WORDS = frozenset(
    "not and nor neither without except than more fewer less least most both every all".split()  # noqa: SIM905
) | {number for number in NUMBERS if number.isalpha()}
# Where a number is due, "thre" is "three" and not "there".
_THRE = re.compile(r"\b((?:there|there are|than|least|most|exactly|that) )?thre\b( is| are)?")


def without_asides(question: str) -> str:
    """Less its numbering, greetings, thanks and instructions, unless it has nothing else."""
    text = normal_question(question).strip(_MARKS)
    for pattern in (_BEFORE, _AFTER):
        while (shorter := pattern.sub("", text).strip(_MARKS)) != text and has_words(shorter):
            text = shorter
    return text + "?"


class Speller:
    """Replaces what is no word by the one familiar word that is a single slip away, if there is just one."""

    def __init__(self, familiar: Iterable[str], is_word: Callable[[str], bool]) -> None:
        self.familiar = frozenset(familiar) | FRAME_WORDS | LOGIC_WORDS
        self.is_word = is_word
        self._mended = lru_cache(1 << 16)(self._mend)

    def mend(self, text: str) -> str:
        text = _THRE.sub(lambda slip: slip[0].replace("thre", "three" if slip[1] and not slip[2] else "there"), text)
        return _WORD.sub(lambda word: self._mended(word[0]), text)

    def _mend(self, word: str) -> str:
        if any(form in self.familiar or self.is_word(form) for form in _plain_forms(word)):
            return word
        for meant in _slips_undone(word):
            near = set(filter(self._is_familiar, meant))
            if len(near) == 1:
                return near.pop()
        return word

    def _is_familiar(self, word: str) -> bool:
        return any(form in self.familiar and self.is_word(form) for form in (word, word.removesuffix("s")))


def _plain_forms(word: str) -> list[str]:
    """The word, and what it may be a form of: "bedding" is a word because "bed" is."""
    stems = [word.removesuffix(ending) for ending in ENDINGS if word.endswith(ending)]
    return [word, *stems, *(stem[:-1] for stem in stems if stem[-2:-1] == stem[-1:])]


def _slips_undone(word: str) -> Iterator[list[str]]:
    """What may have been meant, by each kind of slip from the surest on. The first letter is taken as right."""
    cuts = [(word[:at], word[at:]) for at in range(1, len(word) + 1)]
    yield [head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1]
    # Many rare words are a common one with a letter doubled, as "coot" is beside "cot".
    undoubled = [head + tail[1:] for head, tail in cuts if tail[:1] == head[-1]]
    yield [meant for meant in undoubled if len(word) > SHORT + 1 or meant in FRAME_WORDS | LOGIC_WORDS]
    longer = [(head + letter + tail, letter, head[-1]) for head, tail in cuts for letter in ascii_lowercase]
    changed = [head + letter + tail[1:] for head, tail in cuts for letter in ("", *ascii_lowercase)]
    yield [meant for meant in (*(each[0] for each in longer), *changed) if meant in FRAME_WORDS]
    # Among short words a near miss is often another word, as "wok" is beside "work" and "sill" beside "still".
    if len(word) >= SHORT:
        yield [meant for meant, letter, before in longer if letter in f"aeiou{before}" or len(word) > SHORT + 1]
    if len(word) >= LONG:
        yield changed
