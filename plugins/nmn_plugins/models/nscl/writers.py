"""One program being written. An output is one of the symbols, one of all concepts, or a unit of the question."""

from nmn_core.grammar import Choice, Grammar
from nmn_plugins.models.nscl.reading import Reading, Wordbook
from nmn_schemas import ModuleSpec, Slot


class Writer:
    """Allows any well-typed program. An argument is copied from the question or, like a synonym, is not in it."""

    def __init__(self, grammar: Grammar, wordbook: Wordbook, reading: Reading) -> None:
        self.grammar, self.wordbook, self.reading, self.draft = grammar, wordbook, reading, grammar.start()
        self.first_word = len(grammar.symbols)
        self.first_unit = self.first_word + len(wordbook.arguments)
        self.unused = dict(reading.mentions)

    def allowed(self) -> list[int]:
        if self.draft.slot is None:
            return self.draft.allowed()
        return [*range(self.first_word, self.first_unit), *(self.first_unit + at for at in self.reading.mentions)]

    def output_for(self, choice: Choice) -> int:
        if isinstance(choice, int):
            return choice
        for mentions in (self.unused, self.reading.mentions):
            for at, word in mentions.items():
                if word == choice:
                    return self.first_unit + at
        return self.first_word + self.wordbook.arguments.index(choice)

    def add(self, output: int) -> None:
        if output < self.first_word:
            self.draft.add(output)
        elif output < self.first_unit:
            self.draft.add(self.wordbook.arguments[output - self.first_word])
        else:
            self._use(output - self.first_unit)
            self.draft.add(self.reading.mentions[output - self.first_unit])

    def _use(self, unit: int) -> None:
        self.unused.pop(unit, None)


class FaithfulWriter(Writer):
    """Allows the programs that use each mentioned concept once, which is few enough to search by chance."""

    def __init__(self, grammar: Grammar, wordbook: Wordbook, reading: Reading) -> None:
        super().__init__(grammar, wordbook, reading)
        self.holes = 1  # inputs that are still to be written
        self.faithful = True

    def allowed(self) -> list[int]:
        """Where nothing faithful is left, it allows a way to finish."""
        if slot := self.draft.slot:
            # A slot that names an input repeats a word that the input will use.
            units = self._fitting(slot, self.unused if slot.names_input is None else self.reading.mentions)
            self.faithful &= bool(units)
            return [self.first_unit + at for at in units] or super().allowed()
        specs = {
            number: self.grammar.specs[number] for number in self.draft.allowed() if number < len(self.grammar.specs)
        }
        if possible := [number for number, spec in specs.items() if self._can_add(spec)]:
            return possible
        self.faithful = False
        return [min(specs, key=lambda number: (len(specs[number].inputs), len(specs[number].slots)))]

    def _fitting(self, slot: Slot, mentions: dict[int, str]) -> list[int]:
        return [at for at, word in mentions.items() if self.wordbook.fits(word, slot)]

    def _can_add(self, spec: ModuleSpec) -> bool:
        holes, left = self.holes - 1 + len(spec.inputs), self.unused
        if holes > max(1, len(left)) and len(spec.inputs) > 1:
            return False  # Each branch of a question mentions something.
        for slot in spec.slots:
            if not (units := self._fitting(slot, left)):
                return False
            if slot.names_input is None:
                left = {at: word for at, word in left.items() if at != units[0]}
        return bool(holes) or not left

    def add(self, output: int) -> None:
        if output < self.first_word:
            self.holes += len(self.grammar.specs[output].inputs) - 1
        super().add(output)

    def _use(self, unit: int) -> None:
        if self.draft.slot and self.draft.slot.names_input is None:
            super()._use(unit)
