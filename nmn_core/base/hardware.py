"""The device, the precision, and the other processes under torchrun or `accelerate launch`."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any, TypeVar

import torch

from nmn_schemas import NmnError, cause_of

Item = TypeVar("Item")
# A process with a warm cache waits while another fills its own, which can take hours.
LONGEST_WAIT = timedelta(days=7)


class Hardware:
    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise NmnError(f"The device {device!r} cannot be used: {cause_of(error)}. Try --device cpu.") from error
        self.rank, self.processes = 0, 1
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from accelerate import PartialState

            state = PartialState(cpu=self.device.type == "cpu", timeout=LONGEST_WAIT)
            self.rank, self.processes = state.process_index, state.num_processes
            self.device = self.device if self.device.type == "cpu" else state.device
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(self.device) else "float32"
        self.precision = precision
        self.dtype: torch.dtype = getattr(torch, precision)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Adds a tensor up over the processes, in place."""
        if self.processes > 1:
            torch.distributed.all_reduce(tensor)
        return tensor

    def any(self, flag: bool) -> bool:
        return flag if self.processes == 1 else bool(self.sum(torch.tensor(int(flag), device=self.device)))

    def in_turn(self, jobs: Sequence[Item]) -> list[Item]:
        """This process's share of the jobs, and then the others' from their ends, to help with any that are left."""
        own = range(self.rank, len(jobs), self.processes)
        return [jobs[at] for at in [*own, *(at for at in reversed(range(len(jobs))) if at not in own)]]

    def gather(self, item: Item) -> list[Item]:
        """Every process's item, by rank. It also makes them wait for each other."""
        if self.processes == 1:
            return [item]
        from accelerate.utils import gather_object

        return gather_object([item])


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Only CUDA is safe without waiting: MPS may read unpinned memory after it has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() and onednn_has_bfloat16()


def onednn_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
