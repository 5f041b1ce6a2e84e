"""The files of a trained parser."""

from pathlib import Path
from typing import Any

from nmn_core.runs.run_folder import TrainingFolder
from nmn_schemas.run_record import TrainingRecord

# Format 2 only adds fields and files.
PARSER_FORMAT = 2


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
