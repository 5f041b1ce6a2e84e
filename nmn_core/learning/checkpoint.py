"""Where training stands, saved so that it can go on exactly."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from nmn_core.learning.optimizer import Optimizer
from nmn_core.network.model import Model
from nmn_core.weights import load_weights, named_weights, read_tensors, write_tensors

_OPTIMIZER = "optimizer/"


class Position(BaseModel):
    epoch: int = 0
    batch: int = 0  # within the epoch
    best: float = -1.0  # held-out accuracy
    losses: list[list[float]] = []  # this epoch's sums and counts so far
    seconds: float = 0.0  # spent in this epoch so far
    metrics: list[dict[str, Any]] = []  # per finished epoch


def save_checkpoint(path: Path, model: Model, optimizer: Optimizer, position: Position) -> None:
    state = {_OPTIMIZER + name: value for name, value in optimizer.state().items()}
    write_tensors(path, named_weights(model) | state, json.dumps(position.model_dump()))


def restore_checkpoint(path: Path, model: Model, optimizer: Optimizer) -> Position:
    if not path.exists():
        return Position()
    tensors, notes = read_tensors(path)
    load_weights(model, tensors, path)
    optimizer.restore(
        {name.removeprefix(_OPTIMIZER): value for name, value in tensors.items() if name.startswith(_OPTIMIZER)}
    )
    return Position.model_validate_json(notes)


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that the update in hand can finish and be saved."""
    stop = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
