"""Writes a file of predictions, and keeps a journal so that a stop loses one block."""

import hashlib
import json
import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nmn_core.base.cache import Entry, digest
from nmn_core.base.console import say
from nmn_core.base.files import atomic, content_hash, writing
from nmn_core.data.data import Data
from nmn_core.data.fingerprints import region_digest
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.parsed_questions import BLOCK
from nmn_core.scores.prediction import Answered, Prediction
from nmn_schemas import NmnError

JOURNAL_FORMAT = 2


def check_prediction_path(out: Path, may_exist: bool) -> None:
    if out.is_dir():
        raise NmnError(f"{out} is a folder. Give --out a file, such as {out / 'predictions.json'}.")
    if out.suffix.lower() in (".csv", ".tsv", ".xlsx", ".jsonl"):
        raise NmnError(f"Predictions are one JSON list. Give --out {out.with_suffix('.json')}.")
    if out.exists() and not may_exist:
        raise NmnError(f"{out} exists. Add --overwrite to replace it, or choose another --out.")


def write_prediction(prediction: Prediction, path: Path, overwrite: bool = False) -> None:
    """Goes on from the journal `path`.partial, if that is of the same run, parser and data."""
    hardware = prediction.run.hardware
    if not hardware.is_main:
        for _ in prediction.blocks(hardware.gather(0)[0]):
            pass
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        with lock:
            _write(prediction, path, path.with_name(f"{path.name}.partial"), overwrite)
    except Timeout as error:
        raise NmnError(f"Another process is writing {path}.") from error
    Path(lock.lock_file).unlink(missing_ok=True)


def is_finished(prediction: Prediction, path: Path) -> bool:
    """Whether this very prediction wrote the file, as it is now."""
    return _receipt(prediction, path).exists


def _receipt(prediction: Prediction, path: Path) -> Entry:
    return Entry("predicted.txt", [_identity(prediction), content_hash(path)])


def _write(prediction: Prediction, path: Path, journal: Path, overwrite: bool) -> None:
    header = f"nmn predictions {JOURNAL_FORMAT} {_identity(prediction)}\n".encode()
    content = journal.read_bytes() if journal.exists() else b""
    if content and not content.startswith(header) and not overwrite:
        raise NmnError(
            f"{journal} was begun with another run, parser or data. Repeat that command to finish it, "
            "or add --overwrite to start again."
        )
    # A block is a line. A kill or a power cut can leave the last one short, or ending in zeros.
    lines = content.partition(b"\0")[0].split(b"\n")[1:-1] if content.startswith(header) else []
    done = min(len(lines) * BLOCK, len(prediction.order))
    if done:
        say(f"Resuming after {done:,} of {len(prediction.order):,} questions")
    else:
        with atomic(journal) as scratch:
            scratch.write_bytes(header)
    try:
        with writing(journal), journal.open("ab") as file:
            file.truncate(len(header) + sum(len(line) + 1 for line in lines))
            for block in prediction.blocks(prediction.run.hardware.gather(done)[0]):
                file.write(block.model_dump_json().encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
    finally:
        if journal.stat().st_size == len(header):
            journal.unlink()  # It holds no work, and would stand in the way of a corrected command.
    record = prediction.data.dataset.prediction_record
    with journal.open("rb") as stored:
        answered = prediction.in_order(map(Answered.model_validate_json, islice(stored, 1, None)))
        write_records(path, (record(example.id, answer) | details for example, answer, details in answered))
    _receipt(prediction, path).get(Path.touch)
    journal.unlink()


def _identity(prediction: Prediction) -> str:
    """Weights count by their content, so that a run may be moved between a stop and the next start."""
    parser, found = prediction.parser, prediction.image_source
    return digest(
        [content_hash(prediction.run.folder.weights), parser and parser.key, prediction.replacing, prediction.details],
        [prediction.questions.digest, hashlib.sha256(prediction.order.tobytes()).hexdigest()],
        [found.regions and region_digest(found.regions, prediction.questions.images), found.picture_key],
    )


def write_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        for at, record in enumerate(records):
            file.write((",\n" if at else "\n") + json.dumps(record))
        file.write("\n]\n")


def refuse_input(path: Path, run: FrozenRun, data: Data) -> None:
    """--overwrite is for earlier results."""
    own = [each for each in vars(run.folder).values() if isinstance(each, Path)]
    read = [file for split in data.splits for file in data.dataset.files(split)]
    if path.exists() and any(each.exists() and each.samefile(path) for each in [*own, *read]):
        raise NmnError(f"{path} is part of the run or its data. Choose another --out.")
