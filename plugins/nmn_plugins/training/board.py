from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from nmn_core import Callback, Progress
from nmn_schemas import NmnError


class Board(Callback):
    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        if not find_spec("tensorboard"):
            raise NmnError("TensorBoard is not installed. Run `pip install tensorboard`, or leave out --tensorboard.")

    def on_epoch(self, progress: Progress) -> None:
        from torch.utils.tensorboard import SummaryWriter

        scalars = dict(_scalars(progress.metrics[-1]))
        epoch = scalars.pop("epoch")
        with SummaryWriter(progress.folder / "tensorboard") as writer:
            for name, value in scalars.items():
                writer.add_scalar(name, value, epoch)


def _scalars(metrics: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        yield from _scalars(value, f"{prefix}{name}/") if isinstance(value, dict) else [(prefix + name, value)]
