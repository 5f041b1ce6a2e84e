"""Our file format for regions."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from nmn_core.arrays import starts
from nmn_core.datasets.regions import Regions, RegionSource
from nmn_core.files import check_format
from nmn_schemas import NmnError
from nmn_schemas.errors import explain

REGION_FORMAT = 1


class RegionFiles(RegionSource):
    """One or more files from `write_regions`. `origins` are the user's files, where these are imported copies."""

    def __init__(self, paths: list[Path], origins: list[Path] | None = None) -> None:
        self.paths, self.files = paths, origins or paths
        self.counts = {}
        self._places: dict[str, tuple[int, int, float, float]] = {}  # file, first row, width, height
        self._labels: list[list[str]] = []
        extractors = set()
        for number, path in enumerate(paths):
            try:
                with h5py.File(path, locking=False) as file:
                    check_format(path, int(file.attrs["format"]), REGION_FORMAT)
                    extractors.add(str(file.attrs["extractor"]))
                    images, counts = file["images"].asstr()[:].tolist(), file["counts"][:]
                    places = zip(starts(counts).tolist(), file["sizes"][:].tolist(), strict=False)
                    self._labels.append(file["label_words"].asstr()[:].tolist() if "labels" in file else [])
            except (OSError, KeyError) as error:
                raise NmnError(f"{path} is not a whole nmn region file: {explain(error)}.") from error
            if len(set(images)) < len(images):
                raise NmnError(f"{path} lists an image twice. Write it again with each image once.")
            self.counts |= dict(zip(images, counts.tolist(), strict=True))
            self._places |= {image: (number, row, *size) for image, (row, size) in zip(images, places, strict=True)}
        if len(extractors) > 1:
            raise NmnError(f"{self} come from different extractors: {sorted(extractors)}. Pick one with --regions.")
        self.extractor = extractors.pop()

    def load(self, images: list[str], features: bool) -> list[Regions]:
        loaded: dict[str, Regions] = {}
        for number in {self._places[image][0] for image in images}:
            words = self._labels[number]
            with h5py.File(self.paths[number], locking=False, rdcc_nbytes=0) as file:
                boxes, vectors, labels = file["boxes"], file["features"], file.get("labels")
                for image in {image for image in images if self._places[image][0] == number}:
                    _, first, width, height = self._places[image]
                    rows = slice(first, first + self.counts[image])
                    loaded[image] = Regions(
                        width,
                        height,
                        boxes[rows],
                        vectors[rows] if features else np.empty((self.counts[image], 0), np.float32),
                        [(words[name], words[attribute]) for name, attribute in labels[rows].tolist()]
                        if words
                        else None,
                    )
        return [loaded[image] for image in images]


def write_regions(path: Path, extractor: str, regions: Iterable[tuple[str, Regions]]) -> None:
    """Streams (image id, regions) pairs into a region file. `extractor` names what made them."""
    sizes: dict[str, tuple[float, float]] = {}
    counts: list[int] = []
    words = {"": 0}
    # Through its own driver or its chunk cache, HDF5 crashes the process when the disk fills up.
    with Path(path).open("wb+") as stream, h5py.File(stream, "w", rdcc_nbytes=0) as file:
        file.attrs.update(format=REGION_FORMAT, extractor=extractor)
        columns: dict[str, h5py.Dataset] = {}
        for image, each in regions:
            if problem := "it occurs twice" if image in sizes else each.problem():
                raise NmnError(f"image {image!r}: {problem}")
            rows: dict[str, np.ndarray] = {
                "boxes": np.asarray(each.boxes, np.float32),
                "features": np.asarray(each.features, np.float32),
            }
            if each.labels is not None:
                rows["labels"] = np.array(
                    [[words.setdefault(w, len(words)) for w in pair] for pair in each.labels], "i4"
                )
            for name, values in rows.items():
                size = values.shape[1]
                if not counts:
                    columns[name] = file.create_dataset(
                        name, (0, size), values.dtype, maxshape=(None, size), chunks=(256, size)
                    )
                if len(rows) != len(columns) and counts or size != columns[name].shape[1]:
                    raise NmnError(f"image {image!r}: its features or labels differ in size from the first image's")
                columns[name].resize(len(columns[name]) + len(values), axis=0)
                columns[name][-len(values) :] = values
            sizes[image] = (each.width, each.height)
            counts.append(len(each.boxes))
        if not counts:
            raise NmnError("it holds no images")
        tables = {
            "images": np.array(list(sizes), h5py.string_dtype()),
            "sizes": np.array(list(sizes.values()), np.float32),
            "counts": np.array(counts, np.int32),
            "label_words": np.array(list(words), h5py.string_dtype()),
        }
        # A dataset that is dropped before its file closes writes out its buffer where h5py cannot report a failure.
        columns |= {name: file.create_dataset(name, data=table) for name, table in tables.items()}
