import json
import re
import shutil

import pytest
from gqa_files import step, write_json, write_small

from nmn_core import load_data, load_run, train
from nmn_core.base.registry import registry
from nmn_core.runs.run_images import RunImages
from nmn_plugins.datasets.gqa.programs import convert
from nmn_schemas import FeatureSpec, NmnError, format_program
from nmn_schemas.program import check_program
from programs import built_in_modules

SMALL = {"features": "fasttext", "encoder": "local", "epochs": 2, "nmn.width": 16, "device": "cpu"}


def converted(*semantic):
    modules = built_in_modules()
    program = convert(list(semantic), {}, lambda name: modules[name].output)[0]
    return format_program(check_program(program, modules))


@pytest.fixture
def small(tmp_path):
    return write_small(tmp_path)


def checked(nmn, folder):
    """The report of `data check`, which also fails for a folder that has questions alone."""
    return json.loads(nmn("data", "check", folder, "--json").out)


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
    report = checked(nmn, samples / folder)
    splits = report["splits"].values()
    has_regions = folder in ("gqa-sample", "gqa-objects-h5")
    assert all("neither region features nor pictures" in each and not has_regions for each in report["problems"])
    assert all(split["converted"] == split["questions"] > 0 for split in splits)
    if folder == "gqa-graphs":
        assert sum(split["teacher_accuracy"] * split["questions"] for split in splits) >= 0.95 * 204


def test_the_teacher_does_not_read_the_answers(samples, nmn, tmp_path):
    for path in (samples / "gqa-graphs").iterdir():
        content = json.loads(path.read_text())
        write_json(tmp_path / path.name, {key: each | {"answer": "zebra crossing"} for key, each in content.items()})
    assert [each["teacher_accuracy"] for each in checked(nmn, tmp_path)["splits"].values()] == [0, 0]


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
    assert "no prediction for 1 of the 4 questions" in nmn("score", file, "--data", small, "--split", "train").err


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


def test_the_published_lxmert_refuses_gqas_hdf5(samples, nmn, tmp_path):
    write_json(tmp_path / "lxmert" / "config.json", {"model_type": "lxmert"})  # By default it has the published shape.
    for name in ("vocab.txt", "pytorch_model.bin"):
        (tmp_path / "lxmert" / name).touch()
    data = ["--data", samples / "gqa-objects-h5", "--train-split", "testdev"]
    outcome = nmn("train", *data, "--encoder", tmp_path / "lxmert", "--out", tmp_path / "run")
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
    splits = checked(nmn, tmp_path / "made")["splits"]
    assert splits["train"]["questions"] > 300 and splits["train"]["teacher_accuracy"] > 0.97
    data = load_data(tmp_path / "made")
    assert set(data.questions("train").images).isdisjoint(data.questions("test").images)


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
    run.images = RunImages(trained=[], heldout=[])
    assert run.evaluate("val")["seen"] is None
    seen = registry().get(FeatureSpec, "lxmert").seen
    run.features.spec = run.features.spec.model_copy(update={"seen": seen})
    run.features.published = True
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


def test_a_box_that_was_drawn_backwards_is_the_same_box(small, tmp_path):
    clean = list(load_data(small).dataset.scenes("train"))
    graphs = json.loads((path := small / "sceneGraphs" / "train_sceneGraphs.json").read_text())
    graphs["000"]["objects"]["02"] |= {"x": 200, "w": -200}
    graphs["001"]["objects"]["02"] |= {"y": 90, "h": -50}
    write_json(path, graphs)
    assert list(load_data(small).dataset.scenes("train")) == clean
    graphs["002"]["objects"]["01"] |= {"x": -5, "w": -1}
    write_json(path, graphs)
    assert train(tmp_path / "run", settings=SMALL | {"data": small}).evaluate("train")["questions"] == 4


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"valid": ["cup", "mug"], "plausible": ["cup"]}, (0.75, 0.5)),
        ({"valid": ["cup", "mug"]}, (0.75, None)),
        ({"plausible": ["cup"], "valid": None}, (None, 0.5)),
        ({}, (None, None)),
        (["cup"], (None, None)),
    ],
)
def test_choices_may_lack_a_list(small, lists, expected):
    write_json(small / "eval" / "train_choices.json", {f"0{n}": lists for n in range(4)})
    scores = load_data(small).dataset.scores("train", {"00": "cup", "01": "cup", "02": "mug", "03": "red"})
    assert (scores["validity"], scores["plausibility"], scores["accuracy"]) == (*expected, 0.5)


def test_question_types_are_the_structural_ones(small):
    assert load_data(small).dataset.question_types("train") is None
    questions = json.loads((path := small / "questions1.2" / "train_balanced_questions.json").read_text())
    questions["01"]["types"] = {"structural": "query", "semantic": "rel"}
    write_json(path, questions)
    assert load_data(small).dataset.question_types("train") == {"01": "query"}


@pytest.mark.parametrize("indent", [None, 4])
def test_questions_are_estimated_from_a_files_start(small, indent):
    record = json.loads((path := small / "questions1.2" / "train_balanced_questions.json").read_text())["00"]
    path.write_text(json.dumps(dict.fromkeys(range(5000), record), indent=indent))
    dataset = load_data(small).dataset
    assert dataset.estimate("train") == pytest.approx(5000, rel=0.05)
    assert dataset.estimate("train-all") == 4
