"""Inputs of GQA's size, made by repeating real programs and scene graphs. Features and weights are random."""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from nmn_core import Regions, write_regions
from nmn_core.kit import json_entries, quiet_transformers
from nmn_schemas import question_tokens

REGIONS = 36
ANSWERS = 1842
QUESTIONS_PER_IMAGE = 12  # GQA's balanced training set has 13


def read_questions(folder: Path, most: int = 20_000) -> list[dict]:
    files = sorted(folder.rglob("train_balanced_questions.json")) + sorted(folder.rglob("val_balanced_questions.json"))
    records = [record for file in files for _, record in islice(json_entries(file), most)]
    np.random.default_rng(0).shuffle(records)
    return records


def read_graphs(folder: Path) -> dict[str, dict]:
    return {image: graph for file in sorted(folder.rglob("*_sceneGraphs.json")) for image, graph in json_entries(file)}


def random_regions(random: np.random.Generator, size: int, width: float = 640, height: float = 480) -> Regions:
    corners = np.sort(random.uniform(0, 1, (REGIONS, 2, 2)), axis=1).reshape(REGIONS, 4) * ([width, height] * 2)
    return Regions(width, height, corners.astype(np.float32), random.random((REGIONS, size), np.float32))


def write_object(path: Path, entries) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number, (key, value) in enumerate(entries):
            file.write(f'{"," if number else "{"}"{key}": {json.dumps(value)}')
        file.write("}")


def write_gqa(folder: Path, records: list[dict], count: int, feature_size: int, graphs: dict | None = None) -> None:
    """`count` questions in GQA's layout. With `graphs`, each image is a copy of a real one, with its questions."""
    folder.mkdir(parents=True)
    images = -(-count // QUESTIONS_PER_IMAGE)
    if graphs:
        by_image = defaultdict(list)
        for record in records:
            if record["imageId"] in graphs:
                by_image[record["imageId"]].append(record)
        originals = list(islice(cycle(by_image), images))
        stream = (each for original in originals for each in islice(cycle(by_image[original]), QUESTIONS_PER_IMAGE))
        write_object(folder / "train_sceneGraphs.json", enumerate(graphs[original] for original in originals))
        sizes = [(graphs[original]["width"], graphs[original]["height"]) for original in originals]
    else:
        stream, sizes = _with_all_answers(islice(cycle(records), count)), [(640, 480)] * images
    questions = (record | {"imageId": str(number // QUESTIONS_PER_IMAGE)} for number, record in enumerate(stream))
    write_object(folder / "train_balanced_questions.json", islice(enumerate(questions), count))
    random = np.random.default_rng(0)
    regions = ((str(image), random_regions(random, feature_size, *size)) for image, size in enumerate(sizes))
    write_regions(folder / "regions.h5", "random", regions)


def _with_all_answers(records):
    """Spreads the names that are asked for over as many answers as full GQA has."""
    records = list(records)
    naming = [each["semantic"][-1]["argument"] == "name" for each in records]
    kept = {each["answer"] for each, named in zip(records, naming, strict=True) if not named}
    names = cycle(f"thing {number}" for number in range(ANSWERS - len(kept)))
    return [each | {"answer": next(names)} if named else each for each, named in zip(records, naming, strict=True)]


def write_lxmert(folder: Path, records: list[dict], **sizes) -> None:
    """A randomly initialised LXMERT, of the published size unless `sizes` say otherwise. Each word is one piece."""
    transformers = quiet_transformers()
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "thing",
        *"0123456789",
        *(f"##{digit}" for digit in range(10)),
    ]
    words += [token for each in records for token in question_tokens(f"{each.get('question', '')} {each['answer']}")]
    transformers.BertTokenizerFast(
        vocab={word: index for index, word in enumerate(dict.fromkeys(words))}
    ).save_pretrained(folder)
    transformers.LxmertModel(transformers.LxmertConfig(**sizes)).save_pretrained(folder)


def tsv_row(regions: Regions, names: Sequence[str] = (), attributes: Sequence[str] = ()) -> bytes:
    """A row of LXMERT's table, after the image's id. The detector is sure of the labels that the lists have."""
    labels = []
    columns = zip(*(regions.labels or [("", "")] * len(regions.boxes)), strict=True)
    for words, known in zip(columns, (names, attributes), strict=True):
        labels.append(np.int64([known.index(word) if word else 0 for word in words]))
        labels.append(np.float32([word != "" for word in words]))
    *labels, boxes, features = (base64.b64encode(each) for each in (*labels, regions.boxes, regions.features))
    return b"\t".join([b"%d\t%d" % (regions.height, regions.width), *labels, b"%d" % REGIONS, boxes, features]) + b"\n"


def write_tsv(path: Path, gigabytes: float) -> None:
    row = tsv_row(random_regions(np.random.default_rng(0), 2048))
    with path.open("wb") as file:
        for image in range(int(gigabytes * 1e9 / len(row))):
            file.write(b"%d\t" % image + row)
