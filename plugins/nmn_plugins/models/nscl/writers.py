"""One program being written. An output is one of the symbols, one of all concepts, or a unit of the question."""

from nmn_core import Grammar
from nmn_core.kit import Choice
from nmn_plugins.models.nscl.mentions import ConceptVocabulary, SegmentedQuestion
from nmn_schemas import ModuleSpec, Slot


class Writer:
    """Allows any well-typed program. An argument is copied from the question or, like a synonym, is not in it."""

    def __init__(self, grammar: Grammar, vocabulary: ConceptVocabulary, segmented: SegmentedQuestion) -> None:
        self.grammar = grammar
        self.vocabulary = vocabulary
        self.segmented = segmented
        self.draft = grammar.start()
        self.first_word = len(grammar.symbols)
        self.first_unit = self.first_word + len(vocabulary.arguments)
        self.unused = dict(segmented.mentions)

    def allowed(self) -> list[int]:
        if self.draft.slot is None:
            return self.draft.allowed()
        return [*range(self.first_word, self.first_unit), *(self.first_unit + at for at in self.segmented.mentions)]

    def output_for(self, choice: Choice) -> int:
        if isinstance(choice, int):
            return choice
        for mentions in (self.unused, self.segmented.mentions):
            for at, word in mentions.items():
                if word == choice:
                    return self.first_unit + at
        return self.first_word + self.vocabulary.arguments.index(choice)

    def add(self, output: int) -> None:
        if output < self.first_word:
            self.draft.add(output)
        elif output < self.first_unit:
            self.draft.add(self.vocabulary.arguments[output - self.first_word])
        else:
            self._use(output - self.first_unit)
            self.draft.add(self.segmented.mentions[output - self.first_unit])

    def _use(self, unit: int) -> None:
        self.unused.pop(unit, None)


class FaithfulWriter(Writer):
    """Allows the programs that use each mentioned concept once, which are few enough to search by chance."""

    def __init__(self, grammar: Grammar, vocabulary: ConceptVocabulary, segmented: SegmentedQuestion) -> None:
        super().__init__(grammar, vocabulary, segmented)
        self.open_inputs = 1
        self.stuck = False
        self.unnamed = dict(segmented.mentions)
        self.steps: list[tuple[ModuleSpec, list[int]]] = []  # from the root down, with the units that they use
        leaves = [spec for spec in grammar.specs if not spec.inputs]
        # A program starts from nouns: a concept such as "cube", or the word of a module such as Scene.
        self.nouns = {at for spec in leaves for slot in spec.slots for at in self._fitting(slot, segmented.mentions)}
        self.bare_nouns = [
            spec.name for spec in leaves if not spec.slots for unit in segmented.units if unit == spec.phrase
        ]

    @property
    def faithful(self) -> bool:
        """Whether the finished program uses every mention, and each of its parts a run of neighbouring ones."""
        ranks = {at: rank for rank, at in enumerate(self.segmented.mentions)}
        steps = iter(self.steps)
        parts: list[list[int]] = []

        def visit() -> list[int]:
            spec, units = next(steps)
            used = [ranks[at] for at in units] + [rank for _ in spec.inputs for rank in visit()]
            parts.append(used)
            return used

        visit()
        return not self.stuck and all(max(part) - min(part) < len(part) for part in parts if part)

    def allowed(self) -> list[int]:
        """Where nothing faithful is left, it allows a way to finish."""
        if slot := self.draft.slot:
            # A slot that names an input repeats a word that the input will use.
            units = self._fitting(slot, self.unused if slot.names_input is None else self.unnamed)
            self.stuck |= not units
            return [self.first_unit + at for at in units] or super().allowed()
        specs = self.grammar.specs
        numbers = [number for number in self.draft.allowed() if number < len(specs)]
        if possible := [number for number in numbers if self._can_add(specs[number])]:
            return possible
        self.stuck = True
        return [min(numbers, key=lambda number: (len(specs[number].inputs), len(specs[number].slots)))]

    def _fitting(self, slot: Slot, mentions: dict[int, str]) -> list[int]:
        return [at for at, word in mentions.items() if self.vocabulary.fits(word, slot)]

    def _can_add(self, spec: ModuleSpec) -> bool:
        open_inputs = self.open_inputs - 1 + len(spec.inputs)
        left = self.unused
        bare = not spec.inputs and not spec.slots
        if bare and spec.name not in self.bare_nouns:
            return False
        for slot in spec.slots:
            if not (units := self._fitting(slot, left)):
                return False
            if slot.names_input is None:
                spent = min(units, key=self.nouns.__contains__)
                left = {at: word for at, word in left.items() if at != spent}
        if not open_inputs:
            return not left
        bare_nouns_left = len(self.bare_nouns) - 1 if bare else len(self.bare_nouns)
        return open_inputs <= len(self.nouns.intersection(left)) + bare_nouns_left

    def add(self, output: int) -> None:
        if output < self.first_word:
            spec = self.grammar.specs[output]
            self.steps.append((spec, []))
            self.open_inputs += len(spec.inputs) - 1
            if spec.name in self.bare_nouns:
                self.bare_nouns.remove(spec.name)
        super().add(output)

    def _use(self, unit: int) -> None:
        if self.draft.slot and self.draft.slot.names_input is None:
            self.steps[-1][1].append(unit)
            super()._use(unit)
        else:
            self.unnamed.pop(unit, None)
