"""`nmn concepts`. Every `nmn --help` imports this file, so torch comes only when the command runs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmn_core.kit import percent, print_json, print_table


def concepts(
    path: Annotated[Path, Argument(metavar="RUN", help="A run's folder.", show_default=False)],
    image: Annotated[
        str | None, Argument(help="An image's id. Without one, the split's concepts are scored.", show_default=False)
    ] = None,
    data: Annotated[str | None, Option(metavar="DIR", help="Other data than the run's own.")] = None,
    split: Annotated[str | None, Option(help="A split, or `heldout`. By default the one that is reported.")] = None,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="The dataset plugin, where two claim the folder.")
    ] = None,
    regions: Annotated[Path | None, Option(help="The file of region features, where the data has several.")] = None,
    any_regions: Annotated[bool, Option("--any-regions", help="Accept regions from another extractor.")] = False,
    device: Annotated[str, Option(help="cpu, cuda or mps.")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")] = False,
) -> None:
    from nmn_core import load_run
    from nmn_plugins.models.nscl.concepts import concept_accuracy, list_concepts

    run = load_run(path, device, any_regions=any_regions)
    opened = run.data(data, dataset, regions)
    if image:
        (print_json if as_json else _print_regions)(list_concepts(run, opened, image, split))
    else:
        (print_json if as_json else _print_accuracy)(concept_accuracy(run, opened, split))


def _print_regions(regions: list[dict[str, Any]]) -> None:
    rows = [
        [
            each["region"],
            " ".join(f"{edge:.0f}" for edge in each["box"]),
            f"{each['object']:.2f}",
            *(f"{found['value']} {found['probability']:.2f}" for found in each["concepts"].values()),
        ]
        for each in regions
    ]
    print_table(["region", "box", "object", *regions[0]["concepts"]], rows)


def _print_accuracy(report: dict[str, Any]) -> None:
    seen = f", {report['trained_images']:,} of them trained on" if report["trained_images"] else ""
    print(
        f"{report['split']}: {report['images']:,} images{seen}. "
        f"{report['matched']:,} of their {report['objects']:,} objects have a box, and are scored."
    )
    rates = [*report["attributes"].items(), *report["relations"].items()]
    print_table(["concept", "accuracy"], [(name, percent(rate)) for name, rate in rates])
