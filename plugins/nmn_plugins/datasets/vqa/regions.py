"""Finds the region features of VQA's pictures, whose ids are either the pictures' names or COCO's bare numbers."""

from pathlib import Path

from nmn_core import Regions, RegionSource
from nmn_plugins.datasets.vqa.records import IMAGE_DIGITS

_BOTTOM_UP = "_resnet101_faster_rcnn_genome"


def region_files(folder: Path, picture_sets: list[str]) -> list[Path]:
    """The files of the first kind that is there: our own, LXMERT's, or bottom-up-attention's with 36 boxes or more."""
    labelled = [not name.startswith("test") for name in picture_sets]
    with_36 = ["trainval*" if is_labelled else name for name, is_labelled in zip(picture_sets, labelled, strict=True)]
    # Karpathy's three splits cut across train2014 and val2014.
    adaptive = [name for name in picture_sets if name.startswith("test")]
    adaptive += ["karpathy_train", "karpathy_val", "karpathy_test"] if any(labelled) else []
    kinds = [
        ["regions.h5"],
        [f"{name}_regions.h5" for name in picture_sets],
        [f"{name}_obj36.tsv" for name in picture_sets],
        [f"{name}{_BOTTOM_UP}_36.tsv" for name in dict.fromkeys(with_36)],
        [f"{name}{_BOTTOM_UP}.tsv" for name in adaptive],
    ]
    return next(filter(None, (_present(folder, names) for names in kinds)), [])


def _present(folder: Path, names: list[str]) -> list[Path]:
    """A table's first shard stands for them all."""
    patterns = ("{}", "*/{}", "{}.0", "*/{}.0")
    found = ([path for each in patterns for path in sorted(folder.glob(each.format(name)))] for name in names)
    return [paths[0] for paths in found if paths]


def number_of(image: str) -> str:
    """The 42 of COCO_val2014_000000000042."""
    return str(int(image[-IMAGE_DIGITS:]))


class ByPictureName(RegionSource):
    """Regions that are stored under bare numbers. COCO gives no number twice, so any set's prefix may go before one."""

    def __init__(self, source: RegionSource, prefixes: list[str]) -> None:
        self.source = source
        self.extractor, self.files = source.extractor, source.files
        self._stored_as = {
            prefix + stored.zfill(IMAGE_DIGITS) if stored.isdecimal() else stored: stored
            for stored in source.counts
            for prefix in prefixes
        }
        self.counts = {image: source.counts[stored] for image, stored in self._stored_as.items()}

    def load(self, images: list[str], features: bool) -> list[Regions]:
        return self.source.load([self._stored_as[image] for image in images], features)

    @property
    def key(self) -> object:
        return self.source.key
