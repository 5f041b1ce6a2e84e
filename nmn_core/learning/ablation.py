"""`nmn ablate`: trains every row of a model's tables over several seeds."""

import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from nmn_core.console import console, say
from nmn_core.hardware import Hardware
from nmn_core.learning.ablation_report import summarise, write_report
from nmn_core.learning.recipe import absolute_paths
from nmn_core.learning.training import train
from nmn_core.registry import registry
from nmn_core.run_folder import RunFolder, claim
from nmn_core.settings import Flat, build_config, flatten
from nmn_schemas import FeatureSpec, NmnError
from nmn_schemas.ablation import AblationSpec

SEEDS = 3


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
        request[f"encoder of {registry().get(FeatureSpec, name).name}"] = absolute_paths({"encoder": encoder})[
            "encoder"
        ]
    request |= {"seeds": seeds} if seeds else {}
    hardware, folder = Hardware(asked.device, asked.precision), RunFolder(Path(out))
    if folder.record.exists():
        raise NmnError(f"{out} holds a run, and an ablation needs a folder of its own. Choose another --out.")
    with claim(folder, request, resume, hardware):
        shared = {key: value for key, value in request.items() if key != "seeds" and " " not in key}
        config = build_config(shared)
        spec = registry().get(AblationSpec, config.model)
        runs: dict[Path, Flat] = {}
        tables: dict[str, dict[str, list[Path]]] = {title: {} for title in spec.tables}
        for seed in range(config.seed, config.seed + request.get("seeds", SEEDS)):
            for title, rows in spec.tables.items():
                for name, row in rows.items():
                    own = {"features": config.features} | row
                    path = folder.path / _folder_name(own) / f"seed-{seed}"
                    chosen = request.get(f"encoder of {own['features']}")
                    runs[path] = spec.shared | shared | own | {"seed": seed} | ({"encoder": chosen} if chosen else {})
                    tables[title].setdefault(name, []).append(path)
        _train_all(runs, jobs)
        summary = summarise(tables, spec.published)
        if hardware.is_main:
            write_report(folder.path, summary)
    return summary


def _folder_name(row: Flat) -> str:
    """Rows with the same settings share their runs."""
    parts = [
        f"{'' if value else 'no-'}{key}" if isinstance(value, bool) else str(value)
        for key, value in sorted(row.items())
    ]
    return re.sub(r"[^\w.-]+", "-", ".".join(parts))


def _train_all(runs: dict[Path, Flat], jobs: int) -> None:
    def finished(number: int, path: Path) -> None:
        report = json.loads(RunFolder(path).report.read_text(encoding="utf-8"))
        say(f"Run {number}/{len(runs)}, {path}: {report['accuracy']:.1%}")

    if jobs == 1:
        for number, (path, settings) in enumerate(runs.items(), 1):
            finished(number, _train_one(path, settings))
        return
    threads = max(1, (os.cpu_count() or 1) // jobs)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_job, (threads,)) as pool:
        for number, path in enumerate(pool.map(_train_one, runs, runs.values()), 1):
            finished(number, path)


def _start_job(threads: int) -> None:
    torch.set_num_threads(threads)
    console.quiet = True


def _train_one(path: Path, settings: Flat) -> Path:
    return train(path, resume=True, settings=settings).path
