"""What a model receives. Parts that it does not declare in `reads` are None."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.hardware import Hardware, to_device
from nmn_core.network.schedule import Schedule


class Repeats(NamedTuple):
    """Which questions of a batch have the same region features."""

    distinct: Tensor  # (images,) a question about each
    places: Tensor  # (questions,) indices into `distinct`
    host: np.ndarray  # `places` again, so that planning with them never waits for the device


class RegionBatch(NamedTuple):
    stored: Tensor  # `features`, but with `repeats` only once per image
    boxes: Tensor  # (questions, regions, 4) as fractions of the image
    mask: Tensor  # (questions, regions), false at padding
    repeats: Repeats | None = None  # given where enough questions share an image

    @property
    def features(self) -> Tensor:
        """(questions, regions, size), with the four box corners last; zero at padding."""
        return self.per_image(lambda features: features)

    def per_image(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """`compute(features)`, once for all the questions about an image."""
        computed = compute(self.stored)
        return computed if self.repeats is None else computed.index_select(0, self.repeats.places)


class TextBatch(NamedTuple):
    sentences: Tensor  # (questions, size)
    in_context: Tensor  # (arguments, size): the argument's words in the question, or alone if it does not hold them
    alone: Tensor  # (arguments, size)


class Guidance(NamedTuple):
    """The teacher's side of a batch. A prediction never gets one."""

    answers: Tensor  # (questions,) indices into the run's answers, or -1
    targets: Tensor | None = None  # (steps, width) in execution order; NaN is unknown
    forced: Tensor | None = None  # (steps,) whose target replaces their output
    labels: Tensor | None = None  # (questions, regions, 2) the detector's name and attribute, or -1


@dataclass
class Batch:
    rows: np.ndarray  # in the table of questions
    schedule: Schedule | None = None
    words: Tensor | None = None  # (arguments,) indices into the run's words, or -1
    options: Tensor | None = None  # (arguments,) the answer that an option stands for, or -1
    constants: Tensor | None = None  # (arguments,) a number, or a word's place among those of a closed slot
    regions: RegionBatch | None = None
    text: TextBatch | None = None
    pixels: Tensor | None = None  # (questions, 3, height, width) uint8
    tokens: Tensor | None = None  # (questions, length): 0 is padding, 1 an unknown word, and the run's tokens follow
    guidance: Guidance | None = None
    interventions: dict[int, Tensor] | None = None  # by a step's place in execution, the value that it must give
    larger: tuple["Batch", ...] = ()  # in training, the same update's questions about images with far more regions
    extras: Any = None  # whatever a model's `collate` adds. Its tensors go to the device too.
    hardware: Hardware | None = None  # that it has been moved to

    def to(self, hardware: Hardware) -> Self:
        """Features are stored in bfloat16, and are widened only once they are on the device."""

        def move(tensor: Tensor) -> Tensor:
            moved = to_device(tensor, hardware.device)
            return moved.to(hardware.dtype) if moved.dtype == torch.bfloat16 else moved

        moved = _each_tensor(replace(self, larger=()), move)
        return replace(moved, hardware=hardware, larger=tuple(part.to(hardware) for part in self.larger))

    def pin_memory(self) -> Self:
        return _each_tensor(self, Tensor.pin_memory)


def _each_tensor(item: Any, change: Any) -> Any:
    if isinstance(item, Tensor):
        return change(item)
    if isinstance(item, dict):
        return {key: _each_tensor(value, change) for key, value in item.items()}
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return type(item)(*(_each_tensor(value, change) for value in item))
    if type(item) is tuple:
        return tuple(_each_tensor(value, change) for value in item)
    if is_dataclass(item) and not isinstance(item, type):
        return replace(item, **{each.name: _each_tensor(getattr(item, each.name), change) for each in fields(item)})
    return item
