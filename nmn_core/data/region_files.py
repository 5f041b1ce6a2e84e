"""Our file format for regions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from nmn_core.base.arrays import starts
from nmn_core.base.file_kinds import file_kind, refuse_other_kind
from nmn_core.base.files import atomic, check_format
from nmn_core.data.regions import Regions, RegionSource
from nmn_schemas import NmnError, cause_of, normal_id

REGION_FORMAT = 1
_WANTED = "a region file of its own"
_CONVERT = "Pass each image's boxes and features to `nmn_core.write_regions`, as docs/data.md shows."


class RegionFiles(RegionSource):
    """One or more files from `write_regions`. `origins` are the user's files, where these are imported copies."""

    def __init__(self, paths: list[Path], origins: list[Path] | None = None) -> None:
        self.paths, self.files = paths, origins or paths
        self.counts = {}
        self._places: dict[str, tuple[int, int, float, float]] = {}  # file, first row, width, height
        self._labels: list[list[str]] = []
        extractors = set()
        for number, path in enumerate(paths):
            if not path.is_file():
                raise NmnError(f"{path} is not a file. Give --regions {_WANTED}.")
            refuse_other_kind(path, _WANTED, ("an HDF5 file",), _CONVERT)
            try:
                with h5py.File(path, locking=False) as file:
                    if not {"format", "extractor"} & set(file.attrs):
                        listed = ", ".join(islice(file, 4))
                        raise NmnError(
                            f"{path} seems to be another tool's HDF5 file, with {listed}, "
                            f"and nmn reads {_WANTED} here. {_CONVERT}"
                        )
                    check_format(path, int(file.attrs["format"]), REGION_FORMAT)
                    _check_shapes(file)
                    extractors.add(str(file.attrs["extractor"]))
                    images, counts = file["images"].asstr()[:].tolist(), file["counts"][:]
                    places = zip(starts(counts).tolist(), file["sizes"][:].tolist(), strict=False)
                    self._labels.append(file["label_words"].asstr()[:].tolist() if "labels" in file else [])
            except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
                if not file_kind(path) and path.stat().st_size:
                    raise NmnError(f"{path} is not an HDF5 file, and nmn reads {_WANTED} here. {_CONVERT}") from error
                raise NmnError(f"{path} is not a whole nmn region file: {cause_of(error)}. Write it again.") from error
            if len(set(images)) < len(images):
                raise NmnError(f"{path} lists an image twice. Write it again with each image once.")
            self.counts |= dict(zip(images, counts.tolist(), strict=True))
            self._places |= {image: (number, row, *size) for image, (row, size) in zip(images, places, strict=True)}
        if len(extractors) > 1:
            raise NmnError(f"{self} come from different extractors: {sorted(extractors)}. Pick one with --regions.")
        self.extractor = extractors.pop()

    @contextmanager
    def _opened(self, number: int) -> Iterator[h5py.File]:
        try:
            with h5py.File(self.paths[number], locking=False, rdcc_nbytes=0) as file:
                yield file
        except (OSError, KeyError, IndexError) as error:
            raise NmnError(f"{self.paths[number]} is damaged: {cause_of(error)}. Write it again.") from error

    def load(self, images: list[str], features: bool) -> list[Regions]:
        loaded: dict[str, Regions] = {}
        for number in {self._places[image][0] for image in images}:
            words = self._labels[number]
            with self._opened(number) as file:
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


def _check_shapes(file: h5py.File) -> None:
    """Rows are found by counting, so one too many or too few would give every later image another's regions."""
    counts = file["counts"][:]
    if counts.ndim != 1 or counts.dtype.kind not in "iu" or not counts.size or counts.min() < 0:
        raise ValueError("`counts` must hold a whole number for each image")
    images, regions = len(counts), int(counts.sum())
    wanted = {
        "images": (images,),
        "sizes": (images, 2),
        "boxes": (regions, 4),
        "features": (regions, max(1, *file["features"].shape[-1:])),
    } | ({"labels": (regions, 2)} if "labels" in file else {})
    for name, shape in wanted.items():
        if file[name].shape != shape:
            raise ValueError(f"`{name}` has the shape {file[name].shape}, where `counts` calls for {shape}")
        if name != "images" and file[name].dtype.kind not in ("iu" if name == "labels" else "iuf"):
            raise ValueError(f"`{name}` holds {file[name].dtype}")


def write_regions(path: Path, extractor: str, regions: Iterable[tuple[str, Regions]]) -> None:
    """Streams (image id, regions) pairs into a region file. `extractor` names what made them."""
    sizes: dict[str, tuple[float, float]] = {}
    counts: list[int] = []
    words = {"": 0}
    # Through its own driver or its chunk cache, HDF5 crashes the process when the disk fills up.
    with atomic(Path(path)) as scratch, scratch.open("wb+") as stream, h5py.File(stream, "w", rdcc_nbytes=0) as file:
        file.attrs.update(format=REGION_FORMAT, extractor=extractor)
        columns: dict[str, h5py.Dataset] = {}
        for identifier, each in regions:
            image = normal_id(identifier)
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
