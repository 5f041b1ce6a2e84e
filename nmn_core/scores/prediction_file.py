"""Writes the file of predictions that GQA's server takes, and keeps a journal so that a stop loses one block."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from nmn_core.cache import digest
from nmn_core.console import say
from nmn_core.files import atomic, content_hash, writing
from nmn_core.scores.prediction import BLOCK, Prediction
from nmn_schemas import NmnError

JOURNAL_FORMAT = 1
_ANSWER = np.dtype("<i4")  # its index plus one, since a power cut can leave zeros at the end of a file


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


def _write(prediction: Prediction, path: Path, journal: Path, overwrite: bool) -> None:
    header = f"nmn predictions {JOURNAL_FORMAT} {_identity(prediction)}\n".encode()
    content = journal.read_bytes() if journal.exists() else b""
    if content and not content.startswith(header) and not overwrite:
        raise NmnError(
            f"{journal} was begun with another run, parser or data. Repeat that command to finish it, "
            "or add --overwrite to start again."
        )
    stored = content[len(header) :] if content.startswith(header) else b""
    kept = np.frombuffer(stored, _ANSWER, len(stored) // _ANSWER.itemsize)
    done = int(np.append(kept, 0).argmin()) // BLOCK * BLOCK
    if done:
        say(f"Resuming after {done:,} of {len(prediction.order):,} questions")
    else:
        with atomic(journal) as scratch:
            scratch.write_bytes(header)
    try:
        with writing(journal), journal.open("ab") as file:
            file.truncate(len(header) + done * _ANSWER.itemsize)
            for answers in prediction.blocks(prediction.run.hardware.gather(done)[0]):
                file.write((answers + 1).astype(_ANSWER).tobytes())
                file.flush()
                os.fsync(file.fileno())
    finally:
        if journal.stat().st_size == len(header):
            journal.unlink()  # It holds no work, and would stand in the way of a corrected command.
    write_pairs(path, prediction.pairs(np.fromfile(journal, _ANSWER, offset=len(header)) - 1))
    journal.unlink()


def _identity(prediction: Prediction) -> str:
    """Weights count by their content, so that a run may be moved between a stop and the next start."""
    run, parser, regions = prediction.run, prediction.parser, prediction.imagery.regions
    weights = [content_hash(each.folder.weights) for each in (run, parser) if each is not None]
    rows = hashlib.sha256(prediction.order.tobytes()).hexdigest()
    return digest(weights, prediction.questions.digest, rows, regions and regions.key, prediction.imagery.picture_key)


def write_pairs(path: Path, predictions: Iterable[tuple[str, str]]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        for at, (question, answer) in enumerate(predictions):
            file.write((",\n" if at else "\n") + json.dumps({"questionId": question, "prediction": answer}))
        file.write("\n]\n")
