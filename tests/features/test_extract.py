"""`nmn features extract`, and the way from it through `nmn train` to `nmn ask`."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig, ResNetModel

from nmn_core import RegionFiles, load_run, train
from nmn_core.api.extracting import extract_features
from nmn_core.data.regions import overlaps
from nmn_core.kit import JsonlLayout
from nmn_schemas import Example, parse_program

RESNET = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}
COLORS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
BOXES = [[10, 10, 50, 40], [60, 20, 110, 70]]
PROGRAM = "QueryAttr[color](Select[block])"
ORIENTATION = 0x0112


def save_backbone(folder, seed):
    torch.manual_seed(seed)
    ResNetModel(ResNetConfig(**RESNET)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("resnet"), 0)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_layers": 1, "decoder_layers": 1}
    config = DetrConfig(backbone_config=ResNetConfig(**RESNET, out_features=["stage4"]), init_std=0.3, **sizes)
    DetrForObjectDetection(config).save_pretrained(folder := tmp_path_factory.mktemp("detr"))
    return folder


def block(color):
    picture = Image.new("RGB", (120, 80), "white")
    picture.paste(color, BOXES[0])
    return picture


def write_boxes(path, names):
    path.write_text("".join(json.dumps({"image": name, "boxes": BOXES}) + "\n" for name in names))
    return path


def read(path):
    source = RegionFiles([path])
    return dict(zip(source.counts, source.read(list(source.counts)), strict=True))


@pytest.fixture
def album(tmp_path):
    """A `jsonl` dataset of pictures, with a file of their boxes and no regions yet."""
    folder, examples = tmp_path / "my photós", []
    (folder / "images").mkdir(parents=True)
    for number, color in enumerate([*COLORS] * 3):
        block(COLORS[color]).save(folder / "images" / f"{number}.png")
        examples.append(Example(str(number), str(number), "What color is the block?", parse_program(PROGRAM), color))
    JsonlLayout(folder).write("train", examples, [])
    write_boxes(folder / "boxes.jsonl", range(len(examples)))
    return folder


def trained(album):
    return train(album / "run", data=album, features="fasttext", encoder="local", epochs=1, device="cpu")


def test_a_picture_file_gets_the_very_regions_that_training_saw(nmn, album, detector, backbone, tmp_path):
    models = ("--detector", detector, "--backbone", backbone, "--max-regions", 4)
    report = nmn("features", "extract", album / "images", "--out", album / "regions.h5", *models, "--json").json
    assert report["images"] == 9 and {len(each.boxes) for each in read(album / "regions.h5").values()} == {4}
    run = trained(album)
    by_id, other = (nmn("ask", run.path, image, "--program", PROGRAM, "--json").json for image in ("1", "2"))
    picture = shutil.copy(album / "images" / "1.png", tmp_path)
    moved = shutil.move(run.path, tmp_path / "run")
    shutil.rmtree(album)  # A picture file needs none of the training data.
    assert nmn("ask", moved, picture, "--program", PROGRAM, "--json").json == by_id
    assert by_id["steps"] != other["steps"]
    assert "Leave out --boxes" in nmn("ask", moved, picture, "--program", PROGRAM, "--boxes", picture).err


def test_a_run_takes_only_its_own_extractor(nmn, album, tmp_path):
    weights, boxes = save_backbone(tmp_path / "resnet", 1), album / "boxes.jsonl"
    extract_features(album / "images", album / "regions.h5", boxes, backbone=str(weights))
    run = trained(album)
    ask = ("ask", run.path, album / "images" / "1.png", "--program", PROGRAM, "--json")
    assert nmn(*ask, "--boxes", boxes).json == nmn("ask", run.path, "1", *ask[3:]).json
    assert "Give --boxes" in nmn(*ask).err

    save_backbone(weights, 2)
    assert "has changed since" in nmn(*ask, "--boxes", boxes).err
    extract_features(album / "images", album / "other.h5", boxes, backbone=str(weights))
    assert "Another extractor's features" in nmn("ask", run.path, "1", *ask[3:], "--regions", album / "other.h5").err

    later = load_run(run.path).record
    later.extractor = later.extractor.replace('"format":2', '"format":3')
    run.folder.record.write_text(later.model_dump_json())
    assert "Upgrade nmn" in nmn(*ask, "--boxes", boxes).err


def test_grey_transparent_and_rotated_pictures_read_as_a_viewer_shows_them(backbone, tmp_path):
    plain, exif = block((90, 90, 90)), Image.Exif()
    exif[ORIENTATION] = 6
    clear = Image.new("RGBA", plain.size, (255, 0, 0, 0))
    clear.paste((90, 90, 90, 255), BOXES[0])
    plain.save(tmp_path / "plain.png")
    plain.convert("L").save(tmp_path / "grey.PNG")
    Image.fromarray(np.asarray(plain.convert("L")).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    plain.quantize().save(tmp_path / "palette.png")
    plain.convert("CMYK").save(tmp_path / "print.tif")
    clear.save(tmp_path / "clear.png")
    plain.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    plain.rotate(180).save(tmp_path / "other.png")
    (tmp_path / "._plain.png").write_bytes(b"left by macOS")
    names = ["plain", "grey", "deep", "palette", "print", "clear", "turned", "other"]
    extract_features(tmp_path, tmp_path / "out.h5", write_boxes(tmp_path / "b.jsonl", names), backbone=str(backbone))
    regions = read(tmp_path / "out.h5")
    assert {(each.width, each.height) for each in regions.values()} == {(120, 80)}
    assert [name for name in names if np.array_equal(regions[name].features, regions["plain"].features)] == names[:-1]


def test_coco_and_untidy_lines_give_the_same_boxes(backbone, tmp_path):
    block("red").save(tmp_path / "cafe\u0301 1.png")
    coco = {
        "annotations": [{"image_id": 7.0, "bbox": [x, y, right - x, low - y], "area": 1} for x, y, right, low in BOXES],
        "images": [{"id": "7", "file_name": "C:\\photos\\café 1.png", "width": 120, "height": 80}],
    }
    line = {"note": "", "boxes": [list(map(str, box)) for box in BOXES], "image": " café 1.PNG "}
    for name, text in {"coco.JSON": json.dumps(coco, indent=1), "b.jsonl": f"\n{json.dumps(line)}\n\n"}.items():
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
        extract_features(tmp_path, tmp_path / "out.h5", tmp_path / name, backbone=str(backbone), overwrite=True)
        assert read(tmp_path / "out.h5")["café 1"].boxes.tolist() == BOXES


@pytest.mark.parametrize(
    "line, said",
    [
        ('{"image": "a", "boxes": [[10, 10, 50]]}', "line 1"),
        ('{"image": "a", "boxes": [[10, 10, 50, NaN]]}', "finite"),
        ('{"image": "a", "boxes": [[60, 20, 50, 50]]}', "left, top, right, bottom"),
        ('{"image": "a", "boxes": [[0.1, 0.1, 0.5, 0.5]]}', "fractions"),
        ('{"image": "a", "boxes": [[10, 10, 500, 40]]}', "outside the 120 x 80"),
        ('{"image": "a", "boxes": [[10, 10, 50, 40]], "width": 80, "height": 120}', "for a 80 x 120 picture"),
        ('{"image": "b", "boxes": [[10, 10, 50, 40]]}', "no boxes for a.png"),
        ('{"image": "a", "boxes": []}\n{"image": "a.png", "boxes": []}', "twice"),
    ],
)
def test_bad_boxes_are_refused(nmn, tmp_path, line, said):
    block("red").save(tmp_path / "a.png")
    (tmp_path / "b.jsonl").write_text(line)
    outcome = nmn("features", "extract", tmp_path, "--boxes", tmp_path / "b.jsonl", "--out", tmp_path / "out.h5")
    assert outcome.code == 1 and said in outcome.err and "b.jsonl" in outcome.err


def test_bad_folders_and_models_are_refused_and_earlier_output_stays(nmn, album, backbone):
    images, out = album / "images", album / "regions.h5"
    out.write_text("earlier")

    def refusal(folder, *options):
        outcome = nmn("features", "extract", folder, "--out", out, *options)
        assert outcome.code == 1 and out.read_text() == "earlier"
        return outcome.err

    assert "--overwrite" in refusal(images)
    assert "no pictures" in refusal(album, "--overwrite")
    assert "holds a resnet model" in refusal(images, "--overwrite", "--detector", backbone, "--backbone", backbone)
    (images / "cut.png").write_bytes((images / "0.png").read_bytes()[:120])
    (images / "empty.jpg").touch()
    listed = refusal(images, "--overwrite")
    assert "2 of 11" in listed and "cut.png" in listed and "empty.jpg" in listed
    shutil.copy(images / "0.png", images / "0.jpg")
    assert "both have the id '0'" in refusal(images, "--overwrite")


def test_the_published_detector_finds_the_objects_of_a_rotated_photograph(samples, backbone, tmp_path):
    gqa, exif = samples / "gqa-sample", Image.Exif()
    exif[ORIENTATION] = 8
    Image.open(gqa / "images" / "2391748.jpg").rotate(-90, expand=True).save(tmp_path / "tennis.jpg", exif=exif)
    extract_features(tmp_path, tmp_path / "out.h5", backbone=str(backbone))
    regions = read(tmp_path / "out.h5")["tennis"]
    found = {name: box for (name, _), box in reversed(list(zip(regions.labels, regions.boxes, strict=True)))}
    objects = json.loads((gqa / "val_sceneGraphs.json").read_text())["2391748"]["objects"].values()
    true = {each["name"]: [each["x"], each["y"], each["x"] + each["w"], each["y"] + each["h"]] for each in objects}
    assert overlaps(found["tennis racket"][None], np.array([true["racket"]])) > 0.5
    assert (overlaps(regions.boxes, regions.boxes) > 0.75).sum() == len(regions.boxes)  # No duplicates.


def test_a_stopped_extraction_goes_on(tmp_path, backbone, monkeypatch):
    count, seen = 6, []
    (tmp_path / "images").mkdir()
    for number in range(count):
        block((number, 0, 0)).save(tmp_path / "images" / f"{number}.png")
    boxes = write_boxes(tmp_path / "boxes.jsonl", range(count))

    def extract(name):
        extract_features(tmp_path / "images", tmp_path / name, boxes, backbone=str(backbone))
        return read(tmp_path / name)

    def stop_at_the_fourth(module, inputs):
        if type(module).__name__ == "ResNetEmbeddings" and len(inputs[0]) == len(BOXES):
            seen.append(module)
            if len(seen) == 4:
                raise KeyboardInterrupt

    whole = extract("whole.h5")
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))
    with torch.nn.modules.module.register_module_forward_pre_hook(stop_at_the_fourth):
        with pytest.raises(KeyboardInterrupt):
            extract("resumed.h5")
        assert not (tmp_path / "resumed.h5").exists()
        resumed = extract("resumed.h5")
    assert len(seen) == count + 1
    assert list(resumed) == list(whole)
    assert all(np.array_equal(resumed[image].features, each.features) for image, each in whole.items())
