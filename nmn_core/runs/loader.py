"""Makes batches ahead of the model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from nmn_core.base.hardware import Hardware
from nmn_core.base.process import outlast_signals
from nmn_core.network.batch import Batch
from nmn_core.network.inputs import Inputs
from nmn_schemas import NmnError

MOST_WORKERS = 6
BATCHES_PER_WORKER = 8  # Fewer do not repay its start.


def load_batches(
    make: Callable[..., Batch],
    rows: Sequence[np.ndarray],
    inputs: Inputs,
    hardware: Hardware,
    workers: int | None,
    extras: Iterable[Any] | None = None,
) -> Iterator[Batch | None]:
    """This process's share of each batch, on the device, or None where the share is empty.

    `make` gets the share's rows, and then that batch's entry of `extras` if there are any.
    """
    if workers is None:
        spare = ((os.cpu_count() or 1) - 1) // hardware.processes
        workers = 0 if hardware.device.type == "cpu" else min(MOST_WORKERS, spare, len(rows) // BATCHES_PER_WORKER)
    if not inputs.cached and inputs.input_spec.features:
        workers = 0  # The encoder lives in this process.
    own = [np.array_split(each, hardware.processes)[hardware.rank] for each in rows]
    shares: Any = list(zip(own) if extras is None else zip(own, extras, strict=True))
    pinned = bool(workers) and hardware.device.type == "cuda"
    for batch in DataLoader(
        shares, None, num_workers=workers, collate_fn=_Maker(make), pin_memory=pinned, worker_init_fn=outlast_signals
    ):
        if isinstance(batch, NmnError):
            raise batch
        yield batch and batch.to(hardware)


class _Maker:
    def __init__(self, make: Callable[..., Batch]) -> None:
        self.make = make

    def __call__(self, share: Any) -> Batch | NmnError | None:
        try:
            return self.make(*share) if len(share[0]) else None
        except NmnError as error:
            return error  # Raised in a worker, it would reach the user wrapped in a traceback.
