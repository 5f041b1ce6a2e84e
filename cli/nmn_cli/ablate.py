from pathlib import Path
from typing import Annotated

from typer import Option

from nmn_cli import options
from nmn_cli.output import examples, group, print_json
from nmn_schemas import NmnError

app = group()


@app.command(
    epilog=examples(
        "nmn ablate --encoder local --out ablation",
        "nmn ablate --data ~/gqa --preset paper --encoder fasttext=cc.en.300.bin --out paper",
        "nmn ablate --resume --out paper",
    )
)
def ablate(
    out: Annotated[Path, Option(metavar="DIR", help="Where the runs, the tables and the curves go.")],
    data: options.Data = None,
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
    assignments: options.Assignments = None,
    epochs: options.Epochs = None,
    device: options.Device = None,
    jobs: Annotated[int, Option(min=1, help="Runs to train at once.")] = 1,
    resume: Annotated[bool, Option("--resume", help="Go on from whatever the --out folder holds.")] = False,
    as_json: options.Json = False,
) -> None:
    """Run the paper's Tables 2 and 3 over several seeds."""
    named = dict(each.split("=", 1) for each in encoder or [] if "=" in each)
    if unnamed := [each for each in encoder or [] if "=" not in each and each != "local"]:
        raise NmnError(f"The rows use several backends, so say whose encoder this is: --encoder bert={unnamed[0]}")
    settings = options.requested(
        config,
        assignments,
        data=data,
        features=features,
        encoder="local" if "local" in (encoder or []) else None,
        dataset=dataset,
        regions=regions,
        preset=preset,
        epochs=epochs,
        device=device,
    )
    from nmn_core.learning.ablation import ablate
    from nmn_core.learning.ablation_report import markdown

    summary = ablate(out, seeds, resume, settings, named, jobs)
    if as_json:
        print_json(summary)
    else:
        print(f"{markdown(summary, modules=False)}\nresults.md, results.json and curves.png are in {out}")
