import base64
import json
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from PIL import Image

from nmn_core import Regions, load_data, write_regions
from nmn_schemas import NmnError, vqa_accuracy
from nmn_schemas.vqa_scoring import normal_vqa_answer

# A question, its ten answers, and its answer type and question type.
ASKED = [
    ("Is it raining?", ["no"] * 2 + ["yes"] * 8, "yes/no", "is it"),
    ("How many cats are there?", ["3"] * 7 + ["2", "two", "2."], "number", "how many"),
    ("What is he wearing?", ["t-shirt"] + ["jacket"] * 9, "other", "what is"),
    ("What is on the plate?", ["pizza"] * 10, "other", "what is"),
]


def write_split(folder, subtype, version="v2_", source="mscoco", images=(42,), subfolders=("", "")):
    """As published. Returns the paths of the questions and the annotations."""
    questions = []
    annotations = []
    for image in images:
        for number, (question, answers, answer_type, question_type) in enumerate(ASKED):
            ids = {"image_id": image, "question_id": image * 1000 + number}
            questions.append(ids | {"question": question})
            votes = [{"answer": x, "answer_confidence": "yes", "answer_id": at} for at, x in enumerate(answers, 1)]
            types = {"question_type": question_type, "answer_type": answer_type}
            annotations.append(ids | types | {"multiple_choice_answer": answers[5], "answers": votes})
    about = {"info": {"version": "2.0"}, "license": {}, "data_type": source, "data_subtype": subtype}
    paths = (
        folder / subfolders[0] / f"{version}OpenEnded_{source}_{subtype}_questions.json",
        folder / subfolders[1] / f"{version}{source}_{subtype}_annotations.json",
    )
    for path in paths:
        path.parent.mkdir(exist_ok=True)
    paths[0].write_text(json.dumps(about | {"task_type": "Open-Ended", "questions": questions}))
    if not subtype.startswith("test"):
        paths[1].write_text(json.dumps(about | {"annotations": annotations}))
    return paths


def edit(path, key, change):
    content = json.loads(path.read_text())
    change(content[key])
    path.write_text(json.dumps(content))


def add_picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (32, 24)).save(path)


@pytest.mark.parametrize(
    ("votes", "accuracy"),
    [
        (0, 0),
        (1, 0.3),  # 1 set of nine has no vote, and 9 have 1/3.
        (2, 0.6),  # 2 sets have 1/3, and 8 have 2/3.
        (3, 0.9),  # 3 sets have 2/3, and 7 have 1.
        (4, 1),
        (10, 1),
    ],
)
def test_accuracy_is_the_mean_over_sets_of_nine_labellers(votes, accuracy):
    assert vqa_accuracy(["red"] * votes + ["blue"] * (10 - votes), "red") == pytest.approx(accuracy)


@pytest.mark.parametrize("labellers", [4, 5, 12])
def test_other_numbers_of_labellers_follow_the_same_definition(labellers):
    for votes in range(labellers + 1):
        answers = ["red"] * votes + ["blue"] * (labellers - votes)
        expected = fmean(min(others.count("red") / 3, 1) for others in combinations(answers, labellers - 1))
        assert vqa_accuracy(answers, "red") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answer", "normal"),
    [
        (" The\tRed\nBus. ", "red bus"),
        ("an apple and a pear", "apple and pear"),
        ("Two", "2"),
        ("none", "0"),
        ("ten or eleven", "10 or eleven"),
        ("2.5", "2.5"),
        ("2.", "2"),
        ("u.s.a.", "usa"),
        ("100,978", "100978"),
        ("1,000-2,000", "10002000"),
        ("red,white", "red white"),
        ("red, white,blue", "red whiteblue"),
        ("t-shirt", "t shirt"),
        ("yes!", "yes"),
        ("2:50", "2:50"),
        ("girl's", "girl's"),
        ("50% & $5", "50% & $5"),
        ("dont know", "don't know"),
        ("five oclock", "5 o'clock"),
        ("couldnt've", "couldn't've"),
        ("were well shed its", "were well shed its"),
    ],
)
def test_normalisation(answer, normal):
    assert normal_vqa_answer(answer) == normal


def test_score_gives_the_official_breakdown(tmp_path, nmn):
    write_split(tmp_path, "val2014")
    given = ["No", "Two", "a T shirt", "pizza."]  # 2, 3, 1 and 10 votes
    results = [{"question_id": 42000 + number, "answer": answer} for number, answer in enumerate(given)]
    (tmp_path / "results.json").write_text(json.dumps(results))
    command = ("score", tmp_path / "results.json", "--data", tmp_path, "--split", "val")
    scores = nmn(*command, "--json").json
    assert scores["accuracy"] == pytest.approx((0.6 + 0.9 + 0.3 + 1) / 4)
    by_answer = {name: row["accuracy"] for name, row in scores["breakdowns"]["answer"].items()}
    assert by_answer == pytest.approx({"yes/no": 0.6, "number": 0.9, "other": 0.65})
    assert scores["breakdowns"]["question"]["what is"] == {"accuracy": pytest.approx(0.65), "questions": 2}
    assert "VQA accuracy: 70.00% of 4 questions" in nmn(*command).out


@pytest.mark.parametrize(
    ("version", "source", "subtype", "subfolders", "picture"),
    [
        ("v2_", "mscoco", "val2014", ("", ""), "val2014/COCO_val2014_000000000042.jpg"),
        ("", "mscoco", "val2014", ("Questions", "Annotations"), "Images/mscoco/val2014/COCO_val2014_000000000042.jpg"),
        (
            "",
            "abstract_v002",
            "val2015",
            ("Questions_Val_abstract_v002", "Annotations_Val_abstract_v002"),
            "scene_img_abstract_v002_val2015/abstract_v002_val2015_000000000042.png",
        ),
    ],
)
def test_each_release_is_read_as_it_unpacks(tmp_path, version, source, subtype, subfolders, picture):
    write_split(tmp_path, subtype, version, source, subfolders=subfolders)
    add_picture(tmp_path / picture)
    data = load_data(tmp_path)
    examples = list(data.questions("val"))
    assert [each.answer for each in examples] == ["yes", "3", "jacket", "pizza"]
    assert (examples[1].id, examples[1].answers) == ("42001", tuple(ASKED[1][1]))
    assert examples[0].image == (tmp_path / picture).stem
    assert data.dataset.picture(examples[0].image).size == (32, 24)
    assert data.dataset.question_types("val") == {
        "42000": "yes/no",
        "42001": "number",
        "42002": "other",
        "42003": "other",
    }


def test_a_folder_with_two_releases_needs_a_choice(tmp_path):
    write_split(tmp_path, "val2014", "", images=[1])
    write_split(tmp_path, "val2014", "v2_", images=[2])
    with pytest.raises(NmnError, match="v1 and v2.*vqa.release"):
        load_data(tmp_path).questions("val")
    assert load_data(tmp_path, {"vqa.release": "v1"}).questions("val")[0].id == "1000"
    with pytest.raises(NmnError, match="not abstract"):
        load_data(tmp_path, {"vqa.release": "abstract"}).questions("val")


def test_annotations_are_joined_by_id(tmp_path):
    _, annotations = write_split(tmp_path, "val2014")
    edit(annotations, "annotations", list.reverse)
    assert [each.answer for each in load_data(tmp_path).examples("val")] == ["yes", "3", "jacket", "pizza"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda records: records.pop(1), "42001: it has no annotation"),
        (lambda records: records[1].update(image_id=7), "42001: it is annotated for another image"),
        (lambda records: records[1].pop("answers"), r"annotations\[1\]: the field 'answers' is missing"),
        (list.clear, "has no annotations"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(tmp_path, change, message):
    _, annotations = write_split(tmp_path, "val2014")
    edit(annotations, "annotations", change)
    with pytest.raises(NmnError, match=message):
        load_data(tmp_path).questions("val")


def test_missing_annotations_are_named(tmp_path):
    write_split(tmp_path, "train2014")[1].unlink()
    with pytest.raises(NmnError, match="lacks v2_mscoco_train2014_annotations.json"):
        load_data(tmp_path).questions("train")


def test_the_estimate_is_near(tmp_path):
    write_split(tmp_path, "test2015", images=range(10_000, 12_000))
    assert load_data(tmp_path).dataset.estimate("test") == pytest.approx(8000, rel=0.05)


def test_regions_come_from_a_file_per_set_of_pictures(tmp_path):
    for subtype in ("train2014", "val2014", "test-dev2015"):
        write_split(tmp_path, subtype)
    assert load_data(tmp_path).dataset.regions(["train"]) is None
    boxes = np.array([[0, 0, 8, 8]], np.float32)
    features = np.ones((1, 2048), np.float32)
    for name in ("train2014", "val2014"):
        regions = [(f"COCO_{name}_000000000042", Regions(8, 8, boxes, features))]
        write_regions(tmp_path / f"{name}_regions.h5", "ones", regions)
    labels = [base64.b64encode(np.zeros(1, kind)).decode() for kind in (np.int64, np.float32) * 2]
    arrays = [base64.b64encode(each).decode() for each in (boxes, features)]
    (tmp_path / "mscoco_imgfeat").mkdir()
    row = ["COCO_test2015_000000000042", "8", "8", *labels, "1", *arrays]
    (tmp_path / "mscoco_imgfeat" / "test2015_obj36.tsv").write_text("\t".join(row) + "\n")
    data = load_data(tmp_path)
    for splits in (["train", "val"], ["testdev"]):
        assert set(data.dataset.regions(splits).counts) == set(data.questions(*splits).images)


def write_bottom_up(path, images):
    """Each image's features are its number."""
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        for image in images:
            arrays = (np.array([[0, 0, 8, 8]], np.float32), np.full((1, 2048), image, np.float32))
            print(image, 8, 8, 1, *(base64.b64encode(each).decode() for each in arrays), sep="\t", file=file)


@pytest.mark.parametrize(
    "tables",
    [
        {
            "trainval_36/trainval_resnet101_faster_rcnn_genome_36.tsv": [9, 42, 7],
            "test2015_36/test2015_resnet101_faster_rcnn_genome_36.tsv": [1],
        },
        {
            "trainval/karpathy_train_resnet101_faster_rcnn_genome.tsv.0": [7],
            "trainval/karpathy_train_resnet101_faster_rcnn_genome.tsv.1": [9],
            "trainval/karpathy_test_resnet101_faster_rcnn_genome.tsv": [42],
            "test2015/test2015_resnet101_faster_rcnn_genome.tsv.0": [1],
        },
    ],
)
def test_bottom_up_attentions_tables_are_read_by_cocos_numbers(tmp_path, tables):
    for subtype, images in {"train2014": [7, 9], "val2014": [42], "test2015": [1]}.items():
        write_split(tmp_path, subtype, images=images)
    for name, images in tables.items():
        write_bottom_up(tmp_path / name, images)
    data = load_data(tmp_path)
    for splits, numbers in [(["train", "val"], [7, 9, 42]), (["test"], [1])]:
        regions = data.dataset.regions(splits).read(sorted(data.questions(*splits).images))
        assert [each.features[0, 0] for each in regions] == numbers


def test_a_table_of_other_images_is_refused_before_it_is_imported(tmp_path, nmn):
    write_split(tmp_path, "train2014", images=[7])
    write_split(tmp_path, "val2014", images=[42])
    write_bottom_up(table := tmp_path / "features.tsv", [7, 8])
    assert load_data(tmp_path, regions=str(table)).dataset.preview_regions(["train"]).feature_size == 2048
    outcome = nmn("train", "--data", tmp_path, "--regions", table, "--features", "fasttext", "--out", tmp_path / "run")
    assert "no regions for the images of val, such as 'COCO_val2014_000000000042'" in outcome.err
    assert "Importing" not in outcome.err


def test_training_ends_in_official_scores_and_a_submission(tmp_path, nmn):
    for subtype, images in {"train2014": range(1, 11), "val2014": [11, 12], "test2015": [13]}.items():
        write_split(tmp_path, subtype, images=images)
        for image in images:
            add_picture(tmp_path / subtype / f"COCO_{subtype}_{image:012}.jpg")
    run = tmp_path / "run"
    trained = nmn(
        "train", "--data", tmp_path, "--model", "film", "--epochs", 1, "--out", run, "--set", "precision=float32"
    )
    assert trained.code == 0, trained.err
    report = nmn("eval", run, "--json").json
    assert report["split"] == "val"
    assert report["accuracy"] == pytest.approx(report["official"]["accuracy"])
    assert nmn("predict", run, "--split", "test", "--out", tmp_path / "submission.json").code == 0
    submission = json.loads((tmp_path / "submission.json").read_text())
    assert [each.pop("question_id") for each in submission] == [13000, 13001, 13002, 13003]
    assert all(each.keys() == {"answer"} for each in submission)
    assert nmn("plugins", "check", "vqa", "--data", tmp_path).code == 0


@pytest.mark.parametrize(
    ("answers", "accuracy"),
    [(["2"] * 2 + ["3"] * 8, 0.6), (["2"], 1), (["2", "2", "2"], 1), (["two", "3"], 0.5), ("2", 1)],
)
def test_jsonl_gives_the_same_credit_and_few_labellers_can_give_it_all(tmp_path, nmn, answers, accuracy):
    question = {"id": 1, "image": "a", "question": "How many?", "answer": answers}
    (tmp_path / "val.questions.jsonl").write_text(json.dumps(question))
    (tmp_path / "results.json").write_text('[{"questionId": "1", "prediction": "two"}]')
    scores = nmn("score", tmp_path / "results.json", "--data", tmp_path, "--split", "val", "--json").json
    assert scores["accuracy"] == pytest.approx(accuracy)
