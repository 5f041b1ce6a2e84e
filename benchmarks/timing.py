"""Interleaved timings, and peak memory."""

import resource
import sys
import time
from collections.abc import Callable
from statistics import median
from threading import Thread

import psutil


def rates(cases: dict[str, Callable[[], int]], rounds: int) -> dict[str, float]:
    """Each case returns how many questions it handled. They take turns, so that noise falls on all of them alike."""
    measured: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds + 1):
        for name, case in cases.items():
            started = now()
            count = case()
            measured[name].append(count / (now() - started))
    return {name: median(values[1:]) for name, values in measured.items()}  # The first round warms up.


def now() -> float:
    import torch  # Only now, so that a case without it does not pay for its memory.

    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_gigabytes(usage: resource.struct_rusage | None = None) -> float:
    """By default this process's. It counts the pages of mapped cache files, which the system can reclaim."""
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


class OwnMemory:
    """The peak of the memory that no file backs, sampled while the process runs."""

    def __init__(self) -> None:
        self.gigabytes = 0.0
        Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            memory = psutil.Process().memory_info()
            self.gigabytes = max(self.gigabytes, (memory.rss - getattr(memory, "shared", 0)) / 1e9)
            time.sleep(0.05)
