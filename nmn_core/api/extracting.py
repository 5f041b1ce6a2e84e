"""`nmn features extract`: a region file for a folder of pictures."""

from pathlib import Path
from typing import Any

from nmn_core.base.hardware import Hardware
from nmn_core.base.settings import build_config, flatten, normal_key
from nmn_core.data.box_files import BoxFile
from nmn_core.data.pictures import pictures_in
from nmn_core.data.region_files import write_regions
from nmn_core.features.extraction import Extraction
from nmn_schemas import NmnError, RunConfig


def extract_features(
    folder: str | Path,
    out: str | Path,
    boxes: str | Path | None = None,
    detector: str | None = None,
    backbone: str | None = None,
    regions: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    extractor: str | None = None,
    settings: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Writes the region file `out` for the pictures in `folder`, and returns the report of `--json`.

    `detector`, `backbone` and `regions` are short for the extractor's settings of those names.
    """
    out, extractor = Path(out), extractor or RunConfig.default_extractor
    if out.suffix != ".h5" or out.is_dir():
        raise NmnError(f"Cannot write to {out}. Give --out a file that ends in .h5, such as regions.h5.")
    if out.exists() and not overwrite:
        raise NmnError(f"{out} exists. Choose another --out, or add --overwrite.")
    if boxes and (detector or regions):
        raise NmnError("--boxes takes the detector's place. Leave out --detector and --max-regions.")
    short = {"detector": detector, "backbone": backbone, "regions": regions}
    request = flatten(settings or {}) | {f"{extractor}.{key}": value for key, value in short.items() if value}
    config = build_config(request, {"extractor": extractor})
    assert config.extractor
    for key in map(normal_key, request):
        if key != "precision" and not key.startswith(f"{config.extractor.lower()}."):
            raise NmnError(f"{key} is no setting of the extractor {config.extractor!r}. Leave it out.")
    paths = pictures_in(Path(folder))
    given = BoxFile(Path(boxes)) if boxes else None
    find_boxes = (lambda image, size: given.boxes(paths[image], size)) if given else None
    hardware = Hardware(device, config.precision)
    extraction = Extraction(config.extractor, config.settings.get(config.extractor, {}), hardware, bool(given))
    source = extraction.source(extraction.names(list(paths), paths.get, boxes=find_boxes), paths.get, find_boxes)
    hardware.gather(None)  # Every process has looked for `out` before the first one writes it.
    if hardware.is_main:
        write_regions(out, source.extractor, ((image, source.read([image])[0]) for image in paths))
    counts = source.counts
    return {
        "images": len(counts),
        "regions": sum(counts.values()),
        "extractor": extraction.recipe.name,
        "out": str(out),
    }
