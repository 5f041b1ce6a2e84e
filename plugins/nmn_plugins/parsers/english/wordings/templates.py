"""Draws a question together with its program, from the files in `rules` and the lists in `words.toml`.

A rule is a line `NAME WEIGHT = MEANING`, with one wording on each indented line below it:

    simple 3 = FilterAttr[$color](Select[$name])
        (the|that) <color> <name>

`(a|b|)` is one of its alternatives, and `<color>` is a rule or word list, whose meaning is `$color`. A digit, as in
`<color2>`, draws a second one. A meaning may leave a gap, `_`, which `$clause{Select[cup]}` fills. A rule
without a meaning means what it says.
"""

import random
import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from nmn_schemas import Program, parse_program

FOLDER = Path(__file__).parent
RULE_FILES = sorted(FOLDER.glob("rules/*.txt"))
WORD_FILE = FOLDER / "words.toml"
DEEPEST = 4  # clauses in one question
# Invented words teach the parser to copy what it has never seen.
INVENTED = {
    "new_word": ("", "", "er", "et", "le", "o"),
    "new_adjective": ("y", "ed", "ish", "ous"),
    "new_verb": ("ing",),
}
ONSETS = "b bl br c ch cl cr d dr f fl g gr h j k l m n p pl qu r s sc sh sp st t tr v w z".split()  # noqa: SIM905
RHYMES = "ab ack ag al am an ap ar at el en er et ick id ig il in ip ob ock ol om on op or ub ug um un ur".split()  # noqa: SIM905
_ALTERNATIVES = re.compile(r"\(([^()]*)\)")
_PART = re.compile(r"<(\w+)>")
_INNERMOST_USE = re.compile(r"\$(\w+)\b(?:\{([^{}$]*)\})?(?!\{)")


class Phrase(NamedTuple):
    said: str
    meant: str


class Rule(NamedTuple):
    weight: float
    meaning: str
    wordings: list[str]


class Templates:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.rules = _read_rules()
        self.words = word_lists()

    def question(self) -> tuple[str, Program]:
        while True:
            said, meant = self._draw("typed")
            if meant.count("Relate") < DEEPEST:
                return self._as_typed(said), parse_program(meant)

    def _draw(self, name: str) -> Phrase:
        if name in self.words:
            return self.random.choice(self.words[name])
        if name in INVENTED:
            syllables = [
                self.random.choice(ONSETS) + self.random.choice(RHYMES) for _ in range(self.random.randint(1, 2))
            ]
            word = "".join(syllables) + self.random.choice(INVENTED[name])
            return Phrase(word, word)
        rules = self.rules[name]
        rule = self.random.choices(rules, [each.weight for each in rules])[0]
        wording = self.random.choice(rule.wordings)
        while "(" in wording:
            wording = _ALTERNATIVES.sub(lambda found: self.random.choice(found[1].split("|")), wording)
        parts = {part: self._draw(part.rstrip("2")) for part in _PART.findall(wording)}
        said = _PART.sub(lambda part: parts[part[1]].said, wording)
        meaning = rule.meaning or said
        while "$" in meaning:
            meaning = _INNERMOST_USE.sub(lambda use: parts[use[1]].meant.replace("_", use[2] or "_"), meaning)
        return Phrase(said, meaning)

    def _as_typed(self, said: str) -> str:
        text = re.sub(r" (?=[,:.!'])", "", " ".join(said.split()))
        text = re.sub(r"\ba (?=[aeiou])", "an ", text)
        apostrophe = "'" if "s's" in text else self.random.choices(["'", "’", ""], [7, 1, 2])[0]
        return text.replace("'", apostrophe).capitalize() + "?"


def _read_rules() -> dict[str, list[Rule]]:
    rules = defaultdict(list)
    for path in RULE_FILES:
        for line in path.read_text(encoding="utf-8").splitlines():
            if line[:1].isalpha():
                head, _, meaning = line.partition("=")
                name, weight = head.split()
                rules[name].append(Rule(float(weight), meaning.strip(), []))
            elif line.startswith(" "):
                rules[name][-1].wordings.append(line.strip())
    return dict(rules)


def word_lists() -> dict[str, list[Phrase]]:
    """The file's lists, with the plurals of its nouns and the forms of its verbs as further lists."""
    lists = defaultdict(list)
    for name, text in tomllib.loads(WORD_FILE.read_text(encoding="utf-8")).items():
        for entry in map(str.strip, text.split(",")):
            forms, _, respelt = entry.partition("=")
            word, _, inflected = forms.partition("/")
            meant = respelt or word
            if name.endswith("_verb"):
                verb, space, particle = word.partition(" ")
                lists[name].append(Phrase(word, inflected))
                lists[f"{name}_ing"].append(Phrase(inflected, inflected))
                lists[f"{name}_s"].append(Phrase(_with_s(verb) + space + particle, inflected))
                continue
            lists[name].append(Phrase(word, meant))
            if name.endswith("_noun") and name != "mass_noun":
                plural = inflected or _with_s(word)
                lists["plural"].append(Phrase(plural, _with_s(respelt) if respelt else plural))
                lists["plural_for_one"].append(Phrase(plural, meant))
    return dict(lists)


def _with_s(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")
