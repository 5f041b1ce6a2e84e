from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_core import kit
from nmn_core.kit import Assignments, examples, normal_key, parse_assignments, print_json
from nmn_schemas import NmnError

app = group()


@app.command(
    epilog=examples(
        "nmn ablate --features fasttext --vary matching=soft,hard --vary nmn.width=64,128 --out sweep",
        "nmn ablate --encoder local --out ablation",
        "nmn ablate --data ~/gqa --preset paper --encoder fasttext=cc.en.300.bin --out paper",
        "nmn ablate --resume --out paper",
    )
)
def ablate(
    out: Annotated[Path, Option(metavar="DIR", help="Where the runs, the tables and the curves go.")],
    data: options.Data = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="A setting and its values. Repeated, the rows are the grid of them all."),
    ] = None,
    model: Annotated[str | None, Option(help="The model; nmn by default.")] = None,
    seeds: Annotated[int | None, Option(min=1, help="How many seeds each row gets; 3 by default.")] = None,
    features: Annotated[str | None, Option(help="The backend of the rows that name none; lxmert by default.")] = None,
    encoder: Annotated[
        list[str] | None,
        Option(metavar="local|BACKEND=PATH", help="`local` for all backends, or one backend's encoder."),
    ] = None,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    assignments: Assignments = None,
    epochs: options.Epochs = None,
    device: options.Device = None,
    jobs: Annotated[int, Option(min=1, help="Runs to train at once.")] = 1,
    resume: Annotated[bool, Option("--resume", help="Go on from whatever the --out folder holds.")] = False,
    as_json: options.Json = False,
) -> None:
    """Train a grid of settings, or else the paper's Tables 2 and 3, over several seeds."""
    named = dict(each.split("=", 1) for each in encoder or [] if "=" in each)
    if unnamed := [each for each in encoder or [] if "=" not in each and each != "local"]:
        raise NmnError(f"The rows use several backends, so say whose encoder this is: --encoder bert={unnamed[0]}")
    settings = options.requested(
        config,
        assignments,
        data=data,
        model=model,
        features=features,
        encoder="local" if "local" in (encoder or []) else None,
        dataset=dataset,
        regions=regions,
        preset=preset,
        epochs=epochs,
        device=device,
    )

    summary = nmn_core.ablate(out, seeds, resume, settings, named, jobs, _grid(vary or []))
    if as_json:
        print_json(summary)
    else:
        print(f"{kit.ablation_text(summary, modules=False)}\nThe tables and figures are in {out}")


def _grid(assignments: list[str]) -> dict[str, list[Any]]:
    """Values that are lists or tables themselves are given as one JSON list."""
    grid = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise NmnError(f"--vary takes KEY=A,B, such as matching=soft,hard, not {assignment!r}.")
        ((key, values),) = parse_assignments([assignment]).items()
        if normal_key(key) in grid:
            raise NmnError(f"--vary names {key} twice. List all its values at once, as in --vary {key}=A,B,C.")
        grid[normal_key(key)] = (
            values if isinstance(values, list) else [each.strip() for each in str(values).split(",")]
        )
    return grid
