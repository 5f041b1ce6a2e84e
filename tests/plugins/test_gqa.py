import base64
import gzip
import json
import multiprocessing
import pickle
import re
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest

from nmn_core import load_data, load_run, train
from nmn_core.base.registry import registry
from nmn_plugins.datasets.gqa.programs import convert
from nmn_plugins.datasets.gqa.regions import find_regions
from nmn_schemas import FeatureSpec, NmnError, format_program
from nmn_schemas.program import check_program
from programs import built_in_modules

SMALL = {"features": "fasttext", "encoder": "local", "epochs": 2, "nmn.width": 16, "device": "cpu"}


def step(operation, argument="", *dependencies):
    return {"operation": operation, "argument": argument, "dependencies": list(dependencies)}


def converted(*semantic):
    modules = built_in_modules()
    program = convert(list(semantic), {}, lambda name: modules[name].output)[0]
    return format_program(check_program(program, modules))


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


def tsv_row(image, width, height, boxes, features):
    ids, scores = np.zeros(len(boxes), np.int64), np.ones(len(boxes), np.float32)
    arrays = [
        base64.b64encode(np.ascontiguousarray(each)).decode() for each in (ids, scores, ids, scores, boxes, features)
    ]
    return "\t".join([image, str(height), str(width), *arrays[:4], str(len(boxes)), *arrays[4:]]) + "\n"


@pytest.fixture
def small(tmp_path):
    """Four images in the download's folders, with a path that has a space and an accent."""
    root, random = tmp_path / "my données", np.random.default_rng(0)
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


def test_all_139_operations_convert(samples):
    names = list(json.loads((samples / "gqa-programs" / "operations.json").read_text()))
    assert len(names) == 139
    comparatives = re.compile(r"choose (\w+er|less healthy)(?<!gender)(?<!weather)$")
    for name in names:
        one, two = [step("select", "cup (1)")], [step("select", "cup (1)"), step("select", "mug (2) ")]
        verb = name.split()[0]
        if name in ("and", "or"):
            semantic = [*one, step("exist", "?", 0), step("verify", "red", 0), step(name, "", 1, 2)]
        elif name == "common" or comparatives.match(name) or verb in ("same", "different") and " " in name:
            semantic = [*two, step(name, "", 0, 1)]
        elif name.endswith(" rel") or name == "relate":
            semantic = [*one, step(name, f"mug,{'on|in' if verb == 'choose' else 'on'},s (2)", 0)]
        else:
            semantic = one if name == "select" else [*one, step(name, "left|right" if verb == "choose" else "left ", 0)]
        if verb in ("select", "filter", "relate"):
            semantic = [*semantic, step("query", "name", len(semantic) - 1)]
        assert "Select[cup]" in converted(*semantic), name


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (step("verify rel", "man, holding, s (-)", 0), "AnswerLogic(VerifyRelSub[holding](Select[cup], Select[man]))"),
        (
            step("choose rel", "man,behind|in front of,s (3)", 0),
            "ChooseRel[behind, in front of](Select[man], Select[cup])",
        ),
        (step("Verify  Color", "Red ", 0), "AnswerLogic(VerifyAttr[red](Select[cup]))"),
        (step("query", "hposition", 0), "QueryPos[horizontal](Select[cup])"),
        (step("different", "type", 0), "AnswerLogic(DifferentAll[type](Select[cup]))"),
    ],
)
def test_conversions(last, expected):
    assert converted(step("select", "cup (1,3,4)"), last) == expected


@pytest.mark.parametrize("folder", ["gqa-sample", "gqa-graphs", "gqa-programs", "gqa-objects-h5", "gqa-metrics"])
def test_every_real_program_converts(samples, nmn, folder):
    splits = nmn("data", "check", samples / folder, "--json").json["splits"].values()
    assert all(split["converted"] == split["questions"] > 0 for split in splits)
    if folder == "gqa-graphs":
        assert sum(split["teacher_accuracy"] * split["questions"] for split in splits) >= 0.95 * 204


def test_the_teacher_does_not_read_the_answers(samples, nmn, tmp_path):
    for path in (samples / "gqa-graphs").iterdir():
        content = json.loads(path.read_text())
        write_json(tmp_path / path.name, {key: each | {"answer": "zebra crossing"} for key, each in content.items()})
    assert [each["teacher_accuracy"] for each in nmn("data", "check", tmp_path, "--json").json["splits"].values()] == [
        0,
        0,
    ]


def test_hdf5_and_tsv_give_the_same_rows(samples, tmp_path):
    folder = samples / "gqa-objects-h5" / "objects"
    sharded, table = (
        find_regions(samples / name, ["testdev"], None, None) for name in ("gqa-objects-h5", "gqa-sample")
    )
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
    for source in (sharded, find_regions(tmp_path, ["testdev"], None, None), pickle.loads(pickle.dumps(sharded))):
        for image, ours, theirs in zip(images, source.read(images), table.read(images), strict=True):
            count = info[image]["objectsNum"]
            assert (ours.width, ours.height, len(ours.boxes)) == (theirs.width, theirs.height, count)
            assert np.array_equal(ours.boxes, theirs.boxes[:count])
            assert np.array_equal(ours.features, theirs.features[:count])


def test_the_official_scores(samples, nmn):
    folder = samples / "gqa-metrics"
    printed = nmn("score", folder / "testdev_predictions.json", "--data", folder, "--split", "testdev-all").out
    expected = [line for line in (folder / "expected.txt").read_text().splitlines() if line]
    assert [line for line in printed.splitlines() if line in expected] == expected
    assert "795 balanced" in printed and "all 908 questions" in printed


def test_scoring_is_exact_and_needs_every_prediction(small, nmn, tmp_path):
    file, records = (
        tmp_path / "p.json",
        [{"questionId": f"0{n}", "prediction": word} for n, word in enumerate(["cup", " Cup", "cups", "up"])],
    )
    write_json(file, records)
    scores = nmn("score", file, "--data", small, "--split", "train", "--json").json
    assert (scores["accuracy"], scores["validity"], scores["consistency"]) == (0.5, None, None)
    write_json(file, records[1:])
    assert "no prediction for the question '00'" in nmn("score", file, "--data", small, "--split", "train").err


def test_the_download_is_read_as_it_unpacks(small, nmn):
    shutil.copy(small / "questions1.2" / "train_balanced_questions.json", small / "ood_testdev_tail.json")
    splits = nmn("data", "check", small, "--json").json["splits"]
    assert {name: split["questions"] for name, split in splits.items()} == {
        "train": 4,
        "train-all": 4,
        "testdev-ood-tail": 4,
    }
    assert splits["train"]["teacher_accuracy"] == splits["train"]["coverage"]["matched"] == 1
    regions = load_data(small).dataset.regions(["train"]).read(["001"])[0]
    assert (regions.width, regions.height) == (200, 100)


def test_an_untidy_file_reads_the_same(small):
    clean, path = list(load_data(small).questions("train")), small / "questions1.2" / "train_balanced_questions.json"
    text = json.dumps(json.loads(path.read_text()), indent=1, sort_keys=True).replace('"cup"', '" Cup ", "extra": 1')
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").replace("select", "SELECT ").encode())
    assert list(load_data(small).questions("train")) == clean


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda text: text.replace('"query"', '"guess"', 1),
            r"questions.json, question '00': the operation 'guess' is not one of GQA's",
        ),
        (lambda text: text.replace('"query"', '"and"', 1), r"question '00': And got 0 argument\(s\) and 1 input"),
        (lambda text: text.replace('"imageId"', '"image"', 1), "question '00': the field 'imageId' is missing"),
        (lambda text: text[:-40], "questions.json is cut short"),
        (lambda text: text.replace('"01":', '"00":'), "'00' occurs twice"),
        (lambda text: text.replace('"003"', '"999"'), r"no regions for 1 image\(s\), such as '999'"),
    ],
    ids=["operation", "types", "field", "cut", "twice", "regions"],
)
def test_bad_questions_stop_training_with_the_cause(small, nmn, tmp_path, damage, message):
    path = small / "questions1.2" / "train_balanced_questions.json"
    path.write_text(damage(path.read_text()))
    outcome = nmn("train", "--data", small, "--features", "fasttext", "--encoder", "local", "--out", tmp_path / "run")
    assert outcome.code == 1 and re.search(message, outcome.err)
    assert not (tmp_path / "run").exists()
    assert re.search(message, nmn("data", "check", small).out)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_tsv_that_is_cut_short(small, zipped):
    path = small / "vg_gqa_obj36.tsv"
    content = gzip.compress(path.read_bytes()) if zipped else path.read_bytes()
    path.unlink()
    path.with_suffix(".tsv.gz" if zipped else ".tsv").write_bytes(content[:-20])
    with pytest.raises(NmnError, match=r"vg_gqa_obj36.tsv.*Download"):
        load_data(small).dataset.regions(["train"])


def test_the_published_lxmert_refuses_gqas_hdf5(samples, nmn, tmp_path):
    outcome = nmn("train", "--data", samples / "gqa-objects-h5", "--train-split", "testdev", "--out", tmp_path / "run")
    assert outcome.code == 1 and "Download vg_gqa_obj36.tsv" in outcome.err


@pytest.fixture(scope="module")
def real_run(samples, tmp_path_factory):
    settings = SMALL | {"data": samples / "gqa-sample", "train_splits": "val", "synthesize": 1}
    return train(tmp_path_factory.mktemp("gqa") / "run", settings=settings)


def test_no_prediction_depends_on_option_order_ids_or_answers(real_run, samples, tmp_path):
    questions = json.loads((samples / "gqa-sample" / "testdev_balanced_questions.json").read_text())
    swapped = 0
    for key, record in questions.items():
        for each in record["semantic"]:
            each["argument"], count = re.subn(r"([^,|]+)\|([^,|]+)", r"\2|\1", each["argument"])
            each["argument"] = re.sub(
                r"\(([\d,]+|-)\)", lambda ids: "(7)" if ids[1] == "-" else "(-)", each["argument"]
            )
            swapped += count
        questions[key] = {name: record[name] for name in ("imageId", "question", "semantic")}
    write_json(tmp_path / "testdev_balanced_questions.json", questions)
    changed = real_run.data(tmp_path, regions=samples / "gqa-sample" / "testdev_obj36.tsv.gz")
    before = dict(real_run.predict("testdev"))
    assert swapped > 100 and len(set(before.values())) > 10
    assert dict(real_run.predict("testdev", changed)) == before


def test_unseen_answers_count_as_wrong_and_seen_data_is_labelled(real_run):
    report, questions = real_run.evaluate(), real_run.data().questions("testdev")
    predictions = dict(real_run.predict())
    assert set(questions.answers) - set(real_run.vocabulary.answers)
    assert (
        report["accuracy"]
        == report["official"]["accuracy"]
        == sum(predictions[each.id] == each.answer for each in questions) / 1729
    )
    assert (report["split"], report["seen"], report["attention_accuracy"]) == ("testdev", None, None)
    assert "was trained on" in real_run.evaluate("val")["seen"]
    assert "chose the run's checkpoint" in real_run.evaluate("heldout")["seen"]


def test_regions_from_another_extractor_are_refused(real_run, samples):
    with pytest.raises(NmnError, match="come from 'gqa-objects', but .* was trained on regions from 'lxmert-tsv'"):
        real_run.evaluate(data=samples / "gqa-objects-h5")
    assert load_run(real_run.path, any_regions=True).evaluate(data=samples / "gqa-objects-h5")["questions"] == 377


def test_synthesized_questions_form_a_dataset_that_the_teacher_answers(samples, nmn, tmp_path):
    assert nmn("data", "synthesize", samples / "gqa-graphs", "--out", tmp_path / "made", "--per-image", 3).code == 0
    splits = nmn("data", "check", tmp_path / "made", "--json").json["splits"]
    assert splits["train"]["questions"] > 300 and splits["train"]["teacher_accuracy"] > 0.97
    data = load_data(tmp_path / "made")
    assert set(data.questions("train").images).isdisjoint(data.questions("test").images)


def test_a_tsv_is_imported_row_by_row(tmp_path):
    boxes, features = np.tile(np.float32([0, 0, 50, 50]), (36, 1)), np.ones((36, 2048), np.float32)
    table = tmp_path / "vg_gqa_obj36.tsv"
    table.write_text("".join(tsv_row(str(image), 200, 100, boxes, features) for image in range(100)))
    tracemalloc.start()
    source = find_regions(tmp_path, ["train"], None, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(source.counts) == 100 and peak < table.stat().st_size / 5


def test_a_tsv_that_the_disk_has_no_room_for_is_refused_at_once(tmp_path):
    with (tmp_path / "vg_gqa_obj36.tsv").open("wb") as file:
        file.truncate(2 * shutil.disk_usage(tmp_path).free)  # It is sparse.
    with pytest.raises(NmnError, match="vg_gqa_obj36.tsv needs .* GB free.*NMN_CACHE"):
        find_regions(tmp_path, ["train"], None, None)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_the_rows_that_their_parent_does(samples, method):
    source = find_regions(samples / "gqa-objects-h5", ["testdev"], None, None)
    images = [[image] for image in source.counts]
    expected = [source.read(each)[0].features for each in images]
    with multiprocessing.get_context(method).Pool(2) as pool:
        found = pool.map(source.read, images, chunksize=1)
    assert all(np.array_equal(ours.features, theirs) for (ours,), theirs in zip(found, expected, strict=True))


def test_categories_and_attribute_types_come_from_the_training_data_alone(small):
    before, path = load_data(small).ontology(), small / "questions1.2" / "train_balanced_questions.json"
    assert "furniture" not in before.categories["table"] and not before.attribute_types
    asking = [step("select", "furniture (02)"), step("verify color", "red", 0)]
    write_json(path, json.loads(path.read_text()) | {"9": {"imageId": "000", "answer": "no", "semantic": asking}})
    learned = load_data(small).ontology()
    assert "furniture" in learned.categories["table"] and learned.attribute_types == {"red": ["color"]}
    assert load_data(small).ontology(left_out=["000"]).categories == before.categories


def test_val_is_marked_as_seen_by_a_published_encoder_that_trained_on_it(real_run, samples):
    run = load_run(real_run.path)
    run.images.trained = run.images.heldout = []
    assert run.evaluate("val")["seen"] is None
    seen = registry().get(FeatureSpec, "lxmert").seen
    run.features.spec = run.features.spec.model_copy(update={"published": run.features.name, "seen": seen})
    assert "was trained on this split's images" in run.evaluate("val")["seen"]
    assert run.evaluate("testdev")["seen"] is None


def test_the_order_of_a_scenes_keys_changes_no_synthesized_question(samples, nmn, tmp_path):
    graphs = json.loads((samples / "gqa-graphs" / "val_sceneGraphs.json").read_text())
    questions = json.loads((samples / "gqa-graphs" / "val_balanced_questions.json").read_text())
    backwards = json.loads(json.dumps(graphs), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    for name, content in {"given": graphs, "backwards": backwards}.items():
        write_json(tmp_path / name / "train_sceneGraphs.json", {image: content[image] for image in graphs})
        write_json(tmp_path / name / "train_balanced_questions.json", questions)
        nmn("data", "synthesize", tmp_path / name, "--per-image", 3, "--out", tmp_path / f"{name}-made")
    given, other = (list(load_data(tmp_path / f"{name}-made").questions("train")) for name in ("given", "backwards"))
    assert len(given) > 50 and given == other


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
