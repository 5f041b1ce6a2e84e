"""What makes a run the one that it is. `--resume`, `compare` and `ablate` all go by this.

Runs with one identity differ by their seed alone: they have the same settings, training data and code.
"""

from collections.abc import Iterable

from nmn_core.base.cache import digest
from nmn_core.base.code_stamps import definition_stamp
from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat, flatten, settings_of
from nmn_schemas import LOCAL, CallbackSpec, DatasetSpec, FeatureSpec
from nmn_schemas.declarations import Declaration
from nmn_schemas.run_record import Origin, RunRecord, TrainingRecord

# They say where a run was computed, or what watched it.
INCIDENTAL = ("device", "workers", "checkpoint_seconds", "tensorboard", "cache_features")
PLACES = ("data", "regions")  # What lies there counts, and not the path.
CODE, INPUT = "code of the ", "training "  # These begin the keys of an identity that are no settings.


def identity(record: RunRecord) -> Flat:
    config = record.config
    settings = flatten(config.model_dump(mode="json", exclude={"seed", *INCIDENTAL, *PLACES}))
    if record.encoder and config.encoder != LOCAL:
        # A dataset's defaults for the local encoder say nothing of a run that was given another.
        spec = registry().get(FeatureSpec, config.features)
        inert = {f"{spec.name}.{key}" for key in settings_of(spec, config).unused(config)}
        settings = {key: value for key, value in settings.items() if key not in inert}
    inputs = {INPUT + name: found[:8] for name, found in training_digests(record).items()}
    watching = {(CallbackSpec.kind, name) for name in config.all_callbacks if name not in config.callbacks}
    origins = [each for each in record.origins if each.code and (each.kind, each.name) not in watching]
    origins = [each for each in origins if each.kind != DatasetSpec.kind]  # Its code counts by the data that it gives.
    return settings | inputs | {f"{CODE}{each.kind} {each.name!r}": each.code for each in origins}


def training_digests(record: TrainingRecord) -> dict[str, str]:
    return {"questions": record.training_questions} | record.training_inputs


def differences(first: Flat, second: Flat) -> list[str]:
    return [key for key in {**first, **second} if first.get(key) != second.get(key)]


def stamped_origin(spec: Declaration) -> Origin:
    stamps = list(map(definition_stamp, spec.code.values()))
    return registry().origin(spec).model_copy(update={"code": digest(stamps)[:8] if stamps else ""})


def edited(origins: Iterable[Origin]) -> list[Origin]:
    """The declarations whose code is no longer what the training began with."""
    installed = [(origin, registry().installed(origin)) for origin in origins if origin.code]
    return [origin for origin, spec in installed if spec and stamped_origin(spec).code != origin.code]
