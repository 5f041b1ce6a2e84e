"""Where training stands, saved so that it can go on exactly."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.optim import Optimizer

from nmn_core.base.weights import load_weights, named_weights, read_tensors, write_tensors

_OPTIMIZER = "optimizer/"
_RANDOM = "random/state"

Networks = Mapping[str, nn.Module]  # by the prefix of their weights' names


class Position(BaseModel):
    epoch: int = 0
    batch: int = 0  # within the epoch
    best: float = -1.0  # held-out accuracy
    best_epoch: int | None = None  # whose weights are kept; 0 for the first weights
    losses: list[list[float]] = []  # this epoch's sums and counts so far
    seconds: float = 0.0  # spent in this epoch so far
    metrics: list[dict[str, Any]] = []  # per finished epoch
    stopped: bool = False  # by a callback
    callbacks: dict[str, Any] = {}  # what each remembers
    frozen: list[str] = []  # the weights that a callback has frozen
    behaviour: dict[str, list[float]] = {}


def named_parameters(networks: Networks) -> dict[str, nn.Parameter]:
    return {prefix + name: each for prefix, network in networks.items() for name, each in network.named_parameters()}


def save_checkpoint(
    path: Path, networks: Networks, optimizer: Optimizer, position: Position, more: Mapping[str, Tensor] | None = None
) -> None:
    weights = {
        prefix + name: each for prefix, network in networks.items() for name, each in named_weights(network).items()
    }
    state = {
        f"{_OPTIMIZER}{key}/{name}": value
        for name, parameter in named_parameters(networks).items()
        for key, value in optimizer.state.get(parameter, {}).items()
    }
    write_tensors(
        path, {**weights, **state, **(more or {}), _RANDOM: torch.get_rng_state()}, json.dumps(position.model_dump())
    )


def restore_checkpoint(path: Path, networks: Networks, optimizer: Optimizer) -> Position:
    if not path.exists():
        return Position()
    for prefix, network in networks.items():
        load_weights(network, path, prefix=prefix)
    tensors, notes = read_tensors(path)
    parameters = named_parameters(networks)
    torch.set_rng_state(tensors[_RANDOM])
    for label, value in tensors.items():
        if label.startswith(_OPTIMIZER):
            _, key, name = label.split("/", 2)
            parameter = parameters[name]
            like = torch.empty_like(parameter) if key != "step" else torch.empty_like(value, device=parameter.device)
            optimizer.state[parameter][key] = like.copy_(value)
    return Position.model_validate(json.loads(notes))
