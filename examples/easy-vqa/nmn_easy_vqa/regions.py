"""A picture's region, from its pixels alone."""

import numpy as np
from PIL import Image

from nmn_core import Regions

EXTRACTOR = "easy-vqa-pixels"
CONTRAST = 60  # how far a pixel must be from the background, in any channel
GRID = 5


def find_regions(picture):
    """One box around what differs from the background. Its features are its mean colour and a coarse silhouette."""
    pixels = np.asarray(picture, np.float32)
    mask = np.abs(pixels - np.median(pixels, axis=(0, 1))).max(axis=2) > CONTRAST
    mask |= not mask.any()  # A blank picture is its own region.
    image = Image.fromarray(mask.astype(np.float32))
    box = image.getbbox()
    silhouette = np.asarray(image.resize((GRID, GRID), Image.Resampling.BOX, box))
    features = np.concatenate([pixels[mask].mean(axis=0) / 255, silhouette.ravel()])
    return Regions(picture.width, picture.height, np.array([box], np.float32), features[None])
