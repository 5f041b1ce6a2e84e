"""The words in which a program describes each step's objects."""

import numpy as np

from nmn_core import Inputs
from nmn_core.kit import Steps

# In "the red cup on the table", cup is the name, red the attribute, on the relation and table the anchor.
ROLES = NAME, ATTRIBUTE, SUBJECT_OF, OBJECT_OF, ANCHOR, ASKED = range(6)
OBJECT_MODULES = ("RelateObj", "VerifyRelObj")
CHOOSING_MODULES = ("Closest", "Farthest", "Except")  # They choose from their first input, by their second.
ANCHORED_MODULES = ("Between", "PartOf")  # They find other objects than those of their inputs.


def describe(steps: Steps, inputs: Inputs) -> np.ndarray:
    """(steps, ROLES): places among the steps' arguments, or -1. A step inherits the words of its inputs."""
    specs = [inputs.input_spec.modules[name] for name in inputs.questions.modules]
    present = steps.arguments >= 0
    places = (np.cumsum(present).reshape(present.shape) - 1).tolist()
    firsts = np.repeat(np.cumsum(steps.counts) - steps.counts, steps.counts).tolist()
    described: list[list[int]] = []
    for module, sources, own, first in zip(steps.modules.tolist(), steps.inputs.tolist(), places, firsts, strict=True):
        spec = specs[module]
        words = [-1] * len(ROLES)
        for source in sources[: len(spec.inputs)]:
            words = [new if new >= 0 else old for old, new in zip(words, described[first + source], strict=True)]
        slot = spec.slots[0] if spec.slots and not spec.slots[0].option else None
        relates = slot and slot.domain in ("relation", "attribute type") and spec.output == "attention"
        if relates or spec.name in (*CHOOSING_MODULES, *ANCHORED_MODULES):
            anchor = words[NAME]
            words = list(described[first + sources[0]]) if spec.name in CHOOSING_MODULES else [-1] * len(ROLES)
            words[ANCHOR] = anchor
        if relates:
            words[OBJECT_OF if spec.name in OBJECT_MODULES else SUBJECT_OF] = own[0]
        elif slot:
            words[{"name": NAME, "attribute": ATTRIBUTE}.get(slot.domain, ASKED)] = own[0]
        described.append(words)
    return np.array(described, np.int64)
