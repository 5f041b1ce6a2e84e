"""The files of a run, and of a parser."""

import json
import shlex
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import RootModel

from nmn_core.base.files import read_record
from nmn_core.base.registry import registry
from nmn_schemas import NmnError
from nmn_schemas.run_record import RunRecord, TrainingRecord

Record = TypeVar("Record", bound=TrainingRecord)
# Format 2 only adds fields and files.
PARSER_FORMAT = 2


class WorkFolder:
    """Where a command that can be resumed keeps its work."""

    noun: str
    command: str
    # Each kind has its own name for this file, so that no command takes up another's folder.
    request_name: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.request = path / self.request_name  # what was asked for; the only file until the data is prepared

    @property
    def started(self) -> bool:
        """Whether its settings have moved on from the request into a record."""
        return False

    @property
    def quoted(self) -> str:
        return shlex.quote(str(self.path))

    @property
    def how_to_resume(self) -> str:
        return f"To go on: {self.command} --resume --out {self.quoted}"


class TrainingFolder(WorkFolder, Generic[Record]):
    """What the folders of runs and parsers share."""

    record_kind: type[Record]

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.record = path / f"{self.noun}.json"  # written after the other frozen files
        self.images = path / "images.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.weights = path / "weights.safetensors"  # of the best epoch
        self.metrics = path / "metrics.jsonl"
        self.report = path / "report.json"  # marks the end of training

    @property
    def started(self) -> bool:
        return self.record.exists()

    def read_record(self) -> Record:
        if self.started:
            record = read_record(self.record, self.record_kind, self.record_kind.model_fields["format"].default)
            settings = record.config.settings
            for spec in filter(None, map(registry().installed, record.origins)):
                if spec.former_defaults:
                    settings[spec.name] = spec.former_defaults | settings.get(spec.name, {})
            return record
        if self.request.exists():
            raise NmnError(f"{self.path} has not started training. {self.how_to_resume}")
        raise NmnError(f"{self.path} is not a {self.noun}: it has no {self.record.name}. `{self.command}` makes one.")

    def require_weights(self) -> Path:
        if not self.weights.exists():
            raise NmnError(f"{self.path} has not finished an epoch yet. {self.how_to_resume}")
        return self.weights

    @property
    def unfinished(self) -> str | None:
        """How far training got, if it has not ended."""
        if self.report.exists():
            return None
        epochs = len(self.read_metrics()) if self.metrics.exists() else 0
        return f"the {self.noun} has been trained for only {epochs} of its {self.read_record().config.epochs} epochs"

    def read_report(self) -> dict[str, Any]:
        return read_record(self.report, RootModel[dict[str, Any]]).root

    def read_metrics(self) -> list[dict[str, Any]]:
        return list(map(json.loads, self.metrics.read_bytes().splitlines()))


class RunFolder(TrainingFolder[RunRecord]):
    noun = "run"
    command = "nmn train"
    request_name = "request.json"
    record_kind = RunRecord

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.vocabulary = path / "vocabulary.json"
        self.blind = path / "blind.safetensors"
        self.scaling = path / "scaling.safetensors"
        self.statistics = path / "statistics.safetensors"
        self.encoder = path / "encoder"
        self.parser = path / "parser"  # a copy of the one that wrote its programs


class ParserRecord(TrainingRecord):
    format: int = PARSER_FORMAT
    parser: str
    max_steps: int

    def model_post_init(self, _: Any) -> None:
        self.config = self.config.model_copy(update={"parser": self.parser})  # Format 1 names it only once.


class ParserFolder(TrainingFolder[ParserRecord]):
    noun = "parser"
    command = "nmn parser train"
    request_name = "parser-request.json"
    record_kind = ParserRecord

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.texts = path / "texts.safetensors"  # hashes of the training questions
        self.unsaid = path / "unsaid.json"  # the words that training programs leave out
        self.own = path / "frozen"  # what the plugin's `freeze` wrote
