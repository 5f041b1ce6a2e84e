"""`nmn features extract`: a region file for a folder of pictures."""

from pathlib import Path
from typing import Any

from nmn_core.base.console import track
from nmn_core.base.hardware import Hardware
from nmn_core.base.settings import build_config, flatten, normal_key
from nmn_core.data.box_files import BoxFile
from nmn_core.data.pictures import check_pictures, open_picture, pictures_in
from nmn_core.data.region_files import RegionFiles, write_regions
from nmn_core.features.extraction import Extraction, Picture, extracted
from nmn_schemas import NmnError

DEFAULT_EXTRACTOR = "detr"


def extract_features(
    folder: str | Path,
    out: str | Path,
    boxes: str | Path | None = None,
    detector: str | None = None,
    backbone: str | None = None,
    regions: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    extractor: str = DEFAULT_EXTRACTOR,
    settings: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Writes the region file `out` for the pictures in `folder`, and returns the report of `--json`.

    `detector`, `backbone` and `regions` are short for the extractor's settings of those names.
    """
    out = Path(out)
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

    def read(image: str) -> Picture:
        picture = open_picture(paths[image])
        return image, picture, given.boxes(paths[image], picture.size) if given else None

    check_pictures(paths, read)
    hardware = Hardware(device, config.precision)
    extraction = Extraction(config.extractor, config.settings.get(config.extractor, {}), hardware, bool(given))
    pictures = map(read, track(paths, "Extracting", len(paths)))
    write_regions(out, extraction.recipe.name, extracted(extraction.key, pictures, extraction.extractor.regions))
    counts = RegionFiles([out]).counts
    return {
        "images": len(counts),
        "regions": sum(counts.values()),
        "extractor": extraction.recipe.name,
        "out": str(out),
    }
