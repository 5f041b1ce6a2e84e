import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from conftest import sets
from nmn_core import Hardware, Regions, load_data, train, write_regions
from nmn_core.features.pretrained import quiet_transformers
from nmn_core.kit.backbone import Backbone
from nmn_core.teaching.teacher import Teacher
from nmn_schemas import NmnError, Scene, format_program

CPU = Hardware("cpu", "float32")
OBJECTS = [
    ("cube", "red", "metal", "large", 100, 200),
    ("sphere", "red", "rubber", "small", 240, 150),
    ("sphere", "blue", "rubber", "small", 380, 100),
]


def scene(name):
    objects = [
        {"shape": shape, "color": color, "material": material, "size": size}
        | {"pixel_coords": [x, y, 10.5], "3d_coords": [0, 0, 0.7 if size == "large" else 0.35]}
        for shape, color, material, size, x, y in OBJECTS
    ]
    earlier, later = [[], [0], [0, 1]], [[1, 2], [2], []]
    relationships = {"left": earlier, "right": later, "front": earlier, "behind": later}
    return {"image_filename": f"{name}.png", "image_index": 77, "objects": objects, "relationships": relationships}


def steps(text, key="function"):
    """Steps such as "filter_color:red 0", where the numbers are inputs."""
    listed = [step.split() for step in text.split(",")]
    return [
        {key: name.partition(":")[0], "value_inputs": name.split(":")[1:], "inputs": list(map(int, inputs))}
        for name, *inputs in listed
    ]


CUBE = "scene, filter_shape:cube 0, unique 1"
COUNTS = "scene, filter_color:red 0, count 1, scene, filter_shape:cube 3, count 4"
RED, CUBES = "FilterAttr[red](AllObjects)", "FilterAttr[cube](AllObjects)"
CASES = [
    (f"{CUBE}, query_color 2", "red", f"QueryAttr[color]({CUBES})"),
    (f"{CUBE}, relate:right 2, count 3", 2, f"Count(RelateSub[to the right of]({CUBES}))"),
    (f"{CUBE}, relate:front 2, exist 3", False, f"AnswerLogic(Exist(RelateSub[in front of]({CUBES})))"),
    (f"{CUBE}, same_color 2, count 3", "1", f"Count(RelateAttr[color]({CUBES}))"),
    (f"{COUNTS}, greater_than 2 5", True, f"AnswerLogic(CountMore({RED}, {CUBES}))"),
    (f"{COUNTS}, less_than 2 5", "no", f"AnswerLogic(CountLess({RED}, {CUBES}))"),
    (f"{COUNTS}, equal_integer 2 5", "no", f"AnswerLogic(CountEqual({RED}, {CUBES}))"),
    (f"{COUNTS}, union 1 4, count 6", 2, f"Count(Union({RED}, {CUBES}))"),
    (f"{COUNTS}, intersect 1 4, count 6", 1, f"Count(Fusion({RED}, {CUBES}))"),
    (
        f"{CUBE}, query_size 2, scene, filter_color:blue 4, unique 5, query_size 6, equal_size 3 7",
        "no",
        f"AnswerLogic(Same[size]({CUBES}, FilterAttr[blue](AllObjects)))",
    ),
    (
        "scene, filter_color:red 0, filter_size:small 1, unique 2, relate:right 3, unique 4, query_color 5",
        "blue",
        f"QueryAttr[color](RelateSub[to the right of](FilterAttr[small]({RED})))",
    ),
]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")


def write_split(root, split, images=2):
    names = [f"CLEVR_{split}_{10 * number:06}" for number in range(images)]
    asked = [(name, case) for name in names for case in CASES]
    questions = [
        {"question_index": index, "image_filename": f"{name}.png", "question": f"Question {index}?"}
        | {"program": steps(program, ("function", "type")[index % 2]), "answer": answer}
        for index, (name, (program, answer, _)) in enumerate(asked)
    ]
    write(root / "questions" / f"CLEVR_{split}_questions.json", {"questions": questions})
    write(root / "scenes" / f"CLEVR_{split}_scenes.json", {"scenes": list(map(scene, names))})
    (root / "images" / split).mkdir(parents=True)
    picture = Image.new("RGBA", (480, 320), "gray")
    for _, color, _, _, x, y in OBJECTS:
        ImageDraw.Draw(picture).circle((x, y), 20, color)
    for name in names:
        picture.save(root / "images" / split / f"{name}.png", compress_level=1)


def edit(path, change):
    content = json.loads(path.read_text(encoding="utf-8"))
    change(content)
    write(path, content)


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "mes données" / "CLEVR_v1.0"
    write_split(folder, "train", 3)
    write_split(folder, "val")
    return folder


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """A small ResNet in a folder, as a user would bring one."""
    transformers, folder = quiet_transformers(), tmp_path_factory.mktemp("resnet")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4, 8, 12, 16], depths=[1] * 4, layer_type="basic"
    )
    transformers.ResNetModel(config).save_pretrained(folder)
    return str(folder)


def wrong_answers(data, split):
    teacher, scenes = Teacher(data.modules), data.scenes(split)
    examples = list(data.examples(split))
    assert all(example.program for example in examples)
    return [e.id for e in examples if teacher.execute(e.program, Scene(scenes[e.image]), {})[-1] != e.answer], examples


def test_every_function_converts_and_gives_the_answer(root):
    wrong, examples = wrong_answers(load_data(root), "val")
    assert [format_program(example.program) for example in examples[: len(CASES)]] == [case[2] for case in CASES]
    assert not wrong
    assert (examples[-1].id, examples[-1].image) == ("21", "CLEVR_val_000010")


@pytest.mark.parametrize(("split", "count"), [("train", 544), ("val", 840)])
def test_symbolic_bodies_answer_every_real_question(samples, split, count):
    wrong, examples = wrong_answers(load_data(samples / "clevr-sample"), split)
    assert (wrong, len(examples)) == ([], count)


def test_files_as_people_save_them_read_the_same(root):
    data = load_data(root)
    clean = list(data.examples("val")), list(data.dataset.scenes("val"))
    for path in root.glob("*/CLEVR_val_*.json"):
        text = json.dumps(json.loads(path.read_text()) | {"extra": 1}, indent=1, sort_keys=True)
        for word in ("red", "cube", "right", "count", "filter_color", "no"):
            text = text.replace(f'"{word}"', f'" {word.title()} "')
        path.write_text(text.replace("\n", "\r\n\r\n"), encoding="utf-8-sig")
    assert (list(data.examples("val")), list(data.dataset.scenes("val"))) == clean


def test_cogent_trains_on_a_and_reports_b(tmp_path):
    for split in ("trainA", "valA", "valB"):
        write_split(tmp_path / "CLEVR_CoGenT_v1.0", split)
    data = load_data(tmp_path)
    assert (data.splits, data.train_splits, data.report_split) == (["trainA", "valA", "valB"], ["trainA"], "valB")
    assert data.dataset.picture("CLEVR_valB_000010").mode == "RGB"


def test_humans_share_the_scenes_and_have_no_programs(root):
    asked = {"image_filename": "CLEVR_val_000010.png", "question": "How many balls?", "answer": "2"}
    write(root.parent / "CLEVR-Humans" / "CLEVR-Humans-val.json", {"questions": [asked, asked]})
    data = load_data(root.parent)
    assert (data.splits, data.train_splits) == (["humans-val", "train", "val"], ["train"])
    assert [(each.id, each.program, each.answer) for each in data.examples("humans-val")] == [
        ("0", None, "2"),
        ("1", None, "2"),
    ]
    assert "CLEVR_val_000010" in data.scenes("humans-val")


def test_more_question_sets_are_splits_with_the_scenes_and_regions_of_their_images(root, resnet, nmn):
    val, training = (json.loads((root / f"questions/CLEVR_{n}_questions.json").read_text()) for n in ("val", "train"))
    write(root / "questions/and_mat_spa_val.json", val)
    write(root / "questions/CLEVR_closure_questions.json", {"questions": training["questions"][-2:]})
    write(root / "CLOSURE-master/mixed.json", {"questions": [val["questions"][0], training["questions"][1]]})
    write(root / "questions/vocab.json", {"question_token_to_idx": {"questions": 0}})
    splits = nmn("data", "check", root, "--json", *sets({"clevr.backbone": resnet})).json["splits"]
    graphs = {name: split["scene_graphs"] for name, split in splits.items()}
    assert graphs == {"and_mat_spa_val": 2, "closure": 3, "mixed": 5, "train": 3, "val": 2}
    assert all(split["teacher_accuracy"] == split["coverage"]["matched"] == 1 for split in splits.values())
    data = load_data(root, {"clevr.backbone": resnet})
    assert (data.train_splits, data.report_split) == (["train"], "val")
    assert data.dataset.regions(["and_mat_spa_val"]).files == data.dataset.regions(["val"]).files


def test_the_plan_knows_the_regions_before_they_are_extracted(root, resnet):
    dataset = load_data(root, {"clevr.backbone": resnet}).dataset
    before = dataset.preview_regions(["train"])
    assert before[1:4] == (24, 3, 3) and before.cache_bytes > 0
    assert dataset.preview_regions(["train"]) == before
    dataset.regions(["train"])
    assert dataset.preview_regions(["train"]) == before._replace(cache_bytes=0)
    assert dataset.estimate("train") == 3 * len(CASES)


def test_check_names_every_bad_record(root, resnet, nmn):
    def spoil(content):
        questions = content["questions"]
        questions[0]["program"] = steps("scene, filter_colour:red 0")
        questions[1]["program"] = steps("scene, count 5")
        questions[2]["program"] = steps(f"{CUBE}, query_size 2, equal_color 3 3")
        questions[3]["program"] = steps(CUBE)
        del questions[4]["image_filename"]
        questions[6]["question_index"] = 5
        questions[7] = None

    edit(root / "questions/CLEVR_val_questions.json", spoil)
    edit(root / "scenes/CLEVR_val_scenes.json", lambda c: c["scenes"][1]["relationships"]["left"][0].append(9))
    edit(root / "scenes/CLEVR_val_scenes.json", lambda c: c["scenes"][0]["objects"][0].update(pixel_coords=[900, 2, 9]))
    write(root / "questions/CLEVR_train_questions.json", {"info": {}})
    outcome = nmn("data", "check", root, "--json", *sets({"clevr.backbone": resnet}))
    problems = "\n".join(json.loads(outcome.out)["problems"])
    assert outcome.code == 1
    for expected in (
        "CLEVR_val_questions.json, questions[0]: CLEVR has no function 'filter_colour'",
        "questions[1]: step 1 (count) takes step 5",
        "questions[2]: equal_color compares two steps of query_color",
        "questions[3]: the program must end in answer",
        "questions[4]: the field 'image_filename' is missing",
        "the question id '5' occurs twice",
        "scenes[0]: the object at 900, 2 is outside",
        "questions[7]: it is not a JSON object",
        "scenes[1]: `relationships` names object 9",
        "CLEVR_train_questions.json has no questions",
    ):
        assert expected in problems


def test_regions_come_from_geometry_and_follow_the_pictures(root, resnet):
    def read():
        return load_data(root, {"clevr.backbone": resnet}).dataset.regions(["val"]).read(["CLEVR_val_000010"])[0]

    regions = read()
    assert np.allclose(regions.boxes[0], [100 - 45.5, 200 - 45.5, 100 + 45.5, 200 + 45.5])
    own, whole = np.split(regions.features, 2, axis=1)
    assert own.shape == (3, 12) and (whole == whole[0]).all() and not np.allclose(own[1], own[2])
    path = root / "images/val/CLEVR_val_000010.png"
    Image.new("RGB", (480, 320), "green").save(path)
    assert not np.allclose(read().features, regions.features)
    Image.new("RGB", (320, 240)).save(path)
    with pytest.raises(NmnError, match="--set clevr.width=320"):
        read()
    path.unlink()
    with pytest.raises(NmnError, match="'CLEVR_val_000010', which is not in images/val"):
        read()


def test_a_region_file_replaces_the_geometry(root, tmp_path):
    shutil.rmtree(root / "images")
    assert load_data(root).dataset.regions(["val"]) is None
    found = Regions(480, 320, np.array([[1, 2, 30, 40]]), np.ones((1, 5)))
    write_regions(tmp_path / "found.h5", "my detector", [("CLEVR_val_000000", found)])
    assert load_data(root, regions=tmp_path / "found.h5").dataset.regions(["val"]).extractor == "my detector"


def test_backbone_is_named_by_its_weights_and_never_random(resnet, tmp_path):
    backbone, copy = Backbone(resnet, CPU), shutil.copytree(resnet, tmp_path / "copy")
    assert backbone.grids(torch.zeros(2, 3, 64, 96, dtype=torch.uint8)).shape == (2, 12, 4, 6)
    assert Backbone(str(copy), CPU).extractor == backbone.extractor
    edit(copy / "config.json", lambda config: config.update(depths=[2] * 4))
    with pytest.raises(NmnError, match="cannot be loaded: it lacks"):
        Backbone(str(copy), CPU).grids(torch.zeros(1, 3, 32, 32))
    (copy / "model.safetensors").write_bytes(b"cut short")
    assert Backbone(str(copy), CPU).extractor != backbone.extractor
    with pytest.raises(NmnError, match="cannot be loaded"):
        Backbone(str(copy), CPU).grids(torch.zeros(1, 3, 32, 32))


@pytest.mark.parametrize("model", [{"features": "fasttext", "encoder": "local"}, {"model": "nscl"}])
def test_modular_models_learn_with_the_four_modules(root, resnet, tmp_path, model):
    settings = {"clevr.backbone": resnet, "synthesize": 30, "epochs": 20, "batch_size": 32}
    run = train(tmp_path / "run", settings=settings | model, data=root, device="cpu")
    assert {"AllObjects", "CountEqual", "CountLess", "CountMore"} <= set(run.model.bodies)
    assert run.evaluate()["accuracy"] >= 0.9
