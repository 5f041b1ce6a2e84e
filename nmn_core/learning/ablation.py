"""`nmn ablate`: trains every row of a model's tables over several seeds."""

import re
from pathlib import Path
from typing import Any

from nmn_core.console import say
from nmn_core.hardware import Hardware
from nmn_core.learning.ablation_report import summarise, write_report
from nmn_core.learning.jobs import train_all
from nmn_core.learning.recipe import absolute_paths
from nmn_core.learning.resuming import claim, full_request, resumed_record
from nmn_core.registry import registry
from nmn_core.run_folder import RunFolder, WorkFolder
from nmn_core.settings import Flat, build_config, flatten
from nmn_core.signals import terminate_as_interrupt
from nmn_schemas import FeatureSpec, NmnError
from nmn_schemas.ablation import AblationSpec

SEEDS = 3


class AblationFolder(WorkFolder):
    noun, command, request_name = "ablation", "nmn ablate", "ablation-request.json"


def ablate(
    out: str | Path,
    seeds: int | None = None,
    resume: bool = False,
    settings: dict[str, Any] | None = None,
    encoders: dict[str, str] | None = None,
    jobs: int = 1,
) -> dict[str, Any]:
    """`encoders` gives a feature backend its own `--encoder`. `jobs` runs are trained at once."""
    request = absolute_paths(flatten(settings or {}))
    asked = build_config(request)
    for name, encoder in (encoders or {}).items():
        backend = registry().get(FeatureSpec, name).name
        request[f"encoder of {backend}"] = absolute_paths({"encoder": encoder})["encoder"]
    request |= {"seeds": seeds} if seeds else {}
    hardware, folder = Hardware(asked.device, asked.precision), AblationFolder(Path(out))
    request = full_request(folder, request, resume)
    spec, runs, tables = _plan(folder.path, request)
    for path, own in runs.items():
        if RunFolder(path).started:
            resumed_record(RunFolder(path), own)  # A change that a run refuses must not reach the stored request.
    with claim(folder, request, hardware):
        try:
            with terminate_as_interrupt():
                for number, path in enumerate(train_all(runs, jobs), 1):
                    _require_same_data(RunFolder(next(iter(runs))), RunFolder(path))
                    say(f"Run {number}/{len(runs)}, {path}: {RunFolder(path).read_report()['accuracy']:.1%}")
        except KeyboardInterrupt:
            say(f"The ablation is stopped. {folder.how_to_resume}")
            raise
        summary = summarise(tables, spec.published)
        if hardware.is_main:
            write_report(folder.path, summary)
    return summary


def _plan(folder: Path, request: Flat) -> tuple[AblationSpec, dict[Path, Flat], dict[str, dict[str, list[Path]]]]:
    """Each run's settings, and the runs behind each row of each table."""
    shared = {key: value for key, value in request.items() if key != "seeds" and " " not in key}
    config = build_config(shared)
    spec = registry().get(AblationSpec, config.model)
    runs: dict[Path, Flat] = {}
    tables: dict[str, dict[str, list[Path]]] = {title: {} for title in spec.tables}
    for seed in range(config.seed, config.seed + request.get("seeds", SEEDS)):
        for title, rows in spec.tables.items():
            for name, row in rows.items():
                own = {"features": config.features} | row
                path = folder / _folder_name(own) / f"seed-{seed}"
                chosen = request.get(f"encoder of {own['features']}")
                runs[path] = spec.shared | shared | own | {"seed": seed} | ({"encoder": chosen} if chosen else {})
                tables[title].setdefault(name, []).append(path)
    return spec, runs, tables


def _require_same_data(first: RunFolder, other: RunFolder) -> None:
    """A finished run never looks at the data again, so it would not notice a change between a stop and a resume."""
    one, two = first.read_record(), other.read_record()
    if one.config.synthesize == two.config.synthesize and one.training_questions != two.training_questions:
        raise NmnError(
            f"{first.path} and {other.path} were trained on different questions, so they cannot share a table. "
            "Remove the runs on the wrong data, and go on with --resume."
        )


def _folder_name(row: Flat) -> str:
    """Rows with the same settings share their runs."""
    parts = [
        f"{'' if value else 'no-'}{key}" if isinstance(value, bool) else str(value)
        for key, value in sorted(row.items())
    ]
    return re.sub(r"[^\w.-]+", "-", ".".join(parts))
