"""Encoded regions and text, in the HDF5 cache or, for a single batch, in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.arrays import Arrays, ArrayShapes, spans, starts
from nmn_core.base.cache import Entry
from nmn_core.data.fingerprints import region_digest
from nmn_core.data.questions import Questions
from nmn_core.data.regions import RegionSource
from nmn_core.features.block_cache import Block, fill_blocks
from nmn_core.features.encoder import Scaling
from nmn_core.features.features import Features

REVISION = 1  # Raise it if a change to the core changes what these stores hold. A test pins their numbers.
IMAGES_PER_BLOCK = 256
QUESTIONS_PER_BLOCK = 1024


class ImageStore:
    """Per image: boxes, and with `scaling` the standardised features."""

    def __init__(self, images: list[str], source: RegionSource, scaling: Scaling | None, on_disk: bool) -> None:
        source.require(images)
        self.counts = np.array([source.counts[image] for image in images], np.int64)
        self.starts = starts(self.counts)
        layout: dict[str, Any] = {"boxes": ((int(self.starts[-1]), 4), np.float32)}
        if scaling:
            layout["features"] = ((int(self.starts[-1]), len(scaling.mean) + 4), np.int16)

        def compute(first: int, last: int) -> Block:
            regions = source.read(images[first:last], features=scaling is not None)
            boxes = np.concatenate([each.corners for each in regions])
            block = {"boxes": (self.starts[first], boxes)}
            if scaling:
                features = torch.from_numpy(np.concatenate([each.features for each in regions], dtype=np.float32))
                features.sub_(torch.from_numpy(scaling.mean)).mul_(torch.from_numpy(scaling.scale))
                block["features"] = (self.starts[first], _with_corners(features, boxes))
            return block

        entry = self.entry(images, source, scaling) if on_disk else None
        self.arrays = fill_blocks("regions", entry, layout, len(images), IMAGES_PER_BLOCK, compute)

    @staticmethod
    def entry(images: list[str], source: RegionSource, scaling: Scaling | None) -> Entry:
        numbers = scaling and [each.tolist() for each in scaling]
        return Entry("regions.h5", [REVISION, region_digest(source, images), numbers])


class TextStore:
    """Per question: its vector, its arguments' vectors, and from a cross-modal encoder its regions."""

    def __init__(self, questions: Questions, features: Features, source: RegionSource | None, on_disk: bool) -> None:
        """`source` is given for a cross-modal encoder alone."""
        order, size = questions.by_image, len(features.probe)
        self.argument_counts = questions.arrays["argument_counts"]
        region_counts = np.array([source.counts[image] if source else 0 for image in questions.images])[questions.image]
        arguments, regions = starts(self.argument_counts[order]), starts(region_counts[order])
        # Rows are stored by image, so that an encoder can share its work on each.
        self.place = np.argsort(order)
        self.argument_starts, self.region_starts = arguments[self.place], regions[self.place]
        layout: ArrayShapes = {
            "sentences": ((len(order), size), np.int16),
            "arguments": ((int(arguments[-1]), size), np.int16),
            "found": ((int(arguments[-1]),), np.uint8),
            "features": ((int(regions[-1]), size + 4), np.int16),
        }

        def compute(first: int, last: int) -> Block:
            examples = [questions[row] for row in order[first:last]]
            images = source.read([example.image for example in examples]) if source else None
            encoded = features.encode(examples, images)
            block = {
                "sentences": (first, to_bits(encoded.sentences)),
                "arguments": (arguments[first], to_bits(encoded.arguments)),
                "found": (arguments[first], encoded.found.astype(np.uint8)),
            }
            if images and encoded.regions is not None:
                boxes = np.concatenate([each.corners for each in images])
                block["features"] = (regions[first], _with_corners(encoded.regions, boxes))
            return block

        entry = self.entry(questions, features, source) if on_disk else None
        self.arrays = fill_blocks("encodings", entry, layout, len(order), QUESTIONS_PER_BLOCK, compute)

    @staticmethod
    def entry(questions: Questions, features: Features, source: RegionSource | None) -> Entry:
        regions = source and region_digest(source, questions.images)
        return Entry("encodings.h5", [REVISION, features.key, questions.digest, regions])

    def argument_rows(self, rows: np.ndarray) -> np.ndarray:
        return spans(self.argument_starts[rows], self.argument_counts[rows])


def to_bits(values: Tensor) -> np.ndarray:
    """Features are stored as bfloat16, which numpy knows only as 16 bits."""
    return values.to(torch.bfloat16).cpu().view(torch.int16).numpy()


def from_bits(bits: np.ndarray) -> Tensor:
    return torch.from_numpy(bits).view(torch.bfloat16)


def padded(flat: np.ndarray, first: np.ndarray, mask: np.ndarray, filler: int = 0) -> np.ndarray:
    """Runs of rows as (runs, longest, ...), where `mask` says how long each run is."""
    rows = flat.take(first[:, None] + np.arange(mask.shape[1]) * mask, axis=0, mode="clip")
    rows[~mask] = filler
    return rows


def _with_corners(features: Tensor, boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([to_bits(features), to_bits(torch.from_numpy(boxes))], axis=1)


def picture_store(
    images: list[str], read: Callable[[str], np.ndarray], size: tuple[int, int], entry: Entry | None
) -> Arrays:
    """Pictures as (images, 3, height, width) bytes."""

    def compute(first: int, last: int) -> Block:
        return {"pixels": (first, np.stack([read(image) for image in images[first:last]]))}

    layout = {"pixels": ((len(images), 3, size[1], size[0]), np.uint8)}
    return fill_blocks("pictures", entry, layout, len(images), IMAGES_PER_BLOCK, compute)
