"""An imperfect detector. It is told where the objects are, and nothing of what they are: features come from pixels."""

import numpy as np
from PIL import Image

from nmn_core import Regions

EXTRACTOR = "demo-pixels"
SHIFT, MISSED, DOUBLED = 0.05, 0.01, 0.3  # at noise 1
GRID = 7
MARGIN = 2  # pixels of context around each box
COLORFUL = 50


def detect(picture: Image.Image, true_boxes: np.ndarray, noise: float, random: np.random.Generator) -> Regions:
    found = true_boxes[random.random(len(true_boxes)) >= MISSED * noise]
    boxes = np.concatenate([found, found[random.random(len(found)) < DOUBLED * noise]])
    boxes = boxes + random.normal(0, SHIFT * noise, boxes.shape) * (boxes[:, 2:3] - boxes[:, :1])
    corners = random.uniform(0, picture.width - 30, (1 + random.poisson(noise), 2))
    background = np.concatenate([corners, corners + random.uniform(14, 30, corners.shape)], axis=1)
    boxes = random.permutation(np.concatenate([boxes, background]))
    boxes[:, :2] = boxes[:, :2].clip(0, picture.width - 4)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 4).clip(max=picture.width)
    pixels = np.asarray(picture, np.float32)
    channels = pixels.transpose(2, 0, 1).copy()  # numpy is ten times as slow along a short last axis.
    colorful = (np.ptp(channels, axis=0) > COLORFUL).astype(np.float32)
    features = np.stack([_describe(pixels, colorful, box) for box in boxes.round().astype(int)])
    return Regions(picture.width, picture.height, boxes.astype(np.float32), features.astype(np.float32))


def _describe(pixels: np.ndarray, colorful: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The silhouette of what is colourful in the box, its colour, texture and extent, and the colour behind it."""
    window = (slice(max(box[1] - MARGIN, 0), box[3] + MARGIN), slice(max(box[0] - MARGIN, 0), box[2] + MARGIN))
    crop, mask = pixels[window] / 255, colorful[window]
    behind = np.median(crop[mask == 0], axis=0) if not mask.all() else np.zeros(3)
    if mask.sum() < 4:
        return np.concatenate([np.zeros(GRID**2 + 12), behind])
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    tight = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    silhouette = np.asarray(Image.fromarray(tight).resize((GRID, GRID), Image.Resampling.BOX))
    inside = crop[mask > 0]
    hue = inside.mean(axis=0) / np.linalg.norm(inside.mean(axis=0))
    brightness = crop.max(axis=2)
    both = mask[2:] * mask[:-2]
    texture = (np.abs(brightness[2:] - brightness[:-2]) * both).sum() / (both.sum() + 1)
    extent = np.array(tight.shape) / 32
    # An object that the box cuts through, or that sits in one corner of it, is not what the box shows.
    centred = np.abs([(rows[0] + rows[-1] + 1) / mask.shape[0] - 1, (columns[0] + columns[-1] + 1) / mask.shape[1] - 1])
    cut = np.mean([mask[0].mean(), mask[-1].mean(), mask[:, 0].mean(), mask[:, -1].mean()])
    return np.concatenate(
        [
            silhouette.ravel(),
            hue,
            [texture, inside.max(axis=1).mean()],
            extent,
            centred,
            [cut, mask.mean(), tight.mean()],
            behind,
        ]
    )
