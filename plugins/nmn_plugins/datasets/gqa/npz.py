"""Reads folders with an .npz of regions per image, as openvqa and bottom-up-attention.pytorch write them."""

import json
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from nmn_core import RegionPreview, Regions, RegionSource, cached, code_stamp, stamp
from nmn_core.kit import FoundRegions, refuse_other_kind, track
from nmn_plugins.datasets.gqa.found_regions import CONVERT, listed
from nmn_schemas import NmnError, cause_of

NPZ = "npz"
SAMPLED_FILES = 8
# What code bases call each array.
_NAMES = {
    "features": ("x", "features", "feat", "feats"),
    "boxes": ("bbox", "boxes", "bboxes"),
    "width": ("width", "image_w", "img_w", "image_width"),
    "height": ("height", "image_h", "img_h", "image_height"),
}
_COUNT_NAMES = ("num_bbox", "num_boxes")
_WANTED = "an .npz of one image's x, bbox, width and height (or image_w and image_h)"


def npz_files(folder: Path) -> Iterator[Path]:
    return folder.glob("[!.]*.npz")


def holds_regions(folder: Path) -> bool:
    """False for a folder of other arrays, such as openvqa's grid features, which have no boxes."""
    for path in islice(npz_files(folder), SAMPLED_FILES):
        try:
            read_npz(path, features=False)
        except NmnError:
            continue
        return True
    return False


def read_npz(path: Path, features: bool = True) -> Regions:
    with _opened(path) as arrays:
        keys = {role: next((name for name in names if name in arrays), "") for role, names in _NAMES.items()}
        if not all(keys.values()):
            raise NmnError(f"{path} holds {', '.join(islice(arrays, 8))}, and nmn reads {_WANTED} here. {CONVERT}")
        boxes = np.asarray(arrays[keys["boxes"]], np.float32)
        vectors = np.asarray(arrays[keys["features"]], np.float32) if features else np.empty((len(boxes), 0))
        if vectors.ndim == 2 and len(vectors) != len(boxes) == vectors.shape[1]:
            vectors = vectors.T  # openvqa's script for bottom-up-attention's table writes a column per region.
        # Rows after the count are padding.
        count = next((int(arrays[name].item()) for name in _COUNT_NAMES if name in arrays), None)
        width, height = (float(arrays[keys[side]].item()) for side in ("width", "height"))
        return Regions(width, height, boxes[:count], vectors[:count])


@contextmanager
def _opened(path: Path) -> Iterator[NpzFile]:
    """Pickled entries, such as bottom-up-attention.pytorch's `info`, are never loaded."""
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as arrays:
            yield arrays
    except (BadZipFile, EOFError, zlib.error) as error:
        refuse_other_kind(path, _WANTED, ("a numpy archive", "a zip archive"), CONVERT)
        raise NmnError(f"{path} is cut short or damaged ({cause_of(error)}). Extract it again.") from error
    except (ValueError, TypeError) as error:
        raise NmnError(f"{path} is not {_WANTED} as plain numbers ({cause_of(error)}). {CONVERT}") from error


class NpzFiles(RegionSource):
    """They are read in place. The cache keeps only each file's number of regions."""

    extractor = NPZ

    def __init__(self, folders: list[Path], paths: dict[str, Path]) -> None:
        self.files = folders
        self._paths = {image: str(path) for image, path in paths.items()}
        self._stamp = stamp(paths.values())
        self.counts = json.loads(cached("npz.json", self._stamp, self._count).read_bytes())

    def _count(self, target: Path) -> None:
        counts = {}
        problems = []
        for image in track(self._paths, "Counting regions", len(self._paths)):
            try:
                counts[image] = len(self.load([image], features=False)[0].boxes)
            except NmnError as error:
                problems.append(str(error).rstrip("."))
        if problems:
            raise NmnError(f"{listed(problems)}.")
        target.write_text(json.dumps(counts), encoding="utf-8")

    @property
    def key(self) -> object:
        """Stamping 148,000 files takes seconds, so it is done once."""
        return [self.extractor, self._stamp, code_stamp(NpzFiles)]

    def load(self, images: list[str], features: bool) -> list[Regions]:
        loaded = {image: read_npz(Path(self._paths[image]), features) for image in set(images)}
        return [loaded[image] for image in images]


class FoundNpzFiles(FoundRegions):
    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders

    @cached_property
    def paths(self) -> dict[str, Path]:
        paths: dict[str, Path] = {}
        for path in (path for folder in self.folders for path in sorted(npz_files(folder))):
            image = path.stem.removesuffix(".jpg").removesuffix(".png")
            if (first := paths.setdefault(image, path)) != path:
                raise NmnError(f"{first} and {path} both hold the image {image!r}. Pick one folder with --regions.")
        return paths

    def open(self) -> NpzFiles:
        return NpzFiles(self.folders, self.paths)

    def preview(self) -> RegionPreview:
        sample = list(map(read_npz, islice(self.paths.values(), SAMPLED_FILES)))
        per_image = fmean(len(regions.boxes) for regions in sample)
        return RegionPreview(NPZ, sample[0].features.shape[-1], per_image, len(self.paths))

    def lacks(self, images: Collection[str]) -> bool:
        return self.paths.keys().isdisjoint(images)

    def __str__(self) -> str:
        return ", ".join(map(str, self.folders))
