"""Writes every file of GQA's download, and LXMERT's tables, under their real names and with made-up content."""

from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path

import h5py
import numpy as np
from made_up_gqa import COLORS, FEATURE_SIZE, NAMES, Picture, question
from PIL import Image, ImageDraw
from workloads import tsv_row, write_object

# Per split: images, balanced questions and all questions, as published.
SIZES = {
    "train": (72_140, 943_000, 14_305_356),
    "val": (10_234, 132_062, 2_011_853),
    "testdev": (398, 12_578, 172_174),
    "test": (2_987, 95_336, 1_340_048),
    "challenge": (1_590, 50_726, 713_449),
}
ALL_IMAGES = 148_854  # Those that no question asks about have features too.
WITH_GRAPHS = ("train", "val")
WITH_ANSWERS = ("train", "val", "testdev")
QUESTION_SHARDS = 10
FEATURE_SHARDS = 16
PADDED_REGIONS = 100


def write_download(root: Path, scale: float) -> set[str]:
    """Returns the ids that a submission must have."""
    root.mkdir(parents=True)
    numbers = count()

    def pictures(amount: int, prefix: str) -> list[Picture]:
        return [Picture(f"{prefix}{2_300_000 + n}", n) for n in islice(numbers, max(2, round(amount * scale)))]

    images = {split: pictures(sizes[0], "" if split in WITH_GRAPHS else "n") for split, sizes in SIZES.items()}
    unasked = pictures(ALL_IMAGES - sum(sizes[0] for sizes in SIZES.values()), "")
    every_image = [*chain(*images.values()), *unasked]
    for split in WITH_GRAPHS:
        write_object(root / f"{split}_sceneGraphs.json", ((each.id, each.graph()) for each in images[split]))
    _write_tables(root / "vg_gqa_imgfeat", every_image, images["testdev"])
    _write_objects(root / "objects", every_image)
    _write_grids(root / "spatial", every_image)
    _write_pictures(root / "images", every_image)
    (root / "readme.txt").write_text("Made-up data in the layout of GQA.\n", encoding="utf-8")
    return _write_questions(root, images, scale)


def _questions(split: str, pictures: list[Picture], scale: float) -> Iterator[tuple[str, dict]]:
    """All the split's questions, the same on every call. The balanced ones come first."""
    place = list(SIZES).index(split)
    random = np.random.default_rng(place)
    balanced, total = (max(2, round(size * scale)) for size in SIZES[split][1:])
    for number in range(total):
        identifier = f"0{place}{number:08}"
        record = question(pictures[number % len(pictures)], random) | {"isBalanced": number < balanced}
        entailed = f"0{place}{(number + len(pictures)) % total:08}"
        record |= {"entailed": [entailed], "equivalent": [identifier]}
        yield identifier, record if split in WITH_ANSWERS else _unanswered(record)


def _unanswered(record: dict) -> dict:
    return {key: record[key] for key in ("isBalanced", "question", "imageId")}


def _write_questions(root: Path, images: dict[str, list[Picture]], scale: float) -> set[str]:
    def questions(split: str) -> Iterator[tuple[str, dict]]:
        return _questions(split, images[split], scale)

    for split in SIZES:
        balanced = (entry for entry in questions(split) if entry[1]["isBalanced"])
        write_object(root / f"{split}_balanced_questions.json", balanced)
        if split != "train":
            write_object(root / f"{split}_all_questions.json", questions(split))
    (shards := root / "train_all_questions").mkdir()
    training = questions("train")
    for shard in range(QUESTION_SHARDS):
        part = islice(training, int(SIZES["train"][2] * scale) // QUESTION_SHARDS + 1)
        write_object(shards / f"train_all_questions_{shard}.json", part)
    for split in WITH_GRAPHS:
        write_object(root / f"{split}_choices.json", ((key, _choices(record)) for key, record in questions(split)))
    submitted = [split for split in SIZES if split != "train"]
    entries = ((key, _unanswered(record)) for split in submitted for key, record in questions(split))
    write_object(root / "submission_all_questions.json", entries)
    return {key for split in submitted for key, _ in questions(split)}


def _choices(record: dict) -> dict:
    kind = next(answers for answers in (COLORS, NAMES, ["yes", "no"]) if record["answer"] in answers)
    return {"valid": kind, "plausible": kind}


def _write_tables(folder: Path, pictures: list[Picture], testdev: list[Picture]) -> None:
    folder.mkdir()
    for kind, words in {"objects": NAMES, "attributes": COLORS}.items():
        (folder / f"{kind}_vocab.txt").write_text("\n".join(words) + "\n", encoding="utf-8")
    for name, listed in {"vg_gqa_obj36.tsv": pictures, "gqa_testdev_obj36.tsv": testdev}.items():
        with (folder / name).open("wb") as file:
            file.writelines(f"{each.id}\t".encode() + tsv_row(each.regions(), NAMES, COLORS) for each in listed)


def _shards(folder: Path, kind: str, pictures: list[Picture], info: dict) -> Iterator[tuple[h5py.File, list[Picture]]]:
    """Opens each of the uneven shards in turn, and then writes their index, with `info` for each image."""
    folder.mkdir()
    places = {}
    for shard, rows in enumerate(np.array_split(np.random.default_rng(0).permutation(len(pictures)), FEATURE_SHARDS)):
        places |= {pictures[row].id: {"file": shard, "idx": place} for place, row in enumerate(rows)}
        with h5py.File(folder / f"gqa_{kind}_{shard}.h5", "w") as file:
            yield file, [pictures[row] for row in rows]
    write_object(folder / f"gqa_{kind}_info.json", ((key, info.get(key, {}) | place) for key, place in places.items()))


def _write_objects(folder: Path, pictures: list[Picture]) -> None:
    info = {}
    for file, held in _shards(folder, "objects", pictures, info):
        features = file.create_dataset("features", (len(held), PADDED_REGIONS, FEATURE_SIZE), np.float32)
        boxes = file.create_dataset("bboxes", (len(held), PADDED_REGIONS, 4), np.float32)
        for row, picture in enumerate(held):
            regions = picture.regions()
            # GQA's detector is not LXMERT's: it finds a varying number of regions, and describes them otherwise.
            kept = [place for place, (name, _) in enumerate(regions.labels) if name or place > picture.number % 20]
            features[row, : len(kept)] = regions.features[kept, ::-1]
            boxes[row, : len(kept)] = regions.boxes[kept]
            info[picture.id] = {"width": picture.width, "height": picture.height, "objectsNum": len(kept)}


def _write_grids(folder: Path, pictures: list[Picture]) -> None:
    """nmn does not read them, and must not trip over them."""
    for file, held in _shards(folder, "spatial", pictures, {}):
        file.create_dataset("features", (len(held), FEATURE_SIZE, 7, 7), np.float32)


def _write_pictures(folder: Path, pictures: list[Picture]) -> None:
    folder.mkdir()
    for picture in pictures:
        canvas = Image.new("RGB", (picture.width, picture.height), "gray")
        for thing in picture.things:
            x, y, w, h = thing.box
            ImageDraw.Draw(canvas).rectangle((x, y, x + w, y + h), thing.color)
        canvas.save(folder / f"{picture.id}.jpg")
