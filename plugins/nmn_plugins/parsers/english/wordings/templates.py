"""Draws a question together with its program, from the files in `rules` and the lists in `words.toml`.

A rule is a line `NAME WEIGHT = MEANING`, with one wording on each indented line below it:

    simple 3 = FilterAttr[$color](Select[$name])
        (the|that) <color> <name>

`(a|b|)` is one of its alternatives, and `<color>` is a rule or word list, whose meaning is `$color`. A digit, as in
`<color2>`, draws a second one. A meaning may leave a gap, `_`, which `$clause{Select[cup]}` fills. A rule
without a meaning means what it says. A meaning that starts with `x = STEP;` uses that one step wherever it has `x`.
"""

import random
import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from nmn_plugins.parsers.generator.candidates import LONGEST_NEW
from nmn_schemas import Program, parse_program, tokens

FOLDER = Path(__file__).parent
RULE_FILES = sorted(FOLDER.glob("rules/*.txt"))
SECOND_STAGE = FOLDER / "second_stage.txt"
WORD_FILE = FOLDER / "words.toml"
MOST_STEPS = 24
LONGEST_NAME_AT_FIRST = 2  # tokens, in the first stage of training
ARTICLES_DROPPED = 0.03  # of the questions
# Invented words teach the parser to copy what it has never seen.
INVENTED = {
    "new_word": ("", "", "er", "et", "le", "o"),
    "new_adjective": ("y", "ed", "ish", "ous"),
    "new_verb": ("ing",),
}
DIGITS = "digits"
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
    def __init__(self, seed: int, second_stage: bool = False) -> None:
        self.random = random.Random(seed)
        self.rules = _read_rules([*RULE_FILES, SECOND_STAGE] if second_stage else RULE_FILES)
        self.words = word_lists()
        self.longest_name = LONGEST_NEW if second_stage else LONGEST_NAME_AT_FIRST
        self.definitions: list[str] = []  # of the steps that the question being drawn uses twice

    def question(self) -> tuple[str, Program]:
        while True:
            self.definitions = []
            said, meant = self._draw("typed")
            text = "; ".join([*self.definitions, meant])
            if text.count("[") < MOST_STEPS and self._is_learnable(program := parse_program(text)):
                return self._as_typed(said), program

    def _is_learnable(self, program: Program) -> bool:
        """The parser cannot copy a long name that it has never seen."""
        names = [step.arguments[0] for step in program if step.module == "Select"]
        return len(program) <= MOST_STEPS and all(len(tokens(name)) <= self.longest_name for name in names)

    def _draw(self, name: str) -> Phrase:
        if name in self.words:
            return self.random.choice(self.words[name])
        if name == DIGITS:
            digits = str(self.random.randint(2, 120))
            return Phrase(digits, digits)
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
        parts = {part: self._draw(part.rstrip("234")) for part in _PART.findall(wording)}
        said = _PART.sub(lambda part: parts[part[1]].said, wording)
        meaning = rule.meaning or said
        while "$" in meaning:
            meaning = _INNERMOST_USE.sub(lambda use: parts[use[1]].meant.replace("_", use[2] or "_"), meaning)
        return Phrase(said, self._with_own_name(meaning))

    def _with_own_name(self, meaning: str) -> str:
        """Sets a definition aside, since a program's text has them all at its start."""
        if not meaning.startswith("x = "):
            return meaning
        name = f"x{len(self.definitions)}"
        definition, _, rest = re.sub(r"\bx\b", name, meaning).partition("; ")
        self.definitions.append(definition)
        return rest

    def _as_typed(self, said: str) -> str:
        text = re.sub(r" (?=[,:.!'])", "", " ".join(said.split()))
        text = re.sub(r"\ba (?=[aeiou])", "an ", text)
        if self.random.random() < ARTICLES_DROPPED:
            text = re.sub(r"\bthe (?!camera|wild)", lambda found: self.random.choice([found[0], ""]), text)
        apostrophe = "'" if "s's" in text else self.random.choices(["'", "’", ""], [7, 1, 2])[0]
        return text.replace("'", apostrophe).capitalize() + "?"


def _read_rules(paths: list[Path]) -> dict[str, list[Rule]]:
    rules = defaultdict(list)
    for path in paths:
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
            if name.endswith("_noun") and name not in ("mass_noun", "head_noun"):
                plural = inflected or _with_s(word)
                lists["plural"].append(Phrase(plural, _with_s(respelt) if respelt else plural))
                lists["plural_for_one"].append(Phrase(plural, meant))
    return dict(lists)


def _with_s(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")
