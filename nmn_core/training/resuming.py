"""Who may write a folder, and what may change when its training goes on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from nmn_core.base.files import write_text
from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat, build_config, flatten, normal_key
from nmn_core.data.training_set import TrainingSet
from nmn_core.runs.folders import Record, TrainingFolder, WorkFolder
from nmn_core.runs.identity import INCIDENTAL, PLACES, edited, training_digests
from nmn_schemas import ForcingSpec, LossSpec, NmnError
from nmn_schemas.run_record import Origin, TrainingRecord

MOVABLE = (*INCIDENTAL, *PLACES, "precision")
# A stored model shows an edit by what it computes. These run only in training, so their code must tell.
_OF_TRAINING = (LossSpec.kind, ForcingSpec.kind)


def chosen_path(out: str | Path | None, resume: bool, name: str, hardware: Hardware) -> Path:
    """`out`, or else a new folder runs/NAME-1, runs/NAME-2 and so on. Every process gets the same."""
    if resume and not out:
        raise NmnError("--resume needs --out, the folder to go on with.")
    return Path(out) if out else hardware.gather(_fresh_path(name) if hardware.is_main else Path())[0]


def _fresh_path(name: str) -> Path:
    for number in count(1):
        with suppress(FileExistsError):
            (path := Path("runs") / f"{name}-{number}").mkdir(parents=True)
            break
    return path


def full_request(folder: WorkFolder, request: Flat, resume: bool) -> Flat:
    """The request over the one that the folder holds. It refuses a folder with anything else in it."""
    held = [path for path in folder.path.glob("[!.]*") if path != folder.request]
    if folder.path.is_file() or held and not (resume and folder.request.exists()):
        remedy = "Add --resume to go on with it, or choose" if folder.request.exists() else "Choose"
        raise NmnError(f"{folder.path} is not empty. {remedy} another --out.")
    if resume and folder.request.exists() and not folder.started:
        return json.loads(folder.request.read_bytes()) | request
    return request


@contextmanager
def claim(folder: WorkFolder, request: Flat, hardware: Hardware) -> Iterator[None]:
    """Keeps other trainers out of the folder, and notes the request at once, so that any kill can be resumed."""
    fresh = not folder.request.exists()
    hardware.gather(None)  # Every process has looked before the first one writes.
    if not hardware.is_main:
        yield
        return
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.path / ".lock", blocking=False)
    try:
        with lock:
            if not folder.started:
                write_text(folder.request, json.dumps(request, indent=1, default=str))
            yield
    except Timeout as error:
        raise NmnError(f"Another process is training {folder.path}.") from error
    except NmnError:
        if fresh and list(folder.path.glob("[!.]*")) == [folder.request]:
            with suppress(OSError):
                folder.request.unlink()
                Path(lock.lock_file).unlink(missing_ok=True)
                folder.path.rmdir()
        raise


def resumed_record(folder: TrainingFolder[Record], request: Flat) -> Record:
    """The folder's record, with the request's movable settings. Any other change is refused."""
    record = folder.read_record()
    registry().require(record.origins)
    for origin in edited(record.origins):
        if origin.kind in _OF_TRAINING and not registry().is_revised(origin):
            raise refused_edit(folder, origin)
    stored = flatten(record.config.model_dump(mode="json"))
    before, config = flatten(build_config(stored).model_dump(mode="json")), build_config(stored, request)
    for key, value in flatten(config.model_dump(mode="json")).items():
        began = before.get(key, 1.0 if key.startswith("loss_weights.") else None)
        same = set(value) <= set(began or ()) if key == "modules" else value == began
        if key.startswith("replace."):
            same = (key.lower(), value.lower()) in {(name.lower(), str(each).lower()) for name, each in before.items()}
        if (
            not same
            and key not in MOVABLE
            and (key in before or key.lower() in map(str.lower, map(normal_key, request)))
        ):
            raise refused_change(folder, key, began, value)
    record.config = record.config.model_copy(update={key: getattr(config, key) for key in MOVABLE})
    return record


def refused_edit(folder: WorkFolder, origin: Origin) -> NmnError:
    return NmnError(
        f"The {origin.kind} {origin.name!r} has been edited since {folder.path} began. "
        "Undo that, or choose another --out."
    )


def refused_change(folder: WorkFolder, key: str, stored: object, asked: object) -> NmnError:
    began = f"without {key}" if stored is None else f"with {key}={stored}"
    return NmnError(
        f"{folder.path} began {began}, and --resume cannot change that to {asked}. "
        "Leave the setting out, or choose another --out."
    )


def require_same_inputs(
    folder: WorkFolder, record: TrainingRecord, training: TrainingSet, inputs: dict[str, str]
) -> None:
    """`inputs` are digests of what the training reads beside its questions. Format 1 recorded none."""
    stored = training_digests(record)
    for name, found in (inputs | {"questions": training.questions.digest}).items():
        if stored.get(name, found) != found:
            what = "training questions" if name == "questions" else name
            raise NmnError(
                f"The {what} in {training.data.location} have changed since {folder.path} began. "
                f"Put them back, or start a new {folder.noun}."
            )
