"""The base of models that run programs on the executor."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import cached_property
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

from nmn_core.base.lineage import lineage, model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.seeds import seeded
from nmn_core.base.settings import settings_of
from nmn_core.network.batch import Batch
from nmn_core.network.blueprint import Blueprint
from nmn_core.network.executor import Trace, execute
from nmn_core.network.losses import Losses, LossTerms
from nmn_core.network.model import Model, Result
from nmn_core.network.schedule import Group
from nmn_core.network.values import Exact
from nmn_schemas import BodySpec, ModelSpec, ModuleSpec, NmnError

Layer = TypeVar("Layer", bound=nn.Module)


class Parts(nn.Module):
    """What neural bodies are built from. It owns the layers that they share."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.answers = blueprint.vocabulary.answers
        self.settings: Any = None  # those of the module that is being built
        self.layers = nn.ModuleDict()

    def shared(self, name: str, build: Callable[[], Layer]) -> Layer:
        """The layer of this name. Its first weights follow from the name, whichever module asks first."""
        key = f"{name}_layer"  # A bare name could shadow a method of ModuleDict.
        if key not in self.layers:
            with seeded(self.blueprint.config.seed, "shared", name):
                self.layers[key] = build()
        return cast(Layer, self.layers[key])


class Call:
    """The calls of one module that run together."""

    def __init__(self, batch: Batch, group: Group, spec: ModuleSpec) -> None:
        assert batch.schedule
        self.batch, self.spec, self.size = batch, spec, len(group.questions)
        self.questions = batch.schedule.questions[group.start : group.stop]  # (calls,) rows of the batch
        self._arguments = batch.schedule.arguments[:, group.start : group.stop]

    def argument(self, *slots: str) -> Tensor:
        """(calls,) places of a slot's arguments among the batch's, or for several slots (slots, calls)."""
        names = [each.name for each in self.spec.slots]
        for slot in (slot for slot in slots if slot not in names):
            raise NmnError(f"The body of {self.spec.name} asks for the slot {slot!r}; its declaration has {names}.")
        places = [self._arguments[names.index(slot)] for slot in slots]
        return places[0] if len(slots) == 1 else torch.stack(places)

    def word(self, *slots: str) -> Tensor:
        """(calls,) indices into the run's words, or -1 for a word that training never saw."""
        assert self.batch.words is not None
        return self.batch.words[self.argument(*slots)]

    def option(self, *slots: str) -> Tensor:
        """(calls,) the answer that this option stands for, or -1 if the run has no such answer."""
        assert self.batch.options is not None
        return self.batch.options[self.argument(*slots)]

    def number(self, slot: str) -> Tensor:
        """(calls,) the numbers in a slot that holds one."""
        assert self.batch.constants is not None
        return self.batch.constants[self.argument(slot)]

    def choice(self, slot: str) -> Tensor:
        """(calls,) the places of a closed slot's words in its `closed`."""
        return self.number(slot).long()

    @cached_property
    def mask(self) -> Tensor:
        """(calls, regions), false at padding."""
        assert self.batch.regions
        return self.batch.regions.mask[self.questions]

    @cached_property
    def boxes(self) -> Tensor:
        """(calls, regions, 4): left, top, right, bottom, as fractions of the image."""
        assert self.batch.regions
        return self.batch.regions.boxes[self.questions]


class FixedBody(nn.Module):
    """The base of a body without weights."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()


def body_declaration(model: str, spec: ModuleSpec) -> BodySpec | ModuleSpec | None:
    """What brings the module's body for this model, or else for the nearest model that it extends."""
    for each in lineage(model):
        if body := registry().find(BodySpec, f"{each.name}/{spec.name}"):
            return body
        if spec.neural and spec.model == each.name:
            return spec
    return None


def neural_body(model: str, spec: ModuleSpec) -> Any:
    found = body_declaration(model, spec)
    return load(found.neural) if found and found.neural else None


def _refuse_misspelt_bodies(model: str) -> None:
    """A body may be for a module or model that is not installed, but not for one that is a letter or two away."""
    known = {kind: list(registry().all(kind)) for kind in (ModelSpec, ModuleSpec)}

    def meant(kind: Any, name: str) -> str:
        return name if name in known[kind] else next(iter(get_close_matches(name, known[kind], 1, 0.8)), name)

    for body in registry().all(BodySpec).values():
        name = f"{meant(ModelSpec, body.model)}/{meant(ModuleSpec, body.module)}"
        if name.startswith(f"{model}/") and not registry().find(BodySpec, name):
            raise NmnError(f"The body {body.name!r} would never be used. Did you mean {name!r}?")


class ModularModel(Model):
    """A body is built as `Body(parts)`, and run as `body(call, *inputs)`. It returns logits, or an `Exact` value."""

    def __init__(self, blueprint: Blueprint, parts: Parts) -> None:
        super().__init__(blueprint)
        config = blueprint.config
        self.parts = parts
        self.bodies = nn.ModuleDict()
        for name in blueprint.modules:
            source = registry().get(ModuleSpec, config.replace.get(name, name))
            if body := neural_body(config.model, source):
                parts.settings = settings_of(source, config)
                with seeded(config.seed, "module", name):
                    self.bodies[name] = body(parts)
        _refuse_misspelt_bodies(config.model)
        self._final = blueprint.final_types
        if not self._final:
            raise NmnError(
                f"The model {config.model!r} has no body for a module that gives an answer. "
                "Register its bodies with BodySpec, or name the model that it `extends`."
            )
        self.loss_terms = LossTerms(model_spec(config.model).losses, blueprint)

    def require_bodies(self, modules: list[str]) -> None:
        if missing := [name for name in modules if name not in self.bodies]:
            raise NmnError(
                f"The model {self.blueprint.config.model!r} has no neural body for {', '.join(missing)}. "
                "Name the module with --modules, register a body for it, or use another --model."
            )

    def calls(self, batch: Batch) -> Callable[[Group], Call]:
        """Computes what the batch's steps share, and returns the function that hands it to each group."""
        return lambda group: Call(batch, group, self.blueprint.modules[group.module])

    def trace(self, batch: Batch, call: Callable[[Group], Call]) -> Trace:
        assert batch.schedule

        def run_body(group: Group, inputs: list[Tensor]) -> Tensor | Exact:
            output = self.bodies[group.module](call(group), *inputs)
            return self._intervened(batch, group, output) if batch.interventions else output

        mask = batch.regions.mask if batch.regions else None
        return execute(batch.schedule, self.blueprint.modules, self.blueprint.types, run_body, mask, batch.guidance)

    def _intervened(self, batch: Batch, group: Group, output: Tensor | Exact) -> Tensor | Exact:
        places = [place for place in batch.interventions or () if group.start <= place < group.stop]
        if not places:
            return output
        assert batch.schedule and batch.interventions
        mask = batch.regions.mask[batch.schedule.questions[group.start : group.stop]] if batch.regions else None
        handler = self.blueprint.types[self.blueprint.modules[group.module].output]
        values = (output.value if isinstance(output, Exact) else handler.activate(output.float(), mask)).float().clone()
        for place in places:
            values[place - group.start] = batch.interventions[place]
        return Exact(values)

    def answer_logits(self, trace: Trace) -> Tensor:
        schedule = trace.schedule
        final = [name for name in self._final if name in schedule.by_type]
        if len(final) == 1:
            return trace.logits(final[0]).index_select(0, schedule.results)
        steps = torch.cat([schedule.by_type[name] for name in final])
        rows = steps.new_zeros(len(schedule.order)).index_copy(0, steps, torch.arange(len(steps), device=steps.device))
        return torch.cat([trace.logits(name) for name in final])[rows[schedule.last]]

    def forward(self, batch: Batch) -> Result:
        trace = self.trace(batch, self.calls(batch))
        return Result(self.answer_logits(trace), trace)

    @property
    def terms(self) -> dict[str, str]:
        return self.loss_terms.terms

    def loss(self, batch: Batch, result: Result) -> Losses:
        return self.loss_terms(batch, result.trace)
