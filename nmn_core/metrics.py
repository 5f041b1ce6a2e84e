"""Reports each finished epoch: on the console, in the run folder and to TensorBoard."""

import json
from importlib.util import find_spec
from typing import Any

from nmn_core.console import say
from nmn_core.files import write_text
from nmn_core.run_folder import RunFolder
from nmn_schemas import NmnError, RunConfig


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise NmnError("TensorBoard is not installed. Run `pip install tensorboard`, or leave out --tensorboard.")


def report_epoch(folder: RunFolder, config: RunConfig, metrics: list[dict[str, Any]]) -> None:
    write_text(folder.metrics, "".join(json.dumps(each) + "\n" for each in metrics))
    last = metrics[-1]
    parts = ", ".join(f"{name} {value:.3f}" for name, value in last["losses"].items())
    say(
        f"Epoch {last['epoch']:>{len(str(config.epochs))}}/{config.epochs}  loss {last['loss']:.3f} ({parts})  "
        f"forcing {last['forcing']:.2f}  held-out accuracy {last['heldout_accuracy']:.1%}  {last['seconds']:.0f} s"
    )
    if config.tensorboard:
        from torch.utils.tensorboard import SummaryWriter

        scalars = {name: last[name] for name in ("loss", "forcing", "heldout_accuracy")}
        with SummaryWriter(folder.path / "tensorboard") as writer:
            for name, value in (scalars | {f"loss/{name}": value for name, value in last["losses"].items()}).items():
                writer.add_scalar(name, value, last["epoch"])
