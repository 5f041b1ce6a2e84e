"""Makes questions for any scene graph out of the modules' declarations and symbolic bodies."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from nmn_core.datasets.wording import as_question, fill_phrase
from nmn_core.registry import load, registry
from nmn_core.seeds import seed_for
from nmn_schemas import Example, ModuleSpec, ProgramBuilder, Scene, SceneObject, Slot, ValueTypeSpec
from nmn_schemas.program import sorted_options

LEXICON_SCENES = 1000
MOST_STEPS = 5  # in one noun phrase
TRIES = 12
OPEN_SHARE = 3  # Open kinds are few, so each is asked this much more often. Half of GQA is open too.
QUESTIONS_PER_DRAW = 50  # Each further 50 questions about a scene get as many noun phrases again.
REDUNDANT = 0.3  # how often a step that changes nothing is kept


class Phrase(NamedTuple):
    spec: ModuleSpec
    arguments: tuple[str, ...]
    inputs: tuple["Phrase", ...]
    truth: Any
    text: str
    words: frozenset[str]  # its arguments at any depth, and their types: asking for one would give the answer away
    plain: bool  # a noun with adjectives, after which more words can follow without ambiguity
    steps: int


class Lexicon:
    """The words of the scenes, each as often as it occurs, to draw wrong alternatives from."""

    def __init__(self, scenes: Iterable[Scene]) -> None:
        self.words: dict[str, list[str]] = defaultdict(list)  # by domain
        self.by_type: dict[str, list[str]] = defaultdict(list)
        self.types: dict[str, tuple[str, ...]] = {}
        for scene in islice(scenes, LEXICON_SCENES):
            for each in [*scene.objects, scene.whole]:
                for domain in ("name", "attribute", "attribute type", "relation") if each.name else ():
                    self.words[domain] += _words_of(each, domain)
                self.types |= each.attributes
                for word, types in each.attributes.items():
                    for attribute_type in types:
                        self.by_type[attribute_type].append(word)

    def like(self, word: str, domain: str) -> list[str]:
        types = self.types.get(word) if domain == "attribute" else None
        return self.by_type[types[0]] if types else self.words[domain]


def _words_of(each: SceneObject, domain: str) -> list[str]:
    if domain == "name":
        return [each.name, *sorted(each.kinds)] if each.name else []
    if domain == "attribute type":
        return [types[0] for types in each.attributes.values() if types]
    return (
        list(each.attributes) if domain == "attribute" else [name for name, others in each.relations.items() if others]
    )


class Synthesizer:
    """The kinds of question take turns, and each one's answers are kept balanced across all scenes."""

    def __init__(self, modules: Mapping[str, ModuleSpec], lexicon: Lexicon, seed: object) -> None:
        specs = [spec for spec in modules.values() if spec.symbolic]
        types = registry().all(ValueTypeSpec)
        self.bodies = {spec.name: load(spec.symbolic) for spec in specs if spec.symbolic}
        self.sets = {name for name, spec in types.items() if spec.truth is frozenset}
        self.final = {name for name, spec in types.items() if spec.final}
        self.nouns = [spec for spec in specs if spec.output in self.sets]
        # A module such as AnswerLogic only turns another type into an answer.
        self.endings = {
            spec.inputs[0]: spec
            for spec in specs
            if spec.output in self.final
            and len(spec.inputs) == 1
            and spec.inputs[0] not in self.sets
            and not spec.slots
        }
        self.clauses = [spec for spec in specs if spec.output not in self.sets and spec not in self.endings.values()]
        self.kinds = [spec for spec in self.clauses if spec.output in self.final or spec.output in self.endings]
        self.shares = {
            spec.name: OPEN_SHARE if spec.output in self.final and not any(slot.option for slot in spec.slots) else 1
            for spec in self.kinds
        }
        self.lexicon, self.random = lexicon, random.Random(seed_for(seed, "synthesizer"))
        self.asked: Counter[str] = Counter()
        self.answers: dict[object, Counter[str]] = defaultdict(Counter)

    def questions(self, scene: Scene, count: int, prefix: str = "") -> Iterator[Example]:
        """Up to `count` different questions; fewer if the scene is too bare."""
        nouns, texts = self._noun_phrases(scene, 1 + count // QUESTIONS_PER_DRAW), set[str]()
        tried: Counter[str] = Counter()
        for _ in range(count * 6 if nouns and self.kinds else 0):
            spec = min(
                self.kinds,
                key=lambda spec: (
                    tried[spec.name] // self.shares[spec.name],
                    self.asked[spec.name] / self.shares[spec.name],
                ),
            )
            tried[spec.name] += 1
            if phrase := self._question(spec, scene, nouns, texts):
                self.asked[spec.name] += 1
                texts.add(phrase.text)
                builder = ProgramBuilder()
                _add_steps(phrase, builder)
                program = tuple(sorted_options(step, registry().get(ModuleSpec, step.module)) for step in builder.steps)
                yield Example(
                    f"{prefix}{scene.image}-{len(texts)}", scene.image, as_question(phrase.text), program, phrase.truth
                )
                if len(texts) == count:
                    return

    def _question(self, spec: ModuleSpec, scene: Scene, nouns: list[Phrase], taken: set[str]) -> Phrase | None:
        for _ in range(TRIES):
            clause = self._clause(spec, scene, nouns)
            if clause is None:
                continue
            phrase = clause if spec.output in self.final else self._apply(self.endings[spec.output], scene, [clause])
            if phrase is None or phrase.text in taken:
                continue
            stated = [
                word for slot, word in zip(spec.slots, clause.arguments, strict=True) if slot.domain == "attribute type"
            ]
            counts = self.answers[spec.name, *stated]
            options = any(slot.option for slot in spec.slots)
            if counts[phrase.truth] <= counts.total() / max(len(counts), 2) + 1 and (
                options or phrase.truth not in phrase.words
            ):
                counts[phrase.truth] += 1
                return phrase
        return None

    def _clause(self, spec: ModuleSpec, scene: Scene, nouns: list[Phrase]) -> Phrase | None:
        inputs = []
        for place, wanted in enumerate(spec.inputs):
            if wanted in self.sets:
                phrase = self._pick(spec, place, nouns)
            else:
                makers = [each for each in self.clauses if each.output == wanted and wanted not in each.inputs]
                phrase = self._clause(self.random.choice(makers), scene, nouns) if makers else None
            if phrase is None:
                return None
            inputs.append(phrase)
        return self._apply(spec, scene, inputs)

    def _noun_phrases(self, scene: Scene, draws: int) -> list[Phrase]:
        found: dict[str, Phrase] = {}
        for depth in range(3):
            pool = list(found.values())
            for spec in self.nouns:
                if bool(spec.inputs) != bool(depth):
                    continue
                for _ in range(4 * draws if depth else 3 * min(len(scene.objects), 10) if spec.slots else 1):
                    phrase = self._clause(spec, scene, pool)
                    if phrase is None or phrase.steps > MOST_STEPS:
                        continue
                    if all(phrase.truth != each.truth for each in phrase.inputs) or self.random.random() < REDUNDANT:
                        found[phrase.text] = phrase
        return list(found.values())

    def _pick(self, spec: ModuleSpec, place: int, nouns: list[Phrase]) -> Phrase | None:
        """A noun phrase that fits this input, and that leaves the question with one reading."""
        nested = spec.output in self.sets
        named = any(slot.names_input == place for slot in spec.slots)
        plain = named or nested and (_is_plain(spec) or not spec.phrase.endswith(f"{{{place}}}"))
        # The image as a whole has attributes, and nothing else.
        whole = not nested and len(spec.inputs) == 1 and place in spec.single and bool(spec.slots)
        whole = whole and all(slot.domain.startswith("attribute") for slot in spec.slots)
        for _ in range(3 * TRIES if nouns else 0):
            phrase = self.random.choice(nouns)
            size = len(phrase.truth)
            if phrase.spec.output != spec.inputs[place] or plain and not phrase.plain:
                continue
            if (size == 1 if place in spec.single else size or not nested) and (
                whole or all(each.name for each in phrase.truth)
            ):
                return phrase
        return None

    def _apply(self, spec: ModuleSpec, scene: Scene, inputs: Sequence[Phrase]) -> Phrase | None:
        sets = [each.truth for each in inputs if each.spec.output in self.sets]
        if len(set(sets)) < len(sets) or len({each.text for each in inputs}) < len(inputs):
            return None
        used = frozenset().union(*(each.words for each in inputs))
        arguments = self._arguments(
            spec, scene, inputs, [each for objects in sets for each in objects] or scene.objects, used
        )
        if arguments is None:
            return None
        truth = self.bodies[spec.name](scene, *(each.truth for each in inputs), *arguments)
        if truth is None:
            return None
        text = fill_phrase(spec, arguments, [each.text for each in inputs])
        types = [name for word in arguments for name in self.lexicon.types.get(word, ())]
        plain = _is_plain(spec) and all(each.plain for each in inputs)
        steps = 1 + sum(each.steps for each in inputs)
        return Phrase(spec, arguments, tuple(inputs), truth, text, used.union(arguments, types), plain, steps)

    def _arguments(
        self,
        spec: ModuleSpec,
        scene: Scene,
        inputs: Sequence[Phrase],
        objects: Sequence[SceneObject],
        used: frozenset[str],
    ) -> tuple[str, ...] | None:
        words: list[str] = []
        free: list[int] = []
        for slot in spec.slots:
            if slot.names_input is not None:
                named = inputs[slot.names_input]
                word = min(named.truth, key=hash).name if named.truth else None
                word = word if word in named.words else None
            else:
                word = self._draw(slot, objects, words[free[0]] if slot.option and free else None, bool(inputs))
                word = None if word in used or not used.isdisjoint(self.lexicon.types.get(word or "", ())) else word
                free += [len(words)] if slot.option else []
            if word is None or word in words:
                return None
            words.append(word)
        # The first option was drawn from the truth, so it must not always come first.
        for place, word in zip(free, self.random.sample([words[place] for place in free], len(free)), strict=True):
            words[place] = word
        return tuple(words)

    def _draw(self, slot: Slot, objects: Sequence[SceneObject], rival: str | None, has_inputs: bool) -> str | None:
        candidates: Sequence[str] = slot.values
        if not candidates and rival:
            candidates = self.lexicon.like(rival, slot.domain)
        elif not candidates and slot.domain != "word":
            own = _words_of(self.random.choice(objects), slot.domain) if objects else []
            candidates = own or self.lexicon.words[slot.domain]
            if (
                own
                and not slot.option
                and slot.domain != "attribute type"
                and self.random.random() < (0.4 if has_inputs else 0.25)
            ):
                candidates = self.lexicon.like(self.random.choice(own), slot.domain)
        return self.random.choice(candidates) if candidates else None


def _is_plain(spec: ModuleSpec) -> bool:
    """A noun, or one word before its input."""
    return len(spec.phrase.split()) == 1 + len(spec.inputs) <= 2


def _add_steps(phrase: Phrase, builder: ProgramBuilder) -> int:
    return builder.add(phrase.spec.name, phrase.arguments, [_add_steps(each, builder) for each in phrase.inputs])
