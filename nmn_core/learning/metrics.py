"""Records each finished epoch, in the run folder and for TensorBoard."""

import json
from importlib.util import find_spec
from typing import Any

from nmn_core.files import write_text
from nmn_core.run_folder import TrainingFolder
from nmn_core.settings import flatten
from nmn_schemas import NmnError, RunConfig


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise NmnError("TensorBoard is not installed. Run `pip install tensorboard`, or leave out --tensorboard.")


def record_epoch(folder: TrainingFolder[Any], config: RunConfig, metrics: list[dict[str, Any]]) -> None:
    """`metrics` has an entry for each epoch so far."""
    write_text(folder.metrics, "".join(json.dumps(each) + "\n" for each in metrics))
    if config.tensorboard:
        from torch.utils.tensorboard import SummaryWriter

        scalars = flatten(metrics[-1])
        epoch = scalars.pop("epoch")
        with SummaryWriter(folder.path / "tensorboard") as writer:
            for name, value in scalars.items():
                writer.add_scalar(name.replace(".", "/"), value, epoch)
