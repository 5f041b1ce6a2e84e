from typing import Annotated, Any

from typer import Argument

from nmn_cli import options
from nmn_cli.output import examples, group, percent, print_json, print_table

app = group()


@app.command(
    epilog=examples(
        "nmn concepts runs/nscl test-0",
        "nmn concepts runs/clevr CLEVR_val_000000",
        "nmn concepts runs/clevr --split val",
    )
)
def concepts(
    path: options.RunPath,
    image: Annotated[
        str | None, Argument(help="An image's id. Without one, the split's concepts are scored.", show_default=False)
    ] = None,
    data: options.Data = None,
    split: options.Split = None,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    any_regions: options.AnyRegions = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """List the concepts that a concept learner sees in an image, or score them against the scene graphs."""
    from nmn_core import load_run
    from nmn_core.scores.concepts import concept_accuracy, list_concepts

    run = load_run(path, device or "auto", any_regions=any_regions)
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
