"""How a check is written, run and reported."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from nmn_core.base.seeds import seeded
from nmn_schemas import NmnError, RunConfig, cause_of

Method = TypeVar("Method", bound=Callable[..., None])
TOLERANCE = 1e-3
BFLOAT16_TOLERANCE = 0.15
_LIBRARIES = [Path(torch.__file__).parent, Path(__file__).parents[1]]


class Broken(Exception):
    """What a check saw. The check's advice follows it in the report."""


class Skipped(Exception):
    """Why a check could not be made, and how to make it possible."""


@dataclass
class Finding:
    plugin: str
    subject: str
    check: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""

    def __str__(self) -> str:
        return f"{self.subject}, {self.check}: {self.message}"


def check(name: str, advice: str) -> Callable[[Method], Method]:
    """Marks a method of a `Suite` as a check. `advice` says what to change when it fails."""

    def mark(method: Any) -> Any:
        method.check = (name, advice)
        return method

    return mark


class Suite:
    """The checks of one thing, in the order written. The others build on the first, so they run only if it passes."""

    subject: str

    def __init__(self, spec: Any, config: RunConfig) -> None:
        self.spec, self.config, self.subject = spec, config, f"{spec.kind} {spec.name}"

    def applies(self, check: str) -> bool:
        return True

    def findings(self, plugin: str) -> Iterator[Finding]:
        members = {name: each for kind in reversed(type(self).__mro__) for name, each in vars(kind).items()}
        checks = [each for each in members.values() if hasattr(each, "check") and self.applies(each.check[0])]
        for method in checks:
            finding = self._finding(plugin, method)
            yield finding
            if method is checks[0] and finding.status != "passed":
                return

    def _finding(self, plugin: str, method: Any) -> Finding:
        name, advice = method.check
        try:
            with seeded("check", self.subject, name):
                method(self)
        except Skipped as reason:
            return Finding(plugin, self.subject, name, "skipped", str(reason))
        except Exception as error:  # noqa: BLE001  A plugin's code can raise anything.
            seen = str(error) if isinstance(error, Broken | NmnError) else _raised(error)
            return Finding(plugin, self.subject, name, "failed", f"{seen.rstrip('.')}. {advice}")
        return Finding(plugin, self.subject, name, "passed")


def _raised(error: Exception) -> str:
    """Names the last line that is neither torch's nor the core's, which is where the author has to look."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))]
    place = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
    return f"it raised {type(error).__name__}{place}: {repr(error) if isinstance(error, KeyError) else cause_of(error)}"


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Broken(otherwise)


def expect_tensor(value: Any, shape: tuple[int, ...], what: str) -> None:
    """A finite tensor of this shape."""
    expect(isinstance(value, Tensor), f"{what} is a {type(value).__name__}, not a tensor")
    expect(value.shape == shape, f"{what} has shape {tuple(value.shape)}, not {tuple(shape)}")
    expect(value.isfinite().all(), f"{what} holds NaN or infinity")


def expect_same(found: Tensor, wanted: Tensor, when: str) -> None:
    expect_tensor(found, wanted.shape, f"{when}, the output")
    gap = float((found.float() - wanted.float()).abs().max())
    expect(gap <= TOLERANCE * max(1.0, float(wanted.abs().median())), f"{when}, the output changes by up to {gap:.3g}")


def expect_near(found: Tensor, wanted: Tensor) -> None:
    """A result in bfloat16 against the one in float32."""
    expect_tensor(found, wanted.shape, "in bfloat16, the output")
    gap, size = (float(each.square().mean().sqrt()) for each in (found.float() - wanted, wanted))
    expect(gap <= BFLOAT16_TOLERANCE * max(size, 0.1), f"in bfloat16, outputs of size {size:.3g} are off by {gap:.3g}")
