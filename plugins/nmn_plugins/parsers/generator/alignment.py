"""Lines a canonical program up with its question.

Options and symmetric inputs are put in the order in which the question names them. That is far easier to learn than
the alphabet, and still says nothing of their order in the dataset's file.
"""

from collections import Counter
from collections.abc import Mapping

from nmn_schemas import ModuleSpec, Program, Step

Mentions = list[tuple[str, int]]  # an argument, and a word at which the question may name it, from left to right


def align(
    program: Program, mentions: Mentions, words: int, modules: Mapping[str, ModuleSpec]
) -> tuple[Program, list[range]]:
    """The reordered program, and the stretch of words behind each step, in the order that the grammar spells them."""
    below: list[set[int]] = []  # per step, itself and all that leads to it
    for index, step in enumerate(program):
        below.append({index}.union(*(below[source] for source in step.inputs)))
    steps = list(program)
    stretches = dict[int, range]()

    def visit(index: int, within: range) -> None:
        if index in stretches:
            return
        stretches[index] = within
        module, arguments, inputs = program[index]
        spec = modules[module]
        near = [each for each in mentions if each[1] in within]
        order = list(range(len(inputs)))
        parts = [within] * len(inputs)
        if len(inputs) == 2:
            first, second = (below[source] for source in inputs)
            bags = [Counter(w for at in own for w in program[at].arguments) for own in (first - second, second - first)]
            forward = _split(bags[0], bags[1], near, within)
            backward = _split(bags[1], bags[0], near, within)
            swapped = backward[0] > forward[0]
            if first.isdisjoint(second):
                parts = backward[1][::-1] if swapped else forward[1]
            if swapped and spec.symmetric:
                order.reverse()
        places = dict(reversed(near))
        named = {slot.names_input: word for slot, word in zip(spec.slots, arguments, strict=True)}
        free = [slot.option and slot.names_input is None for slot in spec.slots]
        options = [word for word, is_free in zip(arguments, free, strict=True) if is_free]
        options.sort(key=lambda word: places.get(word, words))
        reordered = [
            options.pop(0) if is_free else word if slot.names_input is None else named[order[slot.names_input]]
            for slot, word, is_free in zip(spec.slots, arguments, free, strict=True)
        ]
        steps[index] = Step(module, tuple(reordered), tuple(inputs[at] for at in order))
        for at in order:
            visit(inputs[at], parts[at])

    visit(len(program) - 1, range(words))
    return tuple(steps), list(stretches.values())


def _split(left: Counter[str], right: Counter[str], near: Mentions, within: range) -> tuple[int, list[range]]:
    """The most arguments that one cut puts on their own side, and the widest stretches that such cuts leave."""
    near = [each for each in near if each[0] in left or each[0] in right]
    before = _found(left, near)
    after = _found(right, near[::-1])[::-1]
    scores = [one + other for one, other in zip(before, after, strict=True)]
    best = [cut for cut, score in enumerate(scores) if score == max(scores)]
    stop = near[best[-1]][1] if best[-1] < len(near) else within.stop
    start = near[best[0] - 1][1] + 1 if best[0] else within.start
    return max(scores), [range(within.start, stop), range(start, within.stop)]


def _found(wanted: Counter[str], mentions: Mentions) -> list[int]:
    """How many of `wanted` are among the first 0, 1, 2... mentions."""
    lacking = wanted.copy()
    counts = [0]
    for argument, _ in mentions:
        counts.append(counts[-1] + (lacking[argument] > 0))
        lacking[argument] -= 1
    return counts
