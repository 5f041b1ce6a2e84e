"""The files of a run, and who may write them."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from nmn_core.files import write_text
from nmn_core.hardware import Hardware
from nmn_core.settings import Flat
from nmn_schemas import NmnError


class RunImages(BaseModel):
    """The images that a run has learned from, and those that chose its checkpoint."""

    trained: list[str]
    heldout: list[str]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.request = path / "request.json"  # what was asked for; the only file until the data is prepared
        self.record = path / "run.json"  # written after the other frozen files
        self.vocabulary = path / "vocabulary.json"
        self.images = path / "images.json"
        self.blind = path / "blind.safetensors"
        self.scaling = path / "scaling.safetensors"
        self.encoder = path / "encoder"
        self.checkpoint = path / "checkpoint.safetensors"
        self.weights = path / "weights.safetensors"  # of the best epoch
        self.metrics = path / "metrics.jsonl"
        self.report = path / "report.json"  # marks a finished run

    @property
    def quoted(self) -> str:
        return shlex.quote(str(self.path))


def fresh_run_path(model: str) -> Path:
    for number in count(1):
        path = Path("runs") / f"{model}-{number}"
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


@contextmanager
def claim(folder: RunFolder, request: Flat, resume: bool, hardware: Hardware) -> Iterator[None]:
    """Keeps other trainers out of the folder, and notes the request at once, so that any kill can be resumed."""
    held = [path for path in folder.path.glob("[!.]*") if path != folder.request]
    if folder.path.is_file() or held and not (resume and folder.request.exists()):
        remedy = "Add --resume to go on with it, or choose" if folder.request.exists() else "Choose"
        raise NmnError(f"{folder.path} is not empty. {remedy} another --out.")
    if resume and folder.request.exists() and not folder.record.exists():
        request.update(json.loads(folder.request.read_text(encoding="utf-8")) | request)
    hardware.gather(None)  # Every process has looked before the first one writes.
    if not hardware.is_main:
        yield
        return
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.path / ".lock", blocking=False)
    try:
        with lock:
            if not folder.record.exists():
                write_text(folder.request, json.dumps(request, indent=1, default=str))
            yield
    except Timeout as error:
        raise NmnError(f"Another process is training {folder.path}.") from error
    except NmnError:
        if not resume and list(folder.path.glob("[!.]*")) == [folder.request]:
            with suppress(OSError):
                folder.request.unlink()
                Path(lock.lock_file).unlink(missing_ok=True)
                folder.path.rmdir()
        raise
