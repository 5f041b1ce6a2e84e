"""Ctrl-C and SIGTERM, handled so that work is saved first."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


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
