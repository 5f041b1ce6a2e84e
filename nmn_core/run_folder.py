"""The files of a run."""

import shlex
from itertools import count
from pathlib import Path

from pydantic import BaseModel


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
