"""The base of models that run programs on the executor."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from torch import Tensor, nn

from nmn_core.network.batch import Batch
from nmn_core.network.executor import Trace, execute
from nmn_core.network.model import Blueprint, Model, Result
from nmn_core.network.schedule import Group
from nmn_core.network.values import Exact, ValueType
from nmn_core.registry import load, registry
from nmn_core.seeds import seeded
from nmn_core.settings import settings_of
from nmn_core.teaching.multi_task_loss import Losses, module_losses
from nmn_schemas import BodySpec, ModuleSpec, NmnError, ValueTypeSpec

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

    def argument(self, slot: str) -> Tensor:
        """(calls,) places of this slot's arguments among the batch's."""
        names = [each.name for each in self.spec.slots]
        if slot not in names:
            raise NmnError(f"The body of {self.spec.name} asks for the slot {slot!r}; its declaration has {names}.")
        return self._arguments[names.index(slot)]

    def word(self, slot: str) -> Tensor:
        """(calls,) indices into the run's words, or -1 for a word that training never saw."""
        assert self.batch.words is not None
        return self.batch.words[self.argument(slot)]

    def option(self, slot: str) -> Tensor:
        """(calls,) the answer that this option stands for, or -1 if the run has no such answer."""
        assert self.batch.options is not None
        return self.batch.options[self.argument(slot)]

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


def neural_body(model: str, spec: ModuleSpec) -> Any:
    if body := registry().find(BodySpec, f"{model}/{spec.name}"):
        return load(body.neural)
    return load(spec.neural) if spec.neural and spec.model == model else None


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
        self._final = next(name for name in blueprint.types if registry().get(ValueTypeSpec, name).final)
        taught = [name for name, handler in blueprint.types.items() if type(handler).loss is not ValueType.loss]
        self._supervised = taught if config.multi_task else [self._final]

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
            return self.bodies[group.module](call(group), *inputs)

        mask = batch.regions.mask if batch.regions else None
        return execute(batch.schedule, self.blueprint.modules, self.blueprint.types, run_body, mask, batch.guidance)

    def answer_logits(self, trace: Trace) -> Tensor:
        return trace.logits(self._final).index_select(0, trace.schedule.results)

    def forward(self, batch: Batch) -> Result:
        trace = self.trace(batch, self.calls(batch))
        return Result(self.answer_logits(trace), trace)

    @property
    def terms(self) -> dict[str, str]:
        return {name: spec.family for name, spec in self.blueprint.modules.items()}

    def loss(self, batch: Batch, result: Result) -> Losses:
        assert result.trace and batch.guidance and batch.guidance.targets is not None
        return module_losses(result.trace, batch.guidance.targets, self._supervised)
