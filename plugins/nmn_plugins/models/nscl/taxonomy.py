"""Which concepts are values of which attribute. "What color is it?", answered "red", is the only evidence."""

from collections import Counter, defaultdict

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Inputs
from nmn_schemas import Vocabulary

NONE = -1
NON_EXCLUSIVE = 0  # the operator of concepts that exclude no other, such as categories
NAME = ""  # stands for the type that QueryName asks about
QUERIES = ("QueryName", "QueryAttr", "QueryPos")
VALUE_SHARE = 0.1  # an answer this much rarer under one type than under another is not its value


class Taxonomy(nn.Module):
    """Concepts are the run's words, then its answers, then one for any unknown word."""

    of_type: Tensor  # (words,) the operator of a word such as "color"
    of_value: Tensor  # (answers,) the operator of an answer such as "red"
    of_names: Tensor  # () the operator of names
    answer_concepts: Tensor  # (answers,)

    def __init__(self, vocabulary: Vocabulary, attributes: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.operators = attributes + 1
        self.concepts = [*vocabulary.words, *vocabulary.answers, ""]
        # Words and answers grow apart when a run is fine-tuned, so each has its own table.
        self.register_buffer("of_type", torch.full((len(vocabulary.words),), NONE))
        self.register_buffer("of_value", torch.full((len(vocabulary.answers),), NONE))
        self.register_buffer("of_names", torch.tensor(NONE))
        first = {word: index for index, word in reversed(list(enumerate(self.concepts)))}
        places = torch.tensor([first[answer] for answer in vocabulary.answers])
        self.register_buffer("answer_concepts", places, persistent=False)

    def concept_operators(self) -> Tensor:
        """(concepts,)"""
        non_exclusive = self.of_value.new_full((len(self.concepts),), NON_EXCLUSIVE)
        return non_exclusive.index_copy(0, self.answer_concepts, self.of_value.clamp(min=NON_EXCLUSIVE))

    def type_operators(self) -> Tensor:
        """(concepts,), NONE for a concept that is not a type."""
        return nn.functional.pad(self.of_type, (0, len(self.concepts) - len(self.of_type)), value=NONE)

    def types(self) -> dict[str, int]:
        pairs = [(NAME, int(self.of_names)), *zip(self.vocabulary.words, self.of_type.tolist(), strict=True)]
        return {word: operator for word, operator in pairs if operator != NONE}

    def values(self) -> dict[str, int]:
        pairs = zip(self.vocabulary.answers, self.of_value.tolist(), strict=True)
        return {word: operator for word, operator in pairs if operator != NONE}

    def learn(self, inputs: Inputs, rows: np.ndarray) -> None:
        """What a fine-tuned run knows already stays as it is."""
        types = self.types()
        values = self.values()
        asked = _answers_by_type(inputs, rows)
        most = Counter[str]()
        for answers in asked.values():
            most |= answers
        for name, answers in sorted(asked.items(), key=lambda pair: (-pair[1].total(), pair[0])):
            if name not in types:
                # Two types with the same answers, as name and shape may be, are one attribute.
                known = Counter[int]()
                for answer in answers.keys() & values.keys():
                    known[values[answer]] += answers[answer]
                shared = [operator for operator, count in known.items() if count > answers.total() / 2]
                unused = sorted(set(range(NON_EXCLUSIVE + 1, self.operators)) - set(types.values()))
                types[name] = [*shared, *unused, NON_EXCLUSIVE][0]
            for answer, count in answers.items():
                if count >= VALUE_SHARE * most[answer]:
                    values.setdefault(answer, types[name])
        self.of_names.fill_(types.get(NAME, NONE))
        self.of_type.copy_(torch.tensor([types.get(word, NONE) for word in self.vocabulary.words]))
        self.of_value.copy_(torch.tensor([values.get(word, NONE) for word in self.vocabulary.answers]))


def _answers_by_type(inputs: Inputs, rows: np.ndarray) -> dict[str, Counter[str]]:
    """Every type that the programs name, with the answers to the questions that ask for it."""
    questions = inputs.questions
    steps = questions.steps(rows)
    words = [*questions.words, NAME]  # The argument -1 is that of QueryName, which has none.
    asked: dict[str, Counter[str]] = defaultdict(Counter)
    for number, module in enumerate(questions.modules):
        for place, slot in enumerate(inputs.input_spec.modules[module].slots):
            if slot.domain == "attribute type":
                asked |= {words[word]: Counter() for word in np.unique(steps.arguments[steps.modules == number, place])}
    last = np.cumsum(steps.counts) - 1
    queries = np.isin(questions.modules, QUERIES)[steps.modules[last]]
    for word, answer in zip(steps.arguments[last[queries], 0], questions.answer[rows[queries]], strict=True):
        asked[words[word]][questions.answers[answer]] += 1
    return asked
