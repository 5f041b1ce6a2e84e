"""A model's weights by name, in safetensors files."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from nmn_core.base.files import atomic
from nmn_schemas import NmnError, cause_of

Arrayed = TypeVar("Arrayed")


def named_weights(model: nn.Module) -> dict[str, Tensor]:
    """A shared tensor appears once, under its first name."""
    first: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        first.setdefault(id(tensor), (name, tensor))
    return dict(first.values())


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: str = "") -> None:
    content = save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, {"notes": notes})
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors, and the notes."""
    try:
        # The default backend opens the path twice, and training may replace the file in between.
        with safe_open(path, "pt", backend="pread") as file:
            return file.get_tensors(), (file.metadata() or {}).get("notes", "")
    except (SafetensorError, OSError) as error:
        raise NmnError(f"{path} cannot be read: {cause_of(error)}. Restore it from a copy, or train again.") from error


@torch.no_grad()
def load_weights(model: nn.Module, source: Path, growing: bool = False, prefix: str = "") -> str:
    """Returns the notes. A `growing` model's new layers, and rows for new words and answers, keep their values."""
    stored, notes = read_tensors(source)
    for name, tensor in named_weights(model).items():
        value = stored.get(prefix + name)
        if growing and value is None:
            continue
        if (
            value is None
            or value.ndim != tensor.ndim
            or not all(a <= b if growing else a == b for a, b in zip(value.shape, tensor.shape, strict=True))
        ):
            found = "nothing" if value is None else tuple(value.shape)
            raise NmnError(
                f"{source} has {found} for {name}, where the model has {tuple(tensor.shape)}. "
                "Use the settings and plugin versions that the run was trained with."
            )
        tensor[tuple(map(slice, value.shape))] = value
    return notes


def write_table(path: Path, table: Any) -> None:
    """A named tuple of numpy arrays."""
    write_tensors(path, {name: torch.from_numpy(each) for name, each in table._asdict().items()})


def read_table(path: Path, kind: Callable[..., Arrayed]) -> Arrayed:
    return kind(**{name: tensor.numpy() for name, tensor in read_tensors(path)[0].items()})


def weights_digest(model: nn.Module) -> str:
    content = hashlib.sha256()
    for tensor in model.parameters():
        content.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()
