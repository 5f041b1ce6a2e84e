"""Ever coarser hashes of a program, by which the blind baseline looks up an answer."""

from collections.abc import Mapping

from nmn_core.base.seeds import text_hash
from nmn_schemas import Example, ModuleSpec, normal_question
from nmn_schemas.program import canonical

BACK_OFFS = 6


def program_keys(example: Example, modules: Mapping[str, ModuleSpec]) -> list[int]:
    """Hashes of the whole program, its last three, two and one steps, its last module, and nothing at all.

    A question without a program has its text and its first words instead.
    """
    if example.program is None:
        words = normal_question(example.question).split()
        texts = [" ".join(words[:count]) for count in (len(words), 4, 3, 2, 1)]
    else:
        program = canonical(example.program, modules)
        steps = [f"{step.module}[{','.join(step.arguments)}]" for step in program]
        texts = [
            f"{steps}{[step.inputs for step in program]}",
            *("".join(steps[-count:]) for count in (3, 2, 1)),
            program[-1].module,
        ]
    return [*map(text_hash, texts), 0]
