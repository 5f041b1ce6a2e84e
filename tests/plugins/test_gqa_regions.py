import base64
import gzip
import json
import multiprocessing
import pickle
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from gqa_files import tsv_row, write_json, write_small

from nmn_core import Regions, load_data, train, write_regions
from nmn_plugins.datasets.gqa.regions import find_regions
from nmn_schemas import NmnError

IMAGES = ["000", "001", "002", "003"]
BOXES = np.float32([[10, 10, 190, 40], [0, 40, 200, 90], [5, 5, 20, 20]])
FEATURES = dict(zip(IMAGES, np.random.default_rng(1).random((4, 3, 8), np.float32), strict=True))
TRAINING = {"features": "fasttext", "encoder": "local", "epochs": 1, "nmn.width": 16, "device": "cpu"}
QUESTIONS_TSV = "index\timage\tquestion\tanswer\n1\tQUJD\tWhat is it?\tcup\n"


@pytest.fixture
def small(tmp_path):
    return write_small(tmp_path)


@pytest.fixture
def bare(small):
    """Without region features."""
    (small / "vg_gqa_obj36.tsv").unlink()
    return small


def opened(root, splits):
    return find_regions(root, splits, None, None).open()


def read(root, **options):
    source = load_data(root, **options).dataset.regions(["train"])
    return source.extractor, source.read(IMAGES)


def assert_read_as_written(root, extractor, **options):
    preview = load_data(root, **options).dataset.preview_regions(["train"])
    assert preview[:4] == (extractor, 8, 3, 4)
    found, regions = read(root, **options)
    assert found == extractor
    for image, each in zip(IMAGES, regions, strict=True):
        assert (each.width, each.height) == (200, 100)
        assert np.array_equal(each.boxes, BOXES) and np.array_equal(each.features, FEATURES[image])


def six_columns(images=IMAGES, spell=bytes.decode):
    rows = (
        [image, "200", "100", "3", *(spell(base64.b64encode(each)) for each in (BOXES, FEATURES[image]))]
        for image in images
    )
    return "".join("\t".join(row) + "\r\n" for row in rows).encode()


def write_npz(folder, arrays=lambda x: {"x": x, "bbox": BOXES, "width": 200, "height": 100}, suffix=".npz"):
    folder.mkdir(parents=True)
    for image, features in FEATURES.items():
        np.savez_compressed(folder / f"{image}{suffix}", **arrays(features))


def write_hdf5(folder):
    info = {"width": 200, "height": 100, "objectsNum": 3, "idx": 0}
    write_json(folder / "gqa_objects_info.json", {image: info | {"file": int(image)} for image in IMAGES})
    for image, features in FEATURES.items():
        with h5py.File(folder / f"gqa_objects_{int(image)}.h5", "w") as file:
            file.update(features=[features], bboxes=[BOXES])


def ask_about(root, split, image):
    record = json.loads((root / "questions1.2" / "train_balanced_questions.json").read_text())["00"]
    write_json(root / "questions1.2" / f"{split}_balanced_questions.json", {"9": record | {"imageId": image}})


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "files",
    [
        {"bottom_up.tsv": six_columns()},
        {"features/bottom_up.tsv.gz": gzip.compress(six_columns())},
        {"by_python_3.tsv": six_columns(spell=str)},
        {"quoted.tsv": six_columns(spell=lambda field: f'"{field.decode()}"').replace(b"\t3\t", b'\t"3.0"\t')},
        {"header.tsv": b"image_id\timage_w\timage_h\tnum_boxes\tboxes\tfeatures\n" + six_columns()},
        {"gqa.tsv.0": six_columns(IMAGES[:1]), "gqa.tsv.1": six_columns(IMAGES[1:])},
        {"gqa.tsv.0": six_columns(IMAGES[:1]), "gqa.tsv": six_columns()},
    ],
    ids=lambda files: "+".join(files),
)
def test_bottom_up_attentions_table_has_the_width_first(bare, files):
    for name, content in files.items():
        (bare / name).parent.mkdir(exist_ok=True)
        (bare / name).write_bytes(content)
    assert_read_as_written(bare, "bottom-up-tsv")
    assert_read_as_written(bare, "bottom-up-tsv", regions=bare / name)


@pytest.mark.parametrize(
    "arrays",
    [
        lambda x: {"x": x, "bbox": BOXES, "width": 200, "height": 100},
        lambda x: {"x": x.T, "bbox": BOXES, "num_bbox": 3, "image_w": 200, "image_h": 100},
        lambda x: {"features": x.astype(float), "boxes": BOXES.astype(int), "img_w": [200], "img_h": [100]},
        lambda x: {"x": [*x, 0 * x[0]], "bbox": [*BOXES, [0] * 4], "num_boxes": 3, "width": 200, "height": 100},
    ],
    ids=["openvqa", "transposed", "other names", "padded"],
)
def test_a_folder_of_npz_is_read_and_one_of_grids_is_not(bare, arrays):
    write_npz(bare / "feats" / "gqa-frcn", arrays, ".jpg.npz")
    write_npz(bare / "feats" / "gqa-grid", lambda x: {"x": x})
    assert_read_as_written(bare, "npz")
    assert_read_as_written(bare, "npz", regions=bare / "feats" / "gqa-frcn")


def test_nothing_in_an_npz_is_unpickled(bare, tmp_path):
    trap = np.array(Trap(tmp_path / "sprung"))
    write_npz(bare / "frcn", lambda x: {"x": x, "bbox": BOXES, "image_w": 200, "image_h": 100, "info": trap})
    assert_read_as_written(bare, "npz")
    np.savez(bare / "frcn" / "001.npz", x=FEATURES["001"], bbox=trap, width=200, height=100)
    with pytest.raises(NmnError, match=r"001.npz is not .* as plain numbers"):
        read(bare)
    assert not (tmp_path / "sprung").exists()


def test_every_bad_npz_is_named(bare):
    write_npz(bare / "frcn")
    (bare / "frcn" / "001.npz").write_bytes((bare / "frcn" / "000.npz").read_bytes()[:-30])
    (bare / "frcn" / "002.npz").write_bytes(pickle.dumps({}))
    with pytest.raises(NmnError, match="001.npz is cut short.*002.npz seems to be a pickle"):
        read(bare)


def test_training_reads_npz(bare, tmp_path):
    write_npz(bare / "frcn")
    run = train(tmp_path / "run", settings=TRAINING | {"data": bare})
    assert (run.record.extractor, run.evaluate("train")["questions"]) == ("npz", 4)


@pytest.mark.parametrize(
    "content", [QUESTIONS_TSV, "1\t2\t3\t4\tIs it six columns wide?\tyes\n", ""], ids=["questions", "six", "empty"]
)
def test_a_tsv_of_something_else_is_left_alone(small, nmn, content):
    (small / "GQA_Benchmark.tsv").write_text(content)
    assert nmn("data", "check", small, "--json").json["problems"] == []


def test_what_is_not_read_is_named_where_there_is_nothing_else(bare, nmn):
    with zipfile.ZipFile(bare / "vg_gqa_obj36.zip", "w") as archive:
        archive.writestr("vg_gqa_imgfeat/vg_gqa_obj36.tsv", "")
    with pytest.raises(NmnError, match="obj36.zip seems to be a zip archive.*Unpack it"):
        read(bare)
    write_npz(bare / "uniter", lambda x: {"features": x, "norm_bb": BOXES / 200})
    with pytest.raises(NmnError, match="npz holds features, norm_bb, and nmn reads .*write_regions"):
        read(bare)
    (bare / "seven.tsv").write_bytes(six_columns().replace(b"\r", b"\tAAAA"))
    outcome = nmn("data", "check", bare)
    assert outcome.code == 1 and outcome.out.count("with 7 columns") == 1 and "damaged" not in outcome.out


def test_the_file_that_regions_names_is_the_one_read(small, tmp_path):
    write_hdf5(small / "objects")
    (small / "objects" / "mine.txt").write_bytes(six_columns())
    assert_read_as_written(small, "bottom-up-tsv", regions=small / "objects" / "mine.txt")
    for name in ("gqa_objects_mine.h5", "mine.hdf5"):
        regions = ((image, Regions(200, 100, BOXES, features)) for image, features in FEATURES.items())
        write_regions(small / "objects" / name, "mine", regions)
        assert_read_as_written(small, "mine", regions=small / "objects" / name)
    assert_read_as_written(small, "gqa-objects", regions=small / "objects" / "gqa_objects_2.h5")
    (small / "objects" / "questions.tsv").write_text(QUESTIONS_TSV)
    (small / "objects" / "features.pkl").write_bytes(pickle.dumps(FEATURES))
    write_npz(tmp_path / "frcn")
    refused = {
        small / "objects" / "questions.tsv": "a table of something else, with 4 columns",
        small / "objects" / "features.pkl": "seems to be a pickle",
        small / "sceneGraphs": "has no region features for train",
        tmp_path / "frcn" / "000.npz": "Give --regions its folder",
    }
    for path, message in refused.items():
        with pytest.raises(NmnError, match=message):
            read(small, regions=path)


def test_two_sets_of_features_for_one_image_need_a_choice(small):
    rows = (tsv_row(image, 200, 100, BOXES, features) for image, features in FEATURES.items())
    (small / "own_detector.tsv").write_text("".join(rows))
    with pytest.raises(NmnError, match="own_detector.tsv and .* have different features for '000'.*--regions"):
        read(small)
    for name in ("r101", "r152"):
        write_npz(small / "feats" / name)
    with pytest.raises(NmnError, match="both hold the image '000'"):
        read(small, regions=small / "feats")


@pytest.mark.parametrize("zipped", [False, True])
def test_a_preview_imports_nothing(bare, zipped):
    random = np.random.default_rng(0)
    boxes = np.tile(BOXES, (4, 1))
    rows = (tsv_row(f"{n:03}", 200, 100, boxes, random.random((12, 512), np.float32)) for n in reversed(range(90)))
    content = "".join(rows).encode()
    (bare / "vg_gqa_obj36.tsv").write_bytes(gzip.compress(content, 1) if zipped else content)
    dataset = load_data(bare).dataset
    for _ in range(2):
        preview = dataset.preview_regions(["train"])
        assert preview[:3] == ("lxmert-tsv", 512, 12) and preview.images == pytest.approx(90, rel=0.05)
        assert preview.cache_bytes == pytest.approx(90 * 12 * 512 * 4, rel=0.1)
    dataset.regions(["train"])
    assert dataset.preview_regions(["train"]).cache_bytes == 0


def refusal_before_any_step(nmn, root):
    outcome = nmn("train", "--data", root, "--features", "fasttext", "--encoder", "local", "--out", root / "run")
    assert outcome.code == 1 and "Plan" not in outcome.err and "Importing" not in outcome.err
    return outcome.err


def test_a_missing_testdev_table_shows_before_any_step(small, nmn):
    ask_about(small, "testdev", "n161313")
    assert "no regions for the images of testdev, such as 'n161313'" in refusal_before_any_step(nmn, small)
    (small / "vg_gqa_obj36.tsv").rename(small / "train_obj36.tsv")
    assert "no region features for testdev" in refusal_before_any_step(nmn, small)
    (small / "gqa_testdev_obj36.tsv").write_text("<!DOCTYPE html><title>Forbidden</title>")
    assert "gqa_testdev_obj36.tsv seems to be a web page" in refusal_before_any_step(nmn, small)


def test_a_missing_or_short_shard_shows_before_any_step(small, nmn):
    write_hdf5(small / "objects")
    shard = small / "objects" / "gqa_objects_3.h5"
    shard.write_bytes(shard.read_bytes()[:-50])
    assert "gqa_objects_3.h5 is cut short" in refusal_before_any_step(nmn, small)
    shard.unlink()
    assert "gqa_objects_3.h5 is missing" in refusal_before_any_step(nmn, small)


def test_hdf5_and_tsv_give_the_same_rows(samples, tmp_path):
    folder = samples / "gqa-objects-h5" / "objects"
    sharded, table = (opened(samples / name, ["testdev"]) for name in ("gqa-objects-h5", "gqa-sample"))
    info = json.loads((folder / "gqa_objects_info.json").read_text())
    with h5py.File(tmp_path / "gqa_objects.h5", "w") as merged:
        for name in ("features", "bboxes"):
            merged[name] = [
                h5py.File(folder / f"gqa_objects_{each['file']}.h5")[name][each["idx"]] for each in info.values()
            ]
    write_json(
        tmp_path / "gqa_objects_merged_info.json",
        {image: each | {"index": row} for row, (image, each) in enumerate(info.items())},
    )
    images = list(info)
    for source in (sharded, opened(tmp_path, ["testdev"]), pickle.loads(pickle.dumps(sharded))):
        for image, ours, theirs in zip(images, source.read(images), table.read(images), strict=True):
            count = info[image]["objectsNum"]
            assert (ours.width, ours.height, len(ours.boxes)) == (theirs.width, theirs.height, count)
            assert np.array_equal(ours.boxes, theirs.boxes[:count])
            assert np.array_equal(ours.features, theirs.features[:count])


@pytest.mark.parametrize("zipped", [False, True])
def test_a_tsv_that_is_cut_short(small, zipped):
    path = small / "vg_gqa_obj36.tsv"
    content = gzip.compress(path.read_bytes()) if zipped else path.read_bytes()
    path.unlink()
    path.with_suffix(".tsv.gz" if zipped else ".tsv").write_bytes(content[:-20])
    with pytest.raises(NmnError, match=r"vg_gqa_obj36.tsv.*Download"):
        load_data(small).dataset.regions(["train"])


def test_a_tsv_is_imported_row_by_row(tmp_path):
    boxes, features = np.tile(np.float32([0, 0, 50, 50]), (36, 1)), np.ones((36, 2048), np.float32)
    table = tmp_path / "vg_gqa_obj36.tsv"
    table.write_text("".join(tsv_row(str(image), 200, 100, boxes, features) for image in range(100)))
    tracemalloc.start()
    source = opened(tmp_path, ["train"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(source.counts) == 100 and peak < table.stat().st_size / 4


def test_a_tsv_that_the_disk_has_no_room_for_is_refused_at_once(tmp_path):
    with (tmp_path / "vg_gqa_obj36.tsv").open("wb") as file:
        boxes, features = np.float32([[0, 0, 50, 50]]), np.ones((1, 8), np.float32)
        file.write("".join(tsv_row(str(image), 200, 100, boxes, features) for image in range(10)).encode())
        file.truncate(2 * shutil.disk_usage(tmp_path).free)  # It is sparse.
    with pytest.raises(NmnError, match="vg_gqa_obj36.tsv needs .* GB free.*NMN_CACHE"):
        opened(tmp_path, ["train"])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_the_rows_that_their_parent_does(samples, method):
    source = opened(samples / "gqa-objects-h5", ["testdev"])
    images = [[image] for image in source.counts]
    expected = [source.read(each)[0].features for each in images]
    with multiprocessing.get_context(method).Pool(2) as pool:
        found = pool.map(source.read, images, chunksize=1)
    assert all(np.array_equal(ours.features, theirs) for (ours,), theirs in zip(found, expected, strict=True))


def test_a_tsv_with_windows_lines_and_a_trailing_tab(small):
    path = small / "vg_gqa_obj36.tsv"
    clean = load_data(small).dataset.regions(["train"]).read(["000", "003"])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\t\r\n\r\n"))
    untidy = load_data(small).dataset.regions(["train"]).read(["000", "003"])
    assert all(np.array_equal(ours.features, theirs.features) for ours, theirs in zip(untidy, clean, strict=True))


def test_check_names_every_bad_row_of_a_tsv(small, nmn):
    boxes, features = np.float32([[10, 10, 190, 40]]), np.ones((1, 8), np.float32)
    rows = [("000", boxes, features * np.nan), ("001", boxes, features), ("002", boxes * 9, features)]
    text = "".join(tsv_row(image, 200, 100, *arrays) for image, *arrays in [*rows, rows[1], rows[1]])
    (small / "vg_gqa_obj36.tsv").write_text(text[:-9])
    printed = nmn("data", "check", small).out
    causes = ["1, image '000': its features", "3, image '002': the box", "4, image '001': it occurs", "5 is damaged"]
    assert all(f"line {cause}" in printed for cause in causes)
