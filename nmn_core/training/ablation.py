"""`nmn ablate`: trains every row of a model's tables, or of a grid of settings, over several seeds."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Self

from nmn_core.base.cache import digest
from nmn_core.base.console import say
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import lineage, own_keys
from nmn_core.base.process import terminate_as_interrupt
from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat, build_config, normal_key, refuse_unused
from nmn_core.data.data import as_request
from nmn_core.runs.folders import RunFolder, WorkFolder
from nmn_core.runs.identity import CODE, INPUT, PLACES, differences, edited, identity
from nmn_core.training.ablation_report import summarise, write_report
from nmn_core.training.configuration import absolute_paths, resolve
from nmn_core.training.jobs import train_all
from nmn_core.training.preflight import check_encoder
from nmn_core.training.resuming import claim, full_request, refused_edit, resumed_record
from nmn_core.training.unused_settings import unused_settings
from nmn_schemas import AblationSpec, DatasetSpec, FeatureSpec, NmnError

SEEDS = 3
MOST_RUNS = 1000
LONGEST_NAME = 100
# Keys of a request that are the ablation's own. Its other keys are settings of every run.
_ENCODER_OF, _VARY = "encoder of ", "vary "
# Settings that change the training questions, besides those of the dataset's own.
_OF_DATA = {"data", "dataset", "train_splits", "modules", "synthesize", "heldout", "heldout_limit", "parser"}
_OF_IMAGES = {"model", "features", "regions", "extractor", "init"}


class AblationFolder(WorkFolder):
    noun = "ablation"
    command = "nmn ablate"
    request_name = "ablation-request.json"


class AblationRequest(NamedTuple):
    settings: Flat
    seeds: int
    encoders: dict[str, str]  # by feature backend
    vary: dict[str, list[Any]]

    @classmethod
    def read(cls, stored: Flat) -> Self:
        def under(prefix: str) -> Flat:
            return {key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)}

        settings = {key: value for key, value in stored.items() if not key.startswith(("seeds", _ENCODER_OF, _VARY))}
        return cls(settings, stored.get("seeds", SEEDS), under(_ENCODER_OF), under(_VARY))


def ablate(
    out: str | Path,
    seeds: int | None = None,
    resume: bool = False,
    settings: dict[str, Any] | None = None,
    encoders: dict[str, str] | None = None,
    jobs: int = 1,
    vary: Mapping[str, Sequence[Any]] | None = None,
) -> dict[str, Any]:
    """`encoders` gives a feature backend its own `--encoder`. With `vary`, the rows are the grid of those values."""
    stored = absolute_paths(as_request(settings, {}))
    asked = build_config(stored)
    for name, encoder in (encoders or {}).items():
        stored[_ENCODER_OF + registry().get(FeatureSpec, name).name] = absolute_paths({"encoder": encoder})["encoder"]
    for key, values in (vary or {}).items():
        stored[_VARY + normal_key(key)] = [absolute_paths({key: value})[normal_key(key)] for value in values]
    stored |= {"seeds": seeds} if seeds else {}
    hardware, folder = Hardware(asked.device, asked.precision), AblationFolder(Path(out))
    stored = full_request(folder, stored, resume)
    request = AblationRequest.read(stored)
    if any(folder.path.glob("*/seed-*")):
        _require_same_rows(folder, request)
    spec = _sweep(request) if request.vary else _tables_of(build_config(request.settings).model)
    runs, tables = _plan(folder.path, request, spec)
    for path, own in runs.items():
        if RunFolder(path).started:
            # A change that a run refuses must not reach the stored request, and one table must have one code.
            for origin in edited(resumed_record(RunFolder(path), own).origins):
                if origin.kind != DatasetSpec.kind:  # Its data is compared instead.
                    raise refused_edit(folder, origin)
    with claim(folder, stored, hardware):
        try:
            with terminate_as_interrupt():
                finished: list[RunFolder] = []
                for path in train_all(runs, list(request.vary), jobs):
                    _require_comparable(finished, RunFolder(path))
                    finished.append(RunFolder(path))
                    say(f"Run {len(finished)}/{len(runs)}, {path}: {finished[-1].read_report()['accuracy']:.1%}")
        except KeyboardInterrupt:
            say(f"The ablation is stopped. {folder.how_to_resume}")
            raise
        summary = summarise(tables, spec.published, hardware)
        if hardware.is_main:
            write_report(folder.path, summary)
    return summary


def _require_same_rows(folder: AblationFolder, request: AblationRequest) -> None:
    """More values and seeds may join, but the tables must lose no run that they had."""
    before = AblationRequest.read(json.loads(folder.request.read_bytes()))
    same_keys = before.vary.keys() == request.vary.keys()
    kept = same_keys and all({*map(str, before.vary[key])} <= {*map(str, request.vary[key])} for key in before.vary)
    if not kept or request.seeds < before.seeds:
        raise NmnError(f"--resume can only add values and seeds to the grid of {folder.path}. Choose another --out.")


def _tables_of(model: str) -> AblationSpec:
    for each in lineage(model):
        if spec := registry().find(AblationSpec, each.name):
            return spec
    raise NmnError(f"The model {model!r} declares no tables of runs. Give the settings to try with --vary KEY=A,B.")


def _sweep(request: AblationRequest) -> AblationSpec:
    for key, values in request.vary.items():
        if key == "seed":
            raise NmnError("Every row is trained over several seeds already. Give their number with --seeds.")
        if key in request.settings:
            raise NmnError(f"{key} is both set and varied. Leave one out.")
        distinct = {build_config(request.settings, {key: value}).model_dump_json() for value in values}
        if len(distinct) < max(2, len(values)):
            raise NmnError(f"--vary {key} needs two or more values, each once, as in --vary {key}=A,B.")
    if (count := request.seeds * prod(map(len, request.vary.values()))) > MOST_RUNS:
        raise NmnError(f"That grid has {count:,} runs, and a sweep may have {MOST_RUNS:,}. Vary fewer settings.")
    rows = [dict(zip(request.vary, values, strict=True)) for values in product(*request.vary.values())]
    return AblationSpec(name="sweep", tables={"Sweep": {_spelt_out(row, ", "): row for row in rows}})


def _plan(
    folder: Path, request: AblationRequest, spec: AblationSpec
) -> tuple[dict[Path, Flat], dict[str, dict[str, list[Path]]]]:
    """Each run's settings, and the runs behind each row of each table. A row goes without what cannot affect it."""
    config = build_config(request.settings)
    rows = {(title, name): row for title, named in spec.tables.items() for name, row in named.items()}
    settings: dict[tuple[str, str], Flat] = {}
    unused: list[dict[str, str]] = []
    for place, row in rows.items():
        own = {normal_key(key): value for key, value in (spec.shared | request.settings | row).items()}
        if backend := request.encoders.get(build_config(own).features):
            own["encoder"] = backend
        own = own_keys(own, build_config(own).model)
        unused.append(unused_settings(own, resolve(own), complete=False))
        settings[place] = {key: value for key, value in own.items() if key not in unused[-1]}
        check_encoder(resolve(settings[place]))
    for key in [*request.settings, *request.vary]:
        if all(key in each for each in unused):
            refuse_unused({key: unused[0][key]})
        if key not in request.vary and all(key in row for row in rows.values()):
            refuse_unused({key: "every row sets it"})
    for backend in request.encoders.keys() - {build_config(each).features for each in settings.values()}:
        refuse_unused({f"--encoder {backend}": "no row uses that backend"})
    names = _folder_names(rows, settings, config.features, spelt_out=bool(request.vary))
    runs: dict[Path, Flat] = {}
    tables: dict[str, dict[str, list[Path]]] = {title: {} for title in spec.tables}
    for seed in range(config.seed, config.seed + request.seeds):
        for title, name in rows:
            path = folder / names[title, name] / f"seed-{seed}"
            runs[path] = settings[title, name] | {"seed": seed}
            tables[title].setdefault(name, []).append(path)
    return runs, tables


def _folder_names(
    rows: Mapping[Any, Flat], settings: Mapping[Any, Flat], features: str, spelt_out: bool
) -> dict[Any, str]:
    """Rows share a folder only where all their settings are the same."""
    identities = {place: build_config(each).model_dump_json() for place, each in settings.items()}
    short = {
        place: _spelt_out(row, ".") if spelt_out else _values({"features": features} | row)
        for place, row in rows.items()
    }
    names = {place: re.sub(r"[^\w.=-]+", "-", name)[-LONGEST_NAME:].lstrip(".") for place, name in short.items()}
    by_identity: dict[str, str] = {}
    for place, name in names.items():
        is_shared = any(
            other.lower() == name.lower() and identities[at] != identities[place] for at, other in names.items()
        )
        by_identity.setdefault(identities[place], f"{name}-{digest(rows[place])[:8]}" if is_shared else name)
    return {place: by_identity[identity] for place, identity in identities.items()}


def _values(row: Flat) -> str:
    return ".".join(
        (key if value else f"no-{key}") if isinstance(value, bool) else str(value) for key, value in sorted(row.items())
    )


def _spelt_out(row: Flat, separator: str) -> str:
    return separator.join(f"{key}={value}" for key, value in row.items())


def _require_comparable(earlier: list[RunFolder], last: RunFolder) -> None:
    """A finished run never looks at the data again, so it would not notice a change between a stop and a resume."""
    latest = last.read_record()
    for folder in earlier:
        record = folder.read_record()
        differing = differences(identity(record), identity(latest))
        settings = {key.partition(".")[0] for key in differing if not key.startswith((INPUT, CODE))}
        settings |= {key for key in PLACES if getattr(record.config, key) != getattr(latest.config, key)}
        if settings & {*_OF_DATA, latest.config.dataset}:
            continue
        for key in differing:
            if key == f"{INPUT}questions" or key.startswith(INPUT) and not settings & _OF_IMAGES:
                raise NmnError(
                    f"{folder.path} and {last.path} were trained on different {key.removeprefix(INPUT)}, so they "
                    "cannot share a table. Remove the runs on the wrong data, and go on with --resume."
                )
