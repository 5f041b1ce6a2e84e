"""Small files in GQA's layouts."""

import base64
import json

import numpy as np


def step(operation, argument="", *dependencies):
    return {"operation": operation, "argument": argument, "dependencies": list(dependencies)}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


def tsv_row(image, width, height, boxes, features):
    ids, scores = np.zeros(len(boxes), np.int64), np.ones(len(boxes), np.float32)
    arrays = [
        base64.b64encode(np.ascontiguousarray(each)).decode() for each in (ids, scores, ids, scores, boxes, features)
    ]
    return "\t".join([image, str(height), str(width), *arrays[:4], str(len(boxes)), *arrays[4:]]) + "\n"


def write_small(tmp_path):
    """Four images in the download's folders, with a path that has a space and an accent."""
    root = tmp_path / "my données"
    random = np.random.default_rng(0)
    cup = {
        "name": "cup",
        "x": 10,
        "y": 10,
        "w": 400,
        "h": 30,
        "attributes": ["red"],
        "relations": {"0": {"name": "on", "object": "02"}},
    }
    table = {"name": "table", "x": 0, "y": 40, "w": 200, "h": 50, "attributes": [], "relations": []}
    write_json(
        root / "sceneGraphs" / "train_sceneGraphs.json",
        {f"00{n}": {"width": 200, "height": 100, "objects": {"01": cup, "02": table}} for n in range(4)},
    )
    semantic = [step("select", "table (02)"), step("relate", "_,on,s (01)", 0), step("query", "name", 1)]
    questions = {
        f"0{n}": {"imageId": f"00{n}", "question": "What is on the table?", "answer": "cup", "semantic": semantic}
        for n in range(4)
    }
    write_json(root / "questions1.2" / "train_balanced_questions.json", questions)
    for shard in range(2):
        write_json(
            root / "questions1.2" / "train_all_questions" / f"train_all_questions_{shard}.json",
            dict(list(questions.items())[shard::2]),
        )
    boxes = np.array([[10, 10, 190, 40], [0, 40, 200, 90]], np.float32)
    (root / "vg_gqa_obj36.tsv").write_text(
        "".join(tsv_row(f"00{n}", 200, 100, boxes, random.random((2, 8), np.float32)) for n in range(4))
    )
    return root
