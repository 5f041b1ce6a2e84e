"""Where a model finds the regions and pictures of some questions."""

from collections.abc import Sequence

import numpy as np

from nmn_core.data.data import Data
from nmn_core.data.fingerprints import Fingerprints, picture_fingerprints, region_fingerprints
from nmn_core.data.recipe import Recipe
from nmn_core.features.extraction import Extraction
from nmn_core.network.inputs import ImageSource
from nmn_schemas import ModelSpec, NmnError


def find_image_source(
    data: Data, splits: Sequence[str], images: list[str], model: ModelSpec, extraction: Extraction | None
) -> ImageSource:
    """`extraction` makes the regions of `images` from their pictures, where the data has none that would do."""
    source = None
    if "regions" in model.reads:
        source = None if data.extracts(splits) else data.dataset.regions(list(splits))
        if source is None and extraction and not extraction.given_boxes:
            source = extraction.source(
                extraction.names(images, data.stored_picture, data.picture_key()), data.stored_picture
            )
        if source is None:
            raise no_regions(data, splits)
    return ImageSource(source, data.dataset.picture, data.picture_key() if "pixels" in model.reads else None)


def no_regions(data: Data, splits: Sequence[str]) -> NmnError:
    return NmnError(
        f"{data.location} has no region features for {' + '.join(splits)}. Give --regions a file of them, or "
        "--extractor NAME to make them from its pictures."
    )


def image_fingerprints(data: Data, found: ImageSource, images: list[str]) -> Fingerprints:
    """Pictures count too where regions are extracted, which gives other numbers on another machine."""
    ways = [region_fingerprints(found.regions, images)["exact"]] if found.regions else []
    thumbnails = None
    if found.picture_key or found.regions and Recipe.parse(found.regions.extractor):
        pictures = picture_fingerprints(found.picture, images, found.picture_key or data.picture_key())
        ways.append(pictures["exact"])
        thumbnails = pictures["thumbnail"]
    return Fingerprints(np.array(ways, np.int64).reshape(len(ways), len(images)), thumbnails)
