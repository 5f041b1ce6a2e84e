"""Where training stands, saved so that it can go on exactly."""

import json
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import nn
from torch.optim import Optimizer

from nmn_core.weights import load_weights, named_weights, read_tensors, write_tensors

_OPTIMIZER, _RANDOM = "optimizer/", "random/state"


class Position(BaseModel):
    epoch: int = 0
    batch: int = 0  # within the epoch
    best: float = -1.0  # held-out accuracy
    losses: list[list[float]] = []  # this epoch's sums and counts so far
    seconds: float = 0.0  # spent in this epoch so far
    metrics: list[dict[str, Any]] = []  # per finished epoch


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, position: Position) -> None:
    state = {
        f"{_OPTIMIZER}{key}/{name}": value
        for name, parameter in model.named_parameters()
        for key, value in optimizer.state.get(parameter, {}).items()
    }
    write_tensors(
        path, named_weights(model) | state | {_RANDOM: torch.get_rng_state()}, json.dumps(position.model_dump())
    )


def restore_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> Position:
    if not path.exists():
        return Position()
    load_weights(model, path)
    (tensors, notes), parameters = read_tensors(path), dict(model.named_parameters())
    torch.set_rng_state(tensors[_RANDOM])
    for label, value in tensors.items():
        if label.startswith(_OPTIMIZER):
            _, key, name = label.split("/", 2)
            parameter = parameters[name]
            like = torch.empty_like(parameter) if key != "step" else torch.empty_like(value, device=parameter.device)
            optimizer.state[parameter][key] = like.copy_(value)
    return Position.model_validate_json(notes)
