from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_core.kit import Assignments, examples, print_json
from nmn_schemas import MAX_REGIONS

EXAMPLES = examples(
    "nmn features extract photos/images --out photos/regions.h5",
    "nmn features extract photos/images --extractor open --out photos/regions.h5",
    "nmn features extract photos/images --boxes annotations.json --out photos/regions.h5",
)

app = group("Make region features from your own pictures.", EXAMPLES)


@app.command(epilog=EXAMPLES)
def extract(
    images: Annotated[
        Path,
        Argument(metavar="IMAGES", help="A folder of pictures. Each one's id is its name less the suffix."),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The .h5 file to write. `nmn train --regions` takes it.")],
    extractor: options.Extractor = None,
    boxes: Annotated[
        Path | None, Option(metavar="FILE", help="Your own boxes in place of a detector's: COCO .json, or .jsonl.")
    ] = None,
    detector: Annotated[
        str | None, Option(metavar="NAME|PATH", help="The DETR that finds boxes; facebook/detr-resnet-50 by default.")
    ] = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME|PATH", help="The ResNet that describes them; microsoft/resnet-50 by default.")
    ] = None,
    max_regions: Annotated[
        int | None, Option(min=1, max=MAX_REGIONS, help="The most detected boxes per picture; 36 by default.")
    ] = None,
    assignments: Assignments = None,
    device: options.Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the --out file if it exists.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find the objects in each picture with a pretrained detector, and write their boxes and features."""

    report = nmn_core.extract_features(
        images,
        out,
        boxes,
        detector,
        backbone,
        max_regions,
        device or "auto",
        overwrite,
        extractor,
        options.requested(None, assignments),
    )
    if not nmn_core.Hardware(device or "auto").is_main:
        return
    if as_json:
        print_json(report)
    else:
        print(f"Wrote {report['regions']:,} regions of {report['images']:,} pictures to {out}")
