"""This process: its interpreter and allocator, its threads, and the signals that stop it."""

import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

# Python's 700 has it scan all of torch's objects again and again while it imports or reads questions.
OBJECTS_BETWEEN_COLLECTIONS = 20_000
MOST_THREADS = 12
Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def tune_process() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # glibc hands large blocks back to the kernel, so every step would fault its buffers in again.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def ahead(function: Callable[[Item], Result], items: Iterable[Item], count: int = 0) -> Iterator[Result]:
    """As `map`, with threads that work on the next `count` items, and at least one each."""
    threads = min(MOST_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > max(count, threads):
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


@contextmanager
def _handled(handler: Callable[..., Any], *numbers: int) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Turns both signals into a flag, so that the update in hand can finish. The block then ends as interrupted."""
    stop = threading.Event()
    with _handled(lambda *_: stop.set(), signal.SIGINT, signal.SIGTERM):
        yield stop
    if stop.is_set():
        raise KeyboardInterrupt


def terminate_as_interrupt() -> AbstractContextManager[None]:
    """Both signals raise KeyboardInterrupt, also in a shell's background job, which starts out ignoring Ctrl-C."""
    return _handled(signal.default_int_handler, signal.SIGINT, signal.SIGTERM)


def outlast_signals(_: int) -> None:
    """For loader workers. A terminal or a scheduler signals them too, and the trainer needs them until it has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux" and (parent := multiprocessing.parent_process()):

        def obey_the_parent_alone() -> None:
            while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent.pid:
                pass
            os._exit(0)

        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=obey_the_parent_alone, daemon=True).start()
