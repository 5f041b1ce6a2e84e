"""Runs a training's callbacks, and keeps what they remember across a stop."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import settings_of
from nmn_core.training.callback import Callback, Progress
from nmn_schemas import CallbackSpec, NmnError, RunConfig, suggest

MOMENTS = ("on_start", "on_update", "on_epoch", "on_end")
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set)}


def callback_specs(config: RunConfig) -> list[CallbackSpec]:
    return [registry().get(CallbackSpec, name) for name in config.all_callbacks]


def check_callbacks(config: RunConfig) -> None:
    for spec in callback_specs(config):
        kind = load(spec.callback)
        for hook in dir(kind):
            if hook.startswith("on_") and hook not in MOMENTS and callable(getattr(kind, hook)):
                raise NmnError(
                    f"The callback {spec.name!r} has {hook}, which is never called. {suggest(hook, MOMENTS)}"
                )


class Callbacks:
    def __init__(self, config: RunConfig, hardware: Hardware) -> None:
        check_callbacks(config)
        built = {spec.name: load(spec.callback)(settings_of(spec, config)) for spec in callback_specs(config)}
        self.named: dict[str, Callback] = {
            name: each for name, each in built.items() if hardware.is_main or each.every_process
        }

    def tell(self, moment: str, progress: Progress) -> None:
        for callback in self.named.values():
            with torch.random.fork_rng(devices=[]):
                getattr(callback, moment)(progress)

    def memory(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Their attributes as JSON, and the tensors that it names."""
        tensors: dict[str, Tensor] = {}
        memory: dict[str, Any] = {name: {} for name in self.named}
        for name, callback in self.named.items():
            for attribute, value in _attributes(callback).items():
                with suppress(TypeError):  # An open file and the like are for `on_start` to make again.
                    memory[name][attribute] = _packed(value, tensors)
        return memory, tensors

    def restore(self, memory: dict[str, Any], tensors: Mapping[str, Tensor], device: torch.device) -> None:
        for name, callback in self.named.items():
            for attribute, value in memory.get(name, {}).items():
                setattr(callback, attribute, _unpacked(value, tensors, device, getattr(callback, attribute, None)))


def _attributes(callback: Callback) -> dict[str, Any]:
    """With the lists and the like of its class, which its methods can change in place."""
    shared = {name: value for kind in reversed(type(callback).__mro__) for name, value in vars(kind).items()}
    changeable = {
        name: value
        for name, value in shared.items()
        if isinstance(value, list | dict | set | deque | Tensor) and not name.startswith("__")
    }
    return changeable | vars(callback)


def _packed(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Tensor | np.ndarray):
        name = f"callbacks/{len(tensors)}"
        tensors[name] = torch.as_tensor(value).detach().clone()
        return {"array" if isinstance(value, np.ndarray) else "tensor" if value.is_cpu else "on device": name}
    if isinstance(value, dict):
        return {"dict": [_packed(pair, tensors) for pair in value.items()]}
    if type(value) in _CONTAINERS.values() or isinstance(value, deque):
        return {type(value).__name__: [_packed(each, tensors) for each in value]}
    raise TypeError(type(value))


def _unpacked(packed: Any, tensors: Mapping[str, Tensor], device: torch.device, fresh: Any = None) -> Any:
    """`fresh` is the value that `__init__` gave. A Counter or a deque keeps its kind and its limit through it."""
    if not isinstance(packed, dict):
        return packed
    ((kind, content),) = packed.items()
    if isinstance(content, str):
        return (
            tensors[content].numpy()
            if kind == "array"
            else tensors[content].to(device if kind == "on device" else "cpu")
        )
    items = [_unpacked(each, tensors, device) for each in content]
    if kind == "deque":
        return deque(items, getattr(fresh, "maxlen", None))
    if kind != "dict":
        return _CONTAINERS[kind](items)
    table = fresh if isinstance(fresh, dict) else {}
    table.clear()
    table.update(dict(items))
    return table
