"""Turns a published `pytorch_model.bin` into safetensors in the cache. Nothing in it is run."""

import shutil
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors.torch import save_file
from torch import Tensor

from nmn_core.base.cache import Entry, reserve
from nmn_core.base.cache_keys import stamp
from nmn_core.base.file_kinds import refuse_other_kind
from nmn_schemas import NmnError

PICKLED_WEIGHTS = "pytorch_model*.bin*"


def converted(folder: Path, files: list[Path]) -> Path:
    """A folder with the model's configuration, and the tensors of all its `files`."""

    def write(target: Path) -> None:
        reserve(sum(file.stat().st_size for file in files), files[0].name)
        target.mkdir()
        shutil.copyfile(folder / "config.json", target / "config.json")
        tensors = {name: tensor for file in files for name, tensor in _tensors(file).items()}
        save_file(tensors, target / "model.safetensors", {"format": "pt"})

    return converted_entry(folder, files).get(write)


def converted_entry(folder: Path, files: list[Path]) -> Entry:
    return Entry("weights", stamp([folder / "config.json", *files]))


def _tensors(file: Path) -> dict[str, Tensor]:
    refuse_other_kind(file, "torch's weights", ("a torch checkpoint", "a zip archive", "a pickle"))
    try:
        stored = torch.load(file, map_location="cpu", weights_only=True)
    except (UnpicklingError, RuntimeError, EOFError, OSError) as error:
        if "Unsupported" in str(error):
            raise NmnError(f"its {file.name} holds more than tensors, and reading that could run code") from error
        raise NmnError(f"its {file.name} is cut short or damaged") from error
    if not isinstance(stored, dict) or not all(isinstance(each, Tensor) for each in stored.values()):
        raise NmnError(f"its {file.name} is not a table of weights by name; save the model's state_dict alone")
    # Tied weights share memory, which safetensors refuses. Training on several cards adds the prefix.
    return {
        name.removeprefix("module."): stored.pop(name).clone(memory_format=torch.contiguous_format)
        for name in list(stored)
    }
