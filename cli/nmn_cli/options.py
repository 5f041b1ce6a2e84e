"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import nmn_core
from nmn_core import kit
from nmn_core.kit import normal_key, parse_assignments, read_config_file

Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]
RunPath = Annotated[
    Path, Argument(metavar="RUN", help="A run's folder, or a built-in run such as zero-shot.", show_default=False)
]
Data = Annotated[str | None, Option("--data", metavar="DIR", help="A dataset's folder as published, or `demo`.")]
Dataset = Annotated[
    str | None, Option("--dataset", metavar="NAME", help="The dataset plugin, where two claim the folder.")
]
Regions = Annotated[Path | None, Option("--regions", help="The file of region features, where the data has several.")]
Split = Annotated[
    str | None, Option("--split", help="A split, or `heldout`. By default the one that the dataset reports.")
]
Device = Annotated[str | None, Option("--device", help="cpu, cuda, cuda:1, mps. By default CUDA when present.")]
MovedEncoder = Annotated[
    str | None, Option("--encoder", metavar="PATH", help="Where the run's encoder is now, if it has moved.")
]
AnyRegions = Annotated[bool, Option("--any-regions", help="Accept regions that name another extractor than the run's.")]
Modules = Annotated[
    list[str] | None,
    Option("--modules", metavar="NAME", help="An outside module, or plugin of modules, to add. May be repeated."),
]
ConfigFile = Annotated[Path | None, Option("--config", help="A TOML or JSON file of settings.")]
Features = Annotated[str | None, Option("--features", help="The feature backend: lxmert (default), bert or fasttext.")]
Encoder = Annotated[
    str | None,
    Option("--encoder", metavar="NAME|PATH|local", help="The frozen encoder. `local` pre-trains a compact one."),
]
Parser = Annotated[
    Path | None,
    Option("--parser", metavar="DIR|NAME", help="A trained parser, such as english, whose programs are used."),
]
Extractor = Annotated[
    str | None, Option("--extractor", metavar="NAME", help="What makes regions from pictures, such as detr or open.")
]
RunSettings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of a built-in run. May be repeated.")
]
Preset = Annotated[str | None, Option("--preset", help="A named bundle of settings, such as `paper`.")]
Epochs = Annotated[int | None, Option("--epochs", help="Passes over the data. By default it depends on the data.")]
Seed = Annotated[int | None, Option("--seed", help="The random seed; 0 by default.")]


def requested(config: Path | None, assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The settings that the user gave. Flags win over --set, and --set over the file."""
    given = {key: value for key, value in flags.items() if value is not None and value != []}
    layers = [read_config_file(config) if config else {}, parse_assignments(assignments or []), given]
    return {normal_key(key): value for layer in layers for key, value in layer.items()}


def opened_run(
    path: Path, device: str | None, encoder: str | None, any_regions: bool, assignments: list[str] | None
) -> Any:

    return nmn_core.load_run(
        path, device or "auto", encoder=encoder, any_regions=any_regions, settings=requested(None, assignments)
    )


def data_settings(assignments: list[str] | None, **given: Any) -> dict[str, Any]:

    return kit.data_request(requested(None, assignments, **given))


OverwriteTrace = Annotated[bool, Option("--overwrite", help="Replace an --out file that is not an earlier trace.")]
