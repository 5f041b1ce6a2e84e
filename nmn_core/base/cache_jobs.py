"""Which entries of the cache running jobs use, so that cleaning it harms none of them."""

import atexit
import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nmn_core.base.files import writing

_JOBS = ".jobs"


class _Job:
    """This process's list of entries. The system frees its lock however the process ends."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.list = folder / f"{os.urandom(8).hex()}.txt"
        self.lock = FileLock(self.list.with_suffix(".lock"), thread_local=False)
        self.lock.acquire()
        self.entries: set[str] = set()
        atexit.register(self.end)

    def end(self) -> None:
        self.lock.release()
        _forget(self.list)


_jobs: dict[tuple[Path, int], _Job] = {}


def jobs_lock(cache: Path) -> FileLock:
    """While it is held, no job takes up another entry."""
    return FileLock(cache / f"{_JOBS}.lock")


def mark_in_use(entry: Path) -> None:
    place = (entry.parent, os.getpid())
    if place in _jobs and entry.name in _jobs[place].entries and _jobs[place].list.exists():
        return
    with writing(entry), jobs_lock(entry.parent):
        if place not in _jobs or not _jobs[place].list.exists():
            _jobs[place] = _Job(entry.parent / _JOBS)
        with _jobs[place].list.open("a", encoding="utf-8") as file:
            file.write(f"{entry.name}\n")
        _jobs[place].entries.add(entry.name)


def entries_in_use(cache: Path) -> set[str]:
    """Call it under `jobs_lock`."""
    names: set[str] = set()
    for listed in (cache / _JOBS).glob("*.txt"):
        try:
            FileLock(listed.with_suffix(".lock")).acquire(timeout=0).lock.release()
        except Timeout:
            with suppress(FileNotFoundError):  # The job has just ended.
                names.update(listed.read_text(encoding="utf-8").splitlines())
        else:
            _forget(listed)
    return names


def _forget(listed: Path) -> None:
    for path in (listed, listed.with_suffix(".lock")):
        path.unlink(missing_ok=True)
