"""The checks of a whole model: from a batch to the answers' logits, and its loss."""

import random

from torch import Tensor

from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.checks import samples
from nmn_core.checks.networks import NetworkSuite, Trial, gradients, trainable
from nmn_core.checks.sample_run import SampleRun
from nmn_core.checks.suite import Skipped, expect, expect_tensor
from nmn_core.network.model import Result
from nmn_core.network.modular import ModularModel, neural_body
from nmn_core.teaching.guide import Guide
from nmn_schemas import DatasetSpec, ModelSpec, ModuleSpec, Program, ProgramBuilder, RunConfig

DEPTH = 3


class ModelSuite(NetworkSuite):
    def __init__(self, spec: ModelSpec, config: RunConfig) -> None:
        super().__init__(spec, config)
        self.model_spec = model_spec(spec.name)

    def set_up(self) -> None:
        spec, modules = self.model_spec, {}
        programs: list[Program | None] = [None] * samples.SHUFFLED
        if "program" in spec.reads:
            modules = registry().modules(spec.modules or DatasetSpec.model_fields["modules"].default)
            modular = issubclass(load(spec.network), ModularModel)
            runnable = [each for each in modules.values() if not modular or neural_body(spec.name, each)]
            expect(
                runnable, "it has a body for none of its modules; register some, or name the model that it `extends`"
            )
            programs = [random_program(runnable, random.Random(row)) for row in range(samples.SHUFFLED)]
        self.sample_run = SampleRun(spec, self.config, modules, programs)

    def run(self, trial: Trial) -> Tensor:
        questions = list(range(samples.PLAIN)) if trial.only is None else [trial.only]
        rows = trial.rows(questions)
        with trial.hardware.autocast():
            result = (trial.model or self.sample_run.model)(self.sample_run.batch(rows).to(trial.hardware))
        expect(isinstance(result, Result), f"`forward` returns a {type(result).__name__}, not `Result(logits)`")
        expect_tensor(result.logits, (len(rows), len(self.sample_run.vocabulary.answers)), "`Result.logits`")
        return result.logits[: len(questions)].float()

    def learn(self, hardware: Hardware) -> None:
        sample_run, model = self.sample_run, self.sample_run.model.train()
        batch = sample_run.batch(Trial(padded=True).rows(list(range(samples.PLAIN))))
        batch.guidance = Guide(sample_run.questions, sample_run.vocabulary, None)(batch)
        batch = batch.to(hardware)
        with hardware.autocast():
            losses = model.loss(batch, model(batch))
        expect_tensor(losses.sums, (len(model.terms),), "the loss, which has a sum for each of `terms`,")
        weights = trainable(model)
        arrived = gradients(losses.sums.sum(), weights)
        expect(any(each.any() for each in arrived.values()), "no gradient reaches any weight")
        # A few programs leave most modules unused.
        for name in () if isinstance(model, ModularModel) else weights:
            expect(name in arrived, f"no gradient reaches {name}")


def random_program(modules: list[ModuleSpec], draw: random.Random) -> Program:
    # makers[depth] holds the modules that can head a program no deeper than that.
    makers = [[spec for spec in modules if not spec.inputs]]
    for _ in range(DEPTH):
        made = {spec.output for spec in makers[-1]}
        makers.append([spec for spec in modules if made.issuperset(spec.inputs)])
    builder = ProgramBuilder()

    def add(wanted: set[str], depth: int) -> int:
        if not (fitting := [spec for spec in makers[depth] if spec.output in wanted]):
            raise Skipped("Its modules make no short program that ends in an answer.")
        spec = draw.choice(fitting)
        return builder.add(spec.name, samples.arguments(spec, draw), [add({name}, depth - 1) for name in spec.inputs])

    add(set(registry().final_types()), DEPTH)
    return builder.finish()[0]
