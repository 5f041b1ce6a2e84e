"""Why an answer to one question would not be an answer to what was asked."""

import re
from collections.abc import Mapping

import torch

from nmn_core.data.wording import phrases_of
from nmn_core.explaining.trace_data import TraceData
from nmn_core.network.answers import answers_for, earlier_options
from nmn_core.network.modular import ModularModel
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.unsaid_words import FUNCTION_WORDS
from nmn_core.scores.cues import strongest_members
from nmn_core.scores.presupposition import presupposed
from nmn_schemas import LOCAL, Example, ModuleSpec, Program, has_words, question_tokens, suggest
from nmn_schemas.program import possible_answer
from nmn_schemas.program_text import format_step

LEAST_CONFIDENCE = 0.02


def beyond_the_run(run: FrozenRun, example: Example) -> str | None:
    """What the run cannot know or say. `example` has the program that the model runs."""
    if "program" not in run.spec.reads or not example.program:
        return _unknown_token(run, example.question)
    last = example.program[-1]
    spec, answers = run.model.blueprint.modules[last.module], answers_for(run.vocabulary, example)
    modules = run.model.blueprint.modules
    worded = [
        (step, slot, word)
        for step in example.program
        for slot, word in zip(modules[step.module].slots, step.arguments, strict=True)
        if not slot.number
    ]
    for _, _, word in worded:
        if not _knows(run, word):
            return f"this run has never met the word {word!r}. {suggest(word, run.vocabulary.words)}".rstrip(" .")
    for step, slot, word in worded if _has_own_words_alone(run) else ():
        met_as = [domain for domain, words in run.vocabulary.domains.items() if word in words]
        if met_as and slot.domain not in met_as and not (slot.option and word in answers and step is not last):
            return f"this run has never met {word!r} as the {slot.name} of a step such as {step.module}"
    for option in [*earlier_options(example.program), *spec.option_answers(last.arguments)]:
        if option not in answers:
            return f"{option!r} is not among this run's answers, so it could never be chosen"
    if spec.answers and not any(re.fullmatch(spec.answers, each) for each in answers):
        return f"this run's answers, which come from its training data, have none that {spec.name} can give"
    return None


def _has_own_words_alone(run: FrozenRun) -> bool:
    return not run.spec.open_vocabulary and (run.features is None or run.features.name == LOCAL)


def _knows(run: FrozenRun, word: str) -> bool:
    if run.spec.open_vocabulary or word in run.vocabulary.words:
        return True
    if run.features is None:
        return False
    return word in run.vocabulary.answers if run.features.name == LOCAL else run.features.encoder.knows(word)


def _unknown_token(run: FrozenRun, question: str) -> str | None:
    known = run.vocabulary.tokens
    for word in question_tokens(question) if "tokens" in run.spec.reads else ():
        if word not in known and word not in FUNCTION_WORDS and has_words(word):
            return f"this run has never met the word {word!r}. {suggest(word, known)}".rstrip(" .")
    return None


def missing_object(run: FrozenRun, seen: TraceData) -> str | None:
    """An object that the question takes for granted is not there."""
    if not (program := _answering_program(seen)):
        return None
    calibration, modules = run.calibration, run.model.blueprint.modules
    strongest = strongest_members(run, seen.example, [each.value for each in seen.steps])
    granted = presupposed(program, modules, strongest)
    for steps, bound in [(granted.names, calibration.named_above), (granted.steps, calibration.found_above)]:
        for step in (step for step in steps if (strongest[step] or 0) <= bound):
            return nothing_found(program, modules, step)
    return None


def nothing_found(program: Program, modules: Mapping[str, ModuleSpec], step: int) -> str:
    """A step's phrase reads well only while it is a noun with adjectives."""
    phrase = phrases_of(program, modules)[step]
    if {"the", "that", "a"}.isdisjoint(phrase.split()):
        return f"no {phrase} could be found"
    return f"nothing in the picture fits step {step + 1}, {format_step(program[step])}"


def mere_guess(run: FrozenRun, seen: TraceData) -> str | None:
    if seen.answer in run.model.non_answers:
        return "none of the answers that the model knows fits"
    if seen.answer is not None and seen.confidence < LEAST_CONFIDENCE and run.calibration.weights:
        return f"an answer like this one is right in only {seen.confidence:.0%} of cases"
    return None


def impossible_answer(run: FrozenRun, seen: TraceData) -> str | None:
    """The last step cannot give the answer, or would give one that the run lacks."""
    if not (program := _answering_program(seen)) or seen.answer is None:
        return None
    last = program[-1]
    if possible_answer(seen.answer, last, run.model.blueprint.modules[last.module]) != seen.answer:
        return f"the model's answer {seen.answer!r} is not one that {seen.steps[-1].call} can give"
    body = run.model.bodies[last.module] if isinstance(run.model, ModularModel) else None
    if seen.boxes is None or not callable(decline := getattr(body, "decline", None)):
        return None
    values = [torch.from_numpy(seen.boxes), *(seen.steps[step].value for step in last.inputs)]
    return decline(*(each[None].to(run.hardware.device) for each in values))


def _answering_program(seen: TraceData) -> Program | None:
    return seen.example.program if seen.steps and not seen.steps[-1].forced and seen.answer is not None else None
