"""What neural bodies and whole models are both held to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from nmn_core.base.hardware import Hardware
from nmn_core.base.weights import load_weights, named_weights, write_tensors
from nmn_core.checks import samples
from nmn_core.checks.sample_run import BFLOAT16, FLOAT32, SampleRun
from nmn_core.checks.suite import Suite, check, expect, expect_near, expect_same
from nmn_core.network.model import Model
from nmn_schemas import ModelSpec


@dataclass
class Trial:
    """One way to run the same calls."""

    only: int | None = None  # one call, in a batch of its own
    padded: bool = False  # beside an image with more regions and a longer question
    shuffled: bool = False
    hardware: Hardware = FLOAT32
    model: Model | None = None  # another than the sample_run's

    def rows(self, questions: list[int]) -> list[int]:
        return [row + samples.SHUFFLED * self.shuffled for row in questions] + [samples.WIDE] * self.padded


class NetworkSuite(Suite, ABC):
    sample_run: SampleRun
    model_spec: ModelSpec

    @abstractmethod
    def set_up(self) -> None:
        """Builds `sample_run`."""

    @abstractmethod
    def run(self, trial: Trial) -> Tensor:
        """The checked output, a row per call. Any regions are in the plain images' order, and without padding."""

    @abstractmethod
    def learn(self, hardware: Hardware) -> None:
        """Makes backward passes, and checks their gradients."""

    def output(self, **trial: Any) -> Tensor:
        self.sample_run.model.eval()
        with torch.no_grad():
            return self.run(Trial(**trial))

    def applies(self, check: str) -> bool:
        return check != "region order" or "regions" in self.model_spec.reads

    @check(
        "output",
        "Return finite logits with one row per call: (calls, regions) for an attention, (calls,) for a boolean and "
        "(calls, answers) for an answer. A body that computes the value itself returns `Exact(value)`.",
    )
    def has_the_declared_output(self) -> None:
        self.set_up()
        self.output()

    @check(
        "batch",
        "A row may depend on its own call alone: reduce over regions (dim=1) and never over calls, and use dropout or "
        "other randomness only when `self.training`.",
    )
    def batch_equals_single_calls(self) -> None:
        together = self.output()
        expect_same(torch.cat([self.output(only=call) for call in range(len(together))]), together, "one at a time")

    @check(
        "padding",
        "Images have different numbers of regions: leave out those where the mask is false before any sum, mean, max "
        "or softmax, never use the padded length, and do not divide by a box's size, which is 0 there.",
    )
    def ignores_padding(self) -> None:
        expect_same(self.output(padded=True), self.output(), "with padding")

    @check(
        "region order",
        "A detector lists regions in no fixed order: treat them all alike, and take positions from their boxes.",
    )
    def ignores_region_order(self) -> None:
        expect_same(self.output(shuffled=True), self.output(), "with the regions in another order")

    @check(
        "gradients",
        "Use every weight and input, and keep argmax, round, comparisons, detach and item off the way to the output. "
        "Inputs can be exactly 0 or 1, so add a small number inside each log, square root and divisor.",
    )
    def gradients_arrive(self) -> None:
        self.learn(FLOAT32)

    @check(
        "bfloat16",
        "Under autocast, layers return bfloat16 while inputs and boxes stay float32: call `.float()` before indexed "
        "writes, numpy, and sums that need more than three digits.",
    )
    def runs_in_bfloat16(self) -> None:
        expect_near(self.output(hardware=BFLOAT16), self.output())

    @check(
        "saving",
        "Keep all state in layers, `nn.Parameter`s and `register_buffer`s made in `__init__`. Plain tensors, and "
        "layers in a Python list or dict, are not saved: use `nn.ModuleList` or `nn.ModuleDict`.",
    )
    def survives_saving(self) -> None:
        before, fresh = self.output(), self.sample_run.build(self.config.seed + 1)
        with TemporaryDirectory() as folder:
            path = Path(folder) / "weights.safetensors"
            write_tensors(path, named_weights(self.sample_run.model))
            load_weights(fresh, path)
        expect_same(self.output(model=fresh), before, "after saving and loading")


def trainable(network: nn.Module) -> dict[str, Tensor]:
    return {f"the weight {name}": each for name, each in network.named_parameters() if each.requires_grad}


def gradients(loss: Tensor, sources: dict[str, Tensor], when: str = "") -> dict[str, Tensor]:
    """The gradients that arrive, by name. Each must be finite."""
    found = (
        torch.autograd.grad(loss, list(sources.values()), allow_unused=True) if loss.requires_grad and sources else ()
    )
    arrived = {name: each for name, each in zip(sources, found, strict=False) if each is not None}
    for name, each in arrived.items():
        expect(each.isfinite().all(), f"the gradient of {name} is NaN or infinite{when}")
    return arrived
