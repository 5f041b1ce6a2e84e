"""The interface of a callback. It needs no torch, so a plugin may import it in its first file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nmn_schemas import RunConfig


@dataclass
class Progress:
    """What every callback is handed."""

    folder: Path  # the run's or the parser's
    config: RunConfig
    model: Any  # the torch module that is trained
    updates: int  # of the whole training
    update: int = 0  # done so far
    metrics: list[dict[str, Any]] = field(default_factory=list)  # the lines of metrics.jsonl so far
    learning_rate: float = 0.0  # of the last update
    loss: float = 0.0  # of the last update, over all processes
    stopping: bool = False

    @property
    def epoch(self) -> int:
        """How many are finished."""
        return len(self.metrics)

    @property
    def scores(self) -> list[float]:
        """Per finished epoch, the held-out score that chooses the weights to keep. Higher is better."""
        return [each.get("heldout_accuracy", each.get("heldout_score", 0.0)) for each in self.metrics]

    def stop(self) -> None:
        """Ends training after this update. The epoch in hand is scored, and the best epoch is kept."""
        self.stopping = True


class Callback:
    """Its attributes that hold numbers, text, tensors, or lists and dicts of those are restored on `--resume`."""

    # By default it runs in the first process alone. One that changes the model must do so in all.
    every_process = False

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def on_start(self, progress: Progress) -> None:
        """Also when training is resumed."""

    def on_update(self, progress: Progress) -> None: ...

    def on_epoch(self, progress: Progress) -> None: ...

    def on_end(self, progress: Progress) -> None: ...
