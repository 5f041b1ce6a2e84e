"""Regions are extracted once, stored once, and the same from any number of processes."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from nmn_core.api.extracting import extract_features
from nmn_core.api.run import train
from nmn_core.base.files import files_in
from nmn_core.data.region_files import RegionFiles
from plugin_tools import plugin_text

PATCHES = """
    import numpy as np
    from nmn_core import Extractor, Regions
    class Patches(Extractor):
        batch_size, picture_side = 3, 100
        def regions(self, picture, boxes=None):
            box = [0, 0, picture.width / 2, picture.height]
            return Regions(*picture.size, [box], [[*np.asarray(picture).mean(axis=(0, 1)) / 255, picture.height / 100]])
        def batch(self, pictures, boxes):
            with open(__file__ + ".log", "a") as log:
                print(len(pictures), file=log)
            return super().batch(pictures, boxes)
    """
OPTIONS = {"extractor": "patches", "features": "fasttext", "encoder": "local", "epochs": 1, "device": "cpu"}


@pytest.fixture
def batches(site, tmp_path, monkeypatch):
    """The sizes of those that the extractor has been given."""
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))
    site.load_text("patches", plugin_text('ExtractorSpec(name="patches", extractor=Patches)', code=PATCHES))
    return lambda: list(map(int, (site.folder / "patches.py.log").read_text().split()))


@pytest.fixture
def photographs(demo_copy):
    (demo_copy / "regions.h5").unlink()
    return demo_copy


def test_asking_about_some_pictures_extracts_and_copies_nothing(batches, nmn, photographs, tmp_path):
    run = train(tmp_path / "run", data=photographs, settings=OPTIONS)
    assert sum(batches()) == 48 and max(batches()) == 3
    before = {file for file in files_in(tmp_path / "cache") if file.suffix in (".npz", ".h5")}
    outcome = nmn("explain", run.path, "--limit", 30, "--out", tmp_path / "page.html")
    file = photographs / "images" / "test-3.png"
    assert run.ask(file, "Is there a star?").answers == run.ask("test-3", "Is there a star?").answers
    assert sum(batches()) == 48 and "Extracting" not in outcome.err and outcome.code == 0
    assert {file for file in files_in(tmp_path / "cache") if file.suffix in (".npz", ".h5")} == before


def test_a_damaged_picture_in_the_cache_is_extracted_again(batches, photographs, tmp_path):
    run = train(tmp_path / "run", data=photographs, settings=OPTIONS)
    report = run.evaluate()
    for file in (tmp_path / "cache").glob("extracted-*/*.npz"):
        file.write_bytes(file.read_bytes()[:100])
    assert run.evaluate() == report and sum(batches()) == 48 + 8


def test_ask_takes_a_picture_from_python(batches, photographs, tmp_path):
    run, file = train(tmp_path / "run", data=photographs, settings=OPTIONS), photographs / "images" / "test-3.png"
    forms = [file, file.read_bytes(), Image.open(file), np.asarray(Image.open(file))]
    assert len({str(run.ask(each, "What color is the star?").answers) for each in forms}) == 1


def test_a_training_picture_that_was_saved_again_is_seen_data(batches, photographs, tmp_path):
    run = train(tmp_path / "run", data=photographs, settings=OPTIONS)
    other = shutil.copytree(photographs, tmp_path / "other")
    for file in (other / "images").iterdir():
        picture = Image.open(file)
        picture.resize((picture.width * 3 // 4, picture.height * 3 // 4)).save(file.with_suffix(".jpg"), quality=60)
        file.unlink()
    assert "trained on 36 of these 40" in run.evaluate("train", other)["seen"]
    assert run.evaluate("test", other)["seen"] is None


def test_a_reduced_jpeg_keeps_its_size_and_boxes(batches, tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (1600, 800), "red").save(tmp_path / "images" / "large.jpg")
    extract_features(tmp_path / "images", tmp_path / "regions.h5", extractor="patches")
    (regions,) = RegionFiles([tmp_path / "regions.h5"]).read(["large"])
    assert (regions.width, regions.height, regions.boxes.tolist()) == (1600, 800, [[0, 0, 800, 800]])
    assert regions.features[0, -1] == 1  # It was decoded 100 pixels high.


def test_two_processes_write_the_file_that_one_does(batches, site, photographs, tmp_path, monkeypatch):
    extract_features(photographs / "images", tmp_path / "one.h5", extractor="patches")
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "empty"))
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "-m", "nmn_cli"]
    command = ["features", "extract", photographs / "images", "--extractor", "patches", "--device", "cpu", "--json"]
    plugin, out = ["--plugin", site.folder / "patches.py"], ["--out", tmp_path / "two.h5"]
    finished = subprocess.run([*launch, *plugin, *command, *out], capture_output=True, text=True, timeout=200)
    assert json.loads(finished.stdout)["images"] == 48, finished.stderr
    assert (tmp_path / "two.h5").read_bytes() == (tmp_path / "one.h5").read_bytes()
