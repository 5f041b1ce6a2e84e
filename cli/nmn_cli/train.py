from pathlib import Path
from typing import Annotated

from typer import Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_cli.reports import print_evaluation
from nmn_core.kit import Assignments, examples

app = group()


@app.command(
    epilog=examples(
        "nmn train --features lxmert --matching soft",
        "nmn train --data ~/gqa --features bert --out runs/bert",
        "nmn train --resume --out runs/bert",
    )
)
def train(
    data: options.Data = None,
    model: Annotated[str | None, Option(help="The model; nmn by default. `nmn plugins list` shows the others.")] = None,
    features: options.Features = None,
    encoder: options.Encoder = None,
    matching: Annotated[
        str | None, Option(help="How true objects are matched to regions: soft (default) or hard.")
    ] = None,
    teacher_forcing: Annotated[
        bool | None,
        Option("--teacher-forcing/--no-teacher-forcing", help="Feed modules the teacher's values as inputs."),
    ] = None,
    forcing: Annotated[str | None, Option(metavar="NAME", help="The forcing schedule; linear by default.")] = None,
    loss: Annotated[list[str] | None, Option(metavar="NAME", help="A loss term to add. May be repeated.")] = None,
    callback: Annotated[list[str] | None, Option(metavar="NAME", help="A callback to run. May be repeated.")] = None,
    multi_task: Annotated[
        bool | None, Option("--multi-task/--no-multi-task", help="Put a loss on every step, not on the answer alone.")
    ] = None,
    curriculum: Annotated[
        bool | None, Option("--curriculum/--no-curriculum", help="Train on easy questions first.")
    ] = None,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    extractor: options.Extractor = None,
    parser: Annotated[
        Path | None, Option(metavar="DIR|NAME", help="Writes the programs that questions lack; english by default.")
    ] = None,
    train_split: Annotated[list[str] | None, Option(help="A split to train on. May be repeated.")] = None,
    modules: options.Modules = None,
    init: Annotated[
        Path | None, Option(metavar="RUN", help="A run to fine-tune, with new modules or on new data.")
    ] = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    assignments: Assignments = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    device: options.Device = None,
    tensorboard: Annotated[bool | None, Option("--tensorboard", help="Also write the metrics for TensorBoard.")] = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run's folder. By default a new one under runs/.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from whatever the --out folder holds.")] = False,
) -> None:
    """Train a model, and score it on images that it has not seen."""
    settings = options.requested(
        config,
        assignments,
        data=data,
        model=model,
        features=features,
        encoder=encoder,
        matching=matching,
        teacher_forcing=teacher_forcing,
        forcing=forcing,
        losses=loss,
        callbacks=callback,
        multi_task=multi_task,
        extractor=extractor,
        parser=parser,
        curriculum=curriculum,
        dataset=dataset,
        regions=regions,
        train_splits=train_split,
        modules=modules,
        init=init,
        preset=preset,
        epochs=epochs,
        seed=seed,
        device=device,
        tensorboard=tensorboard,
    )

    run = nmn_core.train(out, resume, settings)
    if run.hardware.is_main:
        print_evaluation(run.folder.read_report())
        print(f"The run is in {run.path}. For scores by module: nmn eval {run.folder.quoted}")
