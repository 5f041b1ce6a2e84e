"""Hugging Face's layouts, as its own library writes and reads them."""

import io
import json
import subprocess
import sys

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from nmn_core import load_data
from nmn_schemas import NmnError


def png(width):
    """Pictures are told apart by their widths."""
    Image.new("RGB", (width, 2)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_metadata(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = datasets.Dataset.from_list(records)
    {".csv": table.to_csv, ".jsonl": table.to_json, ".parquet": table.to_parquet}[path.suffix](path)


def questions(widths, names=None, **columns):
    pictures = [{"bytes": png(width), "path": name} for width, name in zip(widths, names or [None] * 99, strict=False)]
    columns = {"image": pictures, "question": ["Which?"] * len(widths)} | (columns or {"answer": ["cup"] * len(widths)})
    return datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())


def to_parquet(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.to_parquet(path)


def widths_by_split(given):
    data = load_data(given)
    return {split: [data.dataset.picture(x.image).width for x in data.examples(split)] for split in data.splits}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("layout", ["{}", "data/{}", "{}2014"])
def test_an_image_folder_reads_as_the_library_reads_it(tmp_path, suffix, layout):
    root = tmp_path / "set"
    names = ["0001.png", "cats/0001.png", "images/b.png", "0001.png"]
    for first, split in [(1, "train"), (11, "validation"), (21, "test")]:
        folder = root / layout.format(split)
        for width, name in enumerate(names[:3], first):
            write(folder / name, png(width))
        records = [{"file_name": name, "question": "Which?", "answer": ["cup", "cup", "mug"]} for name in names]
        write_metadata(folder / f"metadata.{suffix}", records)
    theirs = datasets.load_dataset("imagefolder", data_dir=root, cache_dir=tmp_path / "cache")
    expected = {split.replace("idation", ""): [row["image"].width for row in rows] for split, rows in theirs.items()}
    assert widths_by_split(root) == expected
    example = next(load_data(root).examples("val"))
    assert (example.answer, example.answers) == ("cup", ("cup", "cup", "mug"))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train/1.png", "valid/1.png", "data/test/2.png"], {"train": [1], "val": [2], "test": [3]}),
        (["a.png", "images/b.png", "cats/c.png"], {"train": [1, 2, 3]}),
    ],
)
def test_one_metadata_file_may_serve_the_whole_folder(tmp_path, names, expected):
    for width, name in enumerate(names, 1):
        write(tmp_path / name, png(width))
    write_metadata(tmp_path / "metadata.jsonl", [{"file_name": x, "question": "Which?", "answer": 2} for x in names])
    data = load_data(tmp_path, {} if len(expected) > 1 else {"table.test_share": 0})
    assert {
        split: [data.dataset.picture(x.image).width for x in data.examples(split)] for split in data.splits
    } == expected


def test_a_picture_keeps_its_name_unless_another_has_it_too(tmp_path):
    for split, names in {"train": ["a.png", "b.png"], "test": ["b.png"]}.items():
        write_metadata(tmp_path / split / "metadata.csv", [{"file_name": x, "question": "Which?"} for x in names])
    data = load_data(tmp_path)
    assert [x.image for split in data.splits for x in data.examples(split)] == ["test/b", "a", "train/b"]


def test_a_bad_line_of_metadata_is_named_and_the_rest_is_read(tmp_path, nmn):
    write(tmp_path / "test/a.png", png(1))
    good = json.dumps({"file_name": "a.png", "question": "Which?", "answer": "cup"})
    write(tmp_path / "test/metadata.jsonl", f"{good}\n\n{good[:-1]}\n[1]\n".encode())
    problems = json.loads(nmn("data", "check", tmp_path, "--json").out)["problems"]
    assert [problem.split(", ")[1][:6] for problem in problems] == ["line 3", "line 4"]


@pytest.mark.parametrize(
    "paths",
    [
        [
            "data/train-00000-of-00002.parquet",
            "data/train-00001-of-00002.parquet",
            "data/validation-00000-of-00001.parquet",
        ],
        ["train-00000-of-00002-0a1b.parquet", "train-00001-of-00002-2c3d.parquet", "dev-00000-of-00001-4e5f.parquet"],
        ["default/train/0000.parquet", "default/train/0001.parquet", "default/validation/0000.parquet"],
        ["vqa_train_0.parquet", "vqa_train_1.parquet", "vqa_val.parquet"],
    ],
)
def test_shards_join_and_a_repeated_picture_is_one_image(tmp_path, paths):
    for path, widths in zip(paths, [[1, 2, 1], [2, 3], [4]], strict=True):
        to_parquet(questions(widths, ["image.png"] * 3), tmp_path / path)
    assert widths_by_split(tmp_path) == {"train": [1, 2, 1, 2, 3], "val": [4]}
    data = load_data(tmp_path)
    assert len(data.questions("train").images) == 3
    assert data.dataset.estimate("train") == 5


def test_a_shard_may_name_any_split_and_two_subsets_need_a_choice(tmp_path):
    to_parquet(questions([1]), tmp_path / "en/testmini-00000-of-00001.parquet")
    assert widths_by_split(tmp_path) == {"testmini": [1]}
    to_parquet(questions([2]), tmp_path / "zh/testmini-00000-of-00001.parquet")
    with pytest.raises(NmnError, match="both hold questions. Give --data the folder"):
        widths_by_split(tmp_path)


def test_vqa_v2_keeps_its_ids_and_each_labellers_answer(tmp_path):
    votes = [{"answer": answer, "answer_confidence": "yes", "answer_id": 1} for answer in ["red"] * 8 + ["pink"] * 2]
    for split, answers in {"validation": votes, "test": None}.items():
        table = questions([len(split)], question_id=[420], image_id=[len(split)], answers=[answers])
        table = table.add_column("multiple_choice_answer", [answers and "red"])
        to_parquet(table, tmp_path / f"data/{split}-00000-of-00001.parquet")
    data = load_data(tmp_path)
    example = next(data.examples("val"))
    assert (example.id, example.image, example.answer) == ("420", "10", "red")
    assert data.dataset.credit(example, "pink") == pytest.approx(0.6)
    assert next(data.examples("test")).answer is None


def test_class_labels_become_their_names(tmp_path):
    table = questions([1, 2, 3], label=[1, 0, -1]).cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    to_parquet(table, tmp_path / "test.parquet")
    assert [each.answer for each in load_data(tmp_path).examples("test")] == ["yes", "no", None]


def test_choices_in_a_list_are_named_by_their_index(tmp_path):
    table = questions([1, 2], choices=[["cup", "1-Jan"]] * 2, correct_choice_idx=[1, 0])
    to_parquet(table, tmp_path / "test.parquet")
    assert [(x.options, x.answer) for x in load_data(tmp_path).examples("test")] == [
        (("cup", "1-jan"), "1-jan"),
        (("cup", "1-jan"), "cup"),
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {"image": [png(7)]},
        {"images": [[{"bytes": png(7), "path": None}]]},
        {"image": ["images/1.jpg"], "decoded_image": [{"bytes": png(7), "path": None}]},
        {"image_1": [{"bytes": png(7), "path": None}], "image_2": pa.nulls(1, pa.struct({"bytes": pa.binary()}))},
        {"image": pa.array([{"path": "pictures/a.png"}], pa.struct({"bytes": pa.binary(), "path": pa.string()}))},
        {"image": ["pictures/a.png"], "embedding": [b"\0\1"]},
    ],
)
def test_the_picture_is_found_in_whichever_column_holds_it(tmp_path, columns):
    write(tmp_path / "pictures/a.png", png(7))
    pq.write_table(pa.table({"question": ["Which?"], **columns}), tmp_path / "test.parquet")
    assert widths_by_split(tmp_path) == {"test": [7]}


@pytest.mark.parametrize(("pictures", "message"), [([], "it has no image"), ([png(1), png(2)], "it has 2 pictures")])
def test_a_row_needs_exactly_one_picture(tmp_path, pictures, message):
    pq.write_table(pa.table({"question": ["Which?"] * 2, "images": [[png(1)], pictures]}), tmp_path / "test.parquet")
    with pytest.raises(NmnError, match=f"test.parquet, row 2: {message}"):
        widths_by_split(tmp_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: whole[:200], "cut short"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_shard_that_did_not_download_is_named(tmp_path, capsys, spoil, message):
    to_parquet(questions([1]), first := tmp_path / "data/train-00000-of-00002.parquet")
    assert widths_by_split(tmp_path) == {"train": [1]}
    assert "has only 1 of the 2 shards" in capsys.readouterr().err
    write(tmp_path / "data/train-00001-of-00002.parquet", spoil(first.read_bytes()))
    with pytest.raises(NmnError, match=f"00001-of-00002.parquet.*{message}"):
        widths_by_split(tmp_path)


def test_pictures_stream_even_from_one_large_row_group(tmp_path):
    pictures = [np.random.default_rng(seed).bytes(200_000) for seed in range(400)]
    table = pa.table({"image": pictures, "question": ["Which?"] * len(pictures)})
    pq.write_table(table, path := tmp_path / "test.parquet", write_batch_size=8)
    script = (
        "import sys, tracemalloc, pyarrow; from nmn_core import load_data; data = load_data(sys.argv[1]); data.splits;"
        "tracemalloc.start(); assert len(list(data.examples('test'))) == 400;"
        "print(tracemalloc.get_traced_memory()[1] + pyarrow.default_memory_pool().max_memory())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script, tmp_path])) < path.stat().st_size / 2


def test_objects_of_the_library_are_read_as_they_are_filtered_and_split(tmp_path):
    whole = questions([1, 2, 3, 4]).with_transform(lambda batch: batch)
    parts = datasets.DatasetDict(train=whole.select([3, 0]), validation=whole.select([1]), hard=whole.select([2]))
    assert widths_by_split(parts) == {"train": [4, 1], "val": [2], "hard": [3]}
    assert sorted(sum(widths_by_split(whole).values(), [])) == [1, 2, 3, 4]
    with pytest.raises(NmnError, match="Apply it with `map`"):
        load_data(whole.with_transform(lambda batch: batch | {"question": ["Other?"] * len(batch["question"])}))
    with pytest.raises(NmnError, match="without streaming"):
        load_data(questions([1]).to_iterable_dataset())


def test_an_object_that_links_to_files_follows_them(tmp_path):
    linked = datasets.Dataset.from_dict({"image": [str(tmp_path / "a.png")], "question": ["Which?"]})
    for width in (1, 20):
        write(tmp_path / "a.png", png(width))
        assert widths_by_split(linked.cast_column("image", datasets.Image())) == {"test": [width]}
