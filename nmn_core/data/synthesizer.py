"""Makes questions for any scene graph out of the modules' declarations and symbolic bodies."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nmn_core.base.registry import registry, symbolic_body
from nmn_core.base.seeds import seed_for, text_hash
from nmn_core.data.wording import SceneWords, as_question, fill_phrase, words_of
from nmn_schemas import Example, ModuleSpec, ProgramBuilder, Scene, SceneObject, Slot, ValueTypeSpec
from nmn_schemas.program import sorted_options

MOST_STEPS = 5  # in one noun phrase
TRIES = 12
OPEN_SHARE = 3  # Open kinds are few, so each is asked this much more often. Half of GQA is open too.
QUESTIONS_PER_DRAW = 50  # Each further 50 questions about a scene get as many noun phrases again.
USING_DRAWS = 4  # how many times as often a module that must be used gets a noun phrase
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

    def uses(self, module: str | None) -> bool:
        return self.spec.name == module or any(each.uses(module) for each in self.inputs)


class Demand(NamedTuple):
    """What one input of a module asks of a noun phrase."""

    type: str
    single: bool
    in_noun: bool
    must_be_plain: bool
    may_be_whole_image: bool


class Synthesizer:
    """The kinds of question take turns, and each one's answers are kept balanced across all scenes."""

    def __init__(
        self, modules: Mapping[str, ModuleSpec], scenes: Iterable[Scene], seed: object, using: str | None = None
    ) -> None:
        """Wrong alternatives are drawn from the words of `scenes`. With `using`, every question uses that module."""
        specs = [spec for spec in modules.values() if spec.symbolic]
        self.bodies = {spec.name: symbolic_body(spec) for spec in specs}
        self.sets = {name for name, spec in registry().all(ValueTypeSpec).items() if spec.holds_objects}
        self.final = set(registry().final_types())
        self.nouns = [spec for spec in specs if spec.output in self.sets]
        self.endings = {spec.inputs[0]: spec for spec in specs if self._only_converts(spec)}
        self.clauses = [spec for spec in specs if spec.output not in self.sets and spec not in self.endings.values()]
        kinds = [spec for spec in self.clauses if spec.output in self.final or spec.output in self.endings]
        kinds = [spec for spec in kinds if not self._offers_one_option(spec)]
        self.kinds = [spec for spec in kinds if spec.name == using] or kinds
        self.subjects = {spec.name for spec in [*self.nouns, *kinds]}  # The other modules only serve these.
        self.shares = {spec.name: OPEN_SHARE if self._is_open(spec) else 1 for spec in self.kinds}
        self.demands = {spec.name: [self._demand(spec, place) for place in range(len(spec.inputs))] for spec in specs}
        self.plain = {spec.name for spec in specs if _is_plain(spec)}
        self.using = using
        self.words = SceneWords(scenes)
        self.random = random.Random(seed_for(seed, "synthesizer"))
        self.asked: Counter[str] = Counter()
        self.answers: dict[object, Counter[str]] = defaultdict(Counter)

    def _demand(self, spec: ModuleSpec, place: int) -> Demand:
        in_noun = spec.output in self.sets
        is_named = any(slot.names_input == place for slot in spec.slots)
        words_follow = _is_plain(spec) or not spec.phrase.endswith(f"{{{place}}}")
        return Demand(
            spec.inputs[place],
            single=place in spec.single,
            in_noun=in_noun,
            must_be_plain=is_named or in_noun and words_follow,
            may_be_whole_image=not in_noun and _asks_about_attributes(spec),
        )

    def _only_converts(self, spec: ModuleSpec) -> bool:
        """As AnswerLogic turns a boolean into an answer."""
        return (
            spec.output in self.final and len(spec.inputs) == 1 and spec.inputs[0] not in self.sets and not spec.slots
        )

    def _offers_one_option(self, spec: ModuleSpec) -> bool:
        """As Option does, for a later step to choose among several."""
        is_a_step = spec.output not in self.final and self.sets.isdisjoint(spec.inputs)
        return is_a_step and len(spec.inputs) == 1 and [slot.option for slot in spec.slots] == [True]

    def _is_open(self, spec: ModuleSpec) -> bool:
        return spec.output in self.final and not any(slot.option for slot in spec.slots)

    def named_by_content(self, scene: Scene, count: int, prefix: str) -> Iterator[Example]:
        """As `questions`, but no other seed or code can give one of their ids to another question."""
        for each in self.questions(scene, count):
            yield replace(each, id=f"{prefix}{each.image}-{text_hash(f'{each.question}/{each.answer}') % 16**8:08x}")

    def questions(self, scene: Scene, count: int, prefix: str = "") -> Iterator[Example]:
        """Up to `count` different questions; fewer if the scene is too bare."""
        nouns = self._noun_phrases(scene, 1 + count // QUESTIONS_PER_DRAW)
        texts: set[str] = set()
        tried: Counter[str] = Counter()
        attempts = count * 6 + (len(self.kinds) if self.using else 0)
        for _ in range(attempts if nouns and self.kinds else 0):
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
            if phrase is None or phrase.text in taken or self.using and not phrase.uses(self.using):
                continue
            stated = [
                word for slot, word in zip(spec.slots, clause.arguments, strict=True) if slot.domain == "attribute type"
            ]
            counts = self.answers[spec.name, *stated]
            balanced = counts[phrase.truth] <= counts.total() / max(len(counts), 2) + 1
            offering = any(slot.option for slot in spec.slots) or any(
                self._offers_one_option(each.spec) for each in clause.inputs
            )
            given_away = phrase.truth in phrase.words and not offering
            if balanced and not given_away:
                counts[phrase.truth] += 1
                return phrase
        return None

    def _clause(self, spec: ModuleSpec, scene: Scene, nouns: list[Phrase]) -> Phrase | None:
        inputs: list[Phrase] = []
        for place, wanted in enumerate(spec.inputs):
            if wanted in self.sets:
                phrase = self._pick(spec, place, self._favoured(spec, inputs, nouns))
            else:
                makers = [each for each in self.clauses if each.output == wanted and wanted not in each.inputs]
                # A written number comes second, so that no question compares two of them.
                makers = [
                    each for each in makers if place or each.inputs or not any(slot.number for slot in each.slots)
                ]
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
                for _ in range(self._noun_attempts(spec, scene, draws)):
                    phrase = self._clause(spec, scene, pool)
                    if phrase is None or phrase.steps > MOST_STEPS:
                        continue
                    if all(phrase.truth != each.truth for each in phrase.inputs) or self.random.random() < REDUNDANT:
                        found[phrase.text] = phrase
        return list(found.values())

    def _noun_attempts(self, spec: ModuleSpec, scene: Scene, draws: int) -> int:
        if spec.inputs:
            return 4 * draws * (USING_DRAWS if spec.name == self.using else 1)
        return 3 * min(len(scene.objects), 10) if spec.slots else 1

    def _favoured(self, spec: ModuleSpec, chosen: list[Phrase], nouns: list[Phrase]) -> list[Phrase]:
        """A clause's first input brings the module that must be used, if some noun phrase has it."""
        if self.using is None or chosen or spec.output in self.sets:
            return nouns
        return [each for each in nouns if each.uses(self.using)] or nouns

    def _pick(self, spec: ModuleSpec, place: int, nouns: list[Phrase]) -> Phrase | None:
        """A noun phrase that fits this input, and that leaves the question with one reading."""
        wanted, single, in_noun, must_be_plain, may_be_whole_image = self.demands[spec.name][place]
        for _ in range(3 * TRIES if nouns else 0):
            phrase = self.random.choice(nouns)
            if phrase.spec.output != wanted or must_be_plain and not phrase.plain:
                continue
            count_fits = len(phrase.truth) == 1 if single else phrase.truth or not in_noun
            if count_fits and (may_be_whole_image or all(each.name for each in phrase.truth)):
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
        types = [name for word in arguments for name in self.words.types.get(word, ())]
        plain = spec.name in self.plain and all(each.plain for each in inputs)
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
        if self._offers_one_option(spec):
            return _first_description(inputs[0])
        words: list[str] = []
        options: list[int] = []  # the places of the options that name no input
        for slot in spec.slots:
            if slot.names_input is not None:
                word = _stated_name(inputs[slot.names_input])
            else:
                rival = words[options[0]] if slot.option and options else None
                word = self._draw(slot, objects, rival, bool(inputs))
                if word in used or not used.isdisjoint(self.words.types.get(word or "", ())):
                    return None
                if slot.option:
                    options.append(len(words))
            if word is None or word in words:
                return None
            words.append(word)
        # The first option was drawn from the truth, so it must not always come first.
        shuffled = self.random.sample([words[place] for place in options], len(options))
        for place, word in zip(options, shuffled, strict=True):
            words[place] = word
        return tuple(words)

    def _draw(self, slot: Slot, objects: Sequence[SceneObject], rival: str | None, has_inputs: bool) -> str | None:
        candidates = slot.values or slot.closed or self._candidates(slot, objects, rival, has_inputs)
        return self.random.choice(candidates) if candidates else None

    def _candidates(self, slot: Slot, objects: Sequence[SceneObject], rival: str | None, has_inputs: bool) -> list[str]:
        """Mostly the words of one of the objects. Now and then others like them, so that some answers are no."""
        if rival:
            return self.words.like(rival, slot.domain)
        if slot.domain == "word":
            return []
        own = words_of(self.random.choice(objects), slot.domain) if objects else []
        if not own:
            return self.words.by_domain[slot.domain]
        may_be_false = not slot.option and slot.domain != "attribute type"
        if may_be_false and self.random.random() < (0.4 if has_inputs else 0.25):
            return self.words.like(self.random.choice(own), slot.domain)
        return own


def _stated_name(phrase: Phrase) -> str | None:
    """The name of its object, if the phrase says it."""
    name = min(phrase.truth, key=hash).name if phrase.truth else None
    return name if name in phrase.words else None


def _first_description(phrase: Phrase) -> tuple[str] | None:
    """The outermost name or attribute in a phrase: "red" stands for "is there a red star"."""
    for slot, word in zip(phrase.spec.slots, phrase.arguments, strict=True):
        if slot.domain in ("name", "attribute"):
            return (word,)
    return _first_description(phrase.inputs[0]) if phrase.inputs else None


def _asks_about_attributes(spec: ModuleSpec) -> bool:
    """The image as a whole has attributes, and nothing else."""
    of_one_object = len(spec.inputs) == 1 and 0 in spec.single
    return of_one_object and bool(spec.slots) and all(slot.domain.startswith("attribute") for slot in spec.slots)


def _is_plain(spec: ModuleSpec) -> bool:
    """A noun, or one word before its input."""
    return len(spec.phrase.split()) == 1 + len(spec.inputs) <= 2


def _add_steps(phrase: Phrase, builder: ProgramBuilder) -> int:
    return builder.add(phrase.spec.name, phrase.arguments, [_add_steps(each, builder) for each in phrase.inputs])
