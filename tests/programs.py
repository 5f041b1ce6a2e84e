"""Random well-typed programs, and small datasets, for the tests."""

import json
import shutil

from nmn_core.base.registry import registry
from nmn_schemas import ProgramBuilder

WORDS = ["circle", "star", "red", "blue", "color", "left", "top", "above", "to the left of", "larger", "horizontal"]


def built_in_modules():
    return registry().modules(["attention", "boolean", "answer"])


def random_program(random, last=None, words=WORDS):
    """Some steps are used twice. `last` names a module that must occur."""
    modules, builder, made = built_in_modules(), ProgramBuilder(), {}

    def add(wanted, depth, spec=None):
        if not spec and made.get(wanted) and random.random() < 0.2:
            return random.choice(made[wanted])
        fitting = [each for each in modules.values() if each.output == wanted]
        spec = spec or random.choice([each for each in fitting if depth > 0 or wanted not in each.inputs])
        inputs = [add(each, depth - 1) for each in spec.inputs]
        step = builder.add(spec.name, random.sample(words, len(spec.slots)), inputs)
        made.setdefault(wanted, []).append(step)
        return step

    output = modules[last].output if last else "answer"
    step = add(output, 3, modules.get(last))
    if output != "answer":
        builder.add("QueryName" if output == "attention" else "AnswerLogic", (), [step])
    return builder.finish()[0]


def copy_of_demo(run, folder):
    """The run's demo, as a jsonl dataset that a test may change."""
    return shutil.copytree(run.data().dataset.root, folder)


def rewrite_lines(path, change):
    records = [change(json.loads(line)) for line in path.read_text(encoding="utf-8").splitlines()]
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
