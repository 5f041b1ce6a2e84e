"""The checks of a module's neural body, inside the model that it is written for."""

import random

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import registry
from nmn_core.checks import samples
from nmn_core.checks.networks import NetworkSuite, Trial, gradients, trainable
from nmn_core.checks.sample_run import SampleRun
from nmn_core.checks.suite import expect, expect_tensor
from nmn_core.network.modular import ModularModel
from nmn_core.network.schedule import Group
from nmn_core.network.values import Exact
from nmn_schemas import BodySpec, ModuleSpec, Program, RunConfig, Step

# Each call's question. Questions with several calls catch a body that takes rows of the batch for calls.
QUESTION_OF = [0, 0, 0, 1, 2, 2, 2]
CALLS = len(QUESTION_OF)


class BodySuite(NetworkSuite):
    def __init__(self, spec: ModuleSpec | BodySpec, config: RunConfig) -> None:
        super().__init__(spec, config)
        self.model_spec = model_spec(spec.model)
        self.module = registry().get(ModuleSpec, spec.module) if isinstance(spec, BodySpec) else spec

    def set_up(self) -> None:
        draw = random.Random(0)
        programs = [self._program(QUESTION_OF.count(row) or 1, draw) for row in range(samples.SHUFFLED)]
        modules = registry().modules([*self.model_spec.modules, self.module.name])
        self.sample_run = SampleRun(self.model_spec, self.config, modules, programs)
        expect(isinstance(self.sample_run.model, ModularModel), f"the model {self.model_spec.name!r} runs no modules")
        self.types = self.sample_run.model.blueprint.types
        self.values = [self._example(name, CALLS, samples.REGIONS) for name in self.module.inputs]

    def _program(self, calls: int, draw: random.Random) -> Program:
        """All calls hang on one step that is never run, so they form one group, and the inputs are ours to choose."""
        module = self.module
        steps = [Step(module.name, samples.arguments(module, draw), (0,) * len(module.inputs)) for _ in range(calls)]
        return (samples.first_step(draw), *steps) if module.inputs else tuple(steps)

    def _example(self, name: str, calls: int, regions: int) -> Tensor:
        return self.types[name].example(
            torch.ones(calls, regions, dtype=torch.bool), len(self.sample_run.vocabulary.answers)
        )

    def run(self, trial: Trial, values: list[Tensor] | None = None) -> Tensor:
        model, module, handler = trial.model or self.sample_run.model, self.module, self.types[self.module.output]
        assert isinstance(model, ModularModel)
        calls = list(range(CALLS)) if trial.only is None else [trial.only]
        batch = self.sample_run.batch(trial.rows(sorted({QUESTION_OF[call] for call in calls}))).to(trial.hardware)
        assert batch.schedule
        first = calls[0] - QUESTION_OF.index(QUESTION_OF[calls[0]])
        _, start, _, questions = batch.schedule.groups[-1]
        group = Group(module.name, start + first, start + first + len(calls), questions[first:][: len(calls)])
        regions = samples.MORE_REGIONS if trial.padded else samples.REGIONS
        order = samples.ORDER if trial.shuffled else list(range(samples.REGIONS))
        inputs = [
            _arranged(value[calls], order, regions) if self.types[name].per_region else value[calls]
            for name, value in zip(module.inputs, values or self.values, strict=True)
        ]
        with trial.hardware.autocast():
            returned = model.bodies[module.name](model.calls(batch)(group), *inputs)
        output = returned.value if isinstance(returned, Exact) else returned
        shape = self._example(module.output, len(calls), regions).shape
        expect_tensor(output, shape, f"the {module.output} for {len(calls)} call(s) on {regions} regions")
        if isinstance(returned, Exact):
            expect(handler.logits(output.float()).isfinite().all(), f"the Exact {module.output} is out of its range")
            if handler.per_region:
                expect(not output[:, samples.REGIONS :].any(), f"the Exact {module.output} is not 0 at padding")
        else:
            expect(output.is_floating_point(), f"the logits have the type {output.dtype}")
        return output.float()[:, np.argsort(order)] if handler.per_region else output.float()

    def learn(self, hardware: Hardware) -> None:
        model = self.sample_run.model.train()
        assert isinstance(model, ModularModel)
        body, shared = model.bodies[self.module.name], set(model.parts.parameters())
        weights = trainable(body)
        own = [name for name, each in weights.items() if each not in shared]

        def backward(values: list[Tensor], when: str) -> dict[str, Tensor]:
            inputs = {f"input {place}": value.clone().requires_grad_() for place, value in enumerate(values)}
            output = self.run(Trial(padded=True, hardware=hardware), list(inputs.values()))
            return gradients((output * torch.randn_like(output)).sum(), weights | inputs, when)

        arrived = backward(self.values, "")
        for name in own:
            expect(name in arrived, f"no gradient reaches {name}")
        for name in (f"input {place}" for place in range(len(self.values))):
            expect(name in arrived and arrived[name].any(), f"no gradient reaches {name}")
        expect(not own or any(arrived[name].any() for name in own), "every weight's gradient is 0")
        # Teacher forcing hands modules exact values, among them the attention on nothing.
        forced = [torch.cat([0 * value[:1], value[1:].round()]) for value in self.values]
        backward(forced, " when the inputs are exactly 0 or 1")


def _arranged(value: Tensor, order: list[int], regions: int) -> Tensor:
    padding = value.new_zeros(len(value), regions - len(order), *value.shape[2:])
    return torch.cat([value[:, order], padding], dim=1)
