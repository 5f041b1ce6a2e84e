"""Trains several runs at once, in processes that save and stop when the first one does."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from nmn_core.base.console import console
from nmn_core.base.process import tune_process
from nmn_core.base.settings import Flat
from nmn_core.training.model_learner import ModelLearner
from nmn_core.training.training import run_training
from nmn_schemas import NmnError


def train_all(runs: dict[Path, Flat], required: Collection[str], jobs: int) -> Iterator[Path]:
    """Yields each run's path, in order, once it has finished. The `required` keys must have an effect."""
    if jobs == 1:
        yield from (_train_one(path, settings, required) for path, settings in runs.items())
        return
    context = multiprocessing.get_context("spawn")
    # The system closes the pipe even if this process is killed.
    watched, lifeline = context.Pipe(duplex=False)
    threads = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(jobs, context, _start_job, (threads, watched)) as pool:
        try:
            for future in [pool.submit(_train_in_job, *run, required) for run in runs.items()]:
                # A signal that reaches one of the pool's threads does not end a wait without a timeout.
                while not wait([future], timeout=0.2).done:
                    pass
                yield future.result()
        except BrokenExecutor as error:
            raise NmnError("A job was stopped, perhaps for lack of memory. Go on with --resume.") from error
        except BaseException:
            lifeline.close()
            raise


def _start_job(threads: int, watched: Connection) -> None:
    def stop_with_the_parent() -> None:
        watched.poll(None)
        signal.raise_signal(signal.SIGTERM)  # On Windows, os.kill would end the process without its handler.

    tune_process()
    torch.set_num_threads(threads)
    console.quiet = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent passes it on.
    threading.Thread(target=stop_with_the_parent, daemon=True).start()


def _train_in_job(path: Path, settings: Flat, required: Collection[str]) -> Path:
    try:
        return _train_one(path, settings, required)
    except KeyboardInterrupt:
        os._exit(1)  # It has saved, and the pool would hand it the next run.


def _train_one(path: Path, settings: Flat, required: Collection[str]) -> Path:
    return run_training(ModelLearner, path, True, settings, may_be_unused=settings.keys() - set(required))
