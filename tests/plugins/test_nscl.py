from collections import Counter

import numpy as np
import pytest
import torch

from nmn_core import Regions, load_data, train, write_regions
from nmn_core.data.synthesizer import Synthesizer
from nmn_core.kit import JsonlLayout
from nmn_core.scores.prediction import run_batches
from nmn_core.teaching.teacher import Teacher
from nmn_plugins.datasets.demo.world import draw_scene
from nmn_plugins.models.nscl.bodies import counts
from nmn_plugins.models.nscl.perception import Percepts
from nmn_plugins.modules.attention.symbolic import is_at
from nmn_schemas import Scene

SMALL = {"model": "nscl", "demo.images": 150, "demo.test_images": 20, "batch_size": 64, "epochs": 4, "device": "cpu"}


@pytest.fixture(scope="module")
def run(tmp_path_factory, cache):
    return train(tmp_path_factory.mktemp("nscl") / "run", settings=SMALL | {"learning_rate": 0.008})


def perfect_percepts(scenes, model, regions):
    """What a flawless perception would give, where region i is object i."""
    words = model.taxonomy.concepts
    objects, concepts = torch.zeros(len(scenes), regions), torch.zeros(len(scenes), regions, len(words))
    relations = torch.zeros(len(scenes), len(words), regions, regions)
    for row, scene in enumerate(scenes):
        for each in scene.objects:
            true = {*each.kinds, *each.attributes, *scene.whole.attributes}
            degrees = {"larger": each.area, "smaller": 1 - each.area}
            values = [degrees.get(word, float(word in true or bool(is_at(each, word)))) for word in words]
            objects[row, each.index], concepts[row, each.index] = 1, torch.tensor(values)
            for name, others in each.relations.items():
                relations[row, words.index(name), each.index, [other.index for other in others]] = 1
    concepts[:, :, [index for index, word in enumerate(words) if words.index(word) != index]] = 0
    embeddings = torch.zeros(len(scenes), regions, model.taxonomy.operators, 1)
    return Percepts(objects, concepts, embeddings, lambda questions, asked: relations[questions, asked])


@pytest.mark.parametrize("seed", range(3))
def test_executor_with_perfect_concepts_agrees_with_the_symbolic_bodies(seed, tmp_path, monkeypatch):
    graphs = [draw_scene(str(number), np.random.default_rng([seed, number]), None) for number in range(40)]
    scenes, modules = (
        {graph.image: Scene(graph) for graph in graphs},
        load_data(modules=["clevr"], settings=SMALL).modules,
    )
    synthesizer = Synthesizer(modules, scenes.values(), seed)
    JsonlLayout(tmp_path).write(
        "train", (each for s in scenes.values() for each in synthesizer.questions(s, 25)), graphs
    )
    boxes = {graph.image: np.array([each.box for each in graph.objects]) for graph in graphs}
    write_regions(tmp_path / "regions.h5", "boxes", ((i, Regions(160, 160, b, b)) for i, b in boxes.items()))
    settings = {"modules": ["clevr"], "epochs": 1, "batch_size": 1000, "synthesize": 0, "heldout": 0.01}
    run = train(tmp_path / "run", settings=settings, data=tmp_path, model="nscl", device="cpu")
    data, model, teacher = run.data(), run.model, Teacher(modules)
    questions = data.questions("train")

    def perceive(batch):
        return perfect_percepts(
            [scenes[questions[row].image] for row in batch.rows], model, batch.regions.mask.shape[1]
        )

    monkeypatch.setattr(model, "perceive", perceive)
    checked = set()
    for batch, result in run_batches(
        run, run.inputs(questions, run.image_source(data, ["train"])), np.arange(len(questions))
    ):
        examples = [questions[row] for row in batch.rows]
        truths = [truth for each in examples for truth in teacher.execute(each.program, scenes[each.image], {})]
        for group, output in zip(batch.schedule.groups, result.trace.outputs, strict=True):
            checked.add(group.module)
            steps = batch.schedule.order[group.start : group.stop]
            for step, row, value in zip(steps, group.questions, result.trace.value(group, output), strict=True):
                truth, where = truths[step], (group.module, examples[row].question)
                if isinstance(truth, str):
                    assert run.vocabulary.answers[value.argmax()] == truth, where
                elif isinstance(truth, bool):
                    assert value.item() == pytest.approx(float(truth), abs=1e-4), where
                elif group.module != "Scene":
                    members = {each.index for each in truth}
                    assert value.tolist() == pytest.approx(
                        [float(at in members) for at in range(len(value))], abs=1e-4
                    ), where
    assert checked == set(modules) and len(checked) == 36


def test_counts_are_distributions_over_independent_members():
    assert counts(torch.tensor([[0.5, 0.2, 1.0]]))[0].tolist() == pytest.approx([0, 0.4, 0.5, 0.1])


def test_concepts_are_learned_and_scored(run, nmn):
    report = nmn("concepts", run.path, "--json").json
    assert set(report["attributes"]) == {"name", "color", "size", "pattern"} and len(report["relations"]) == 4
    assert min(report["attributes"].values()) > 0.85 and min(report["relations"].values()) > 0.85
    scores = run.evaluate()
    assert scores["accuracy"] > max(0.8, scores["blind_accuracy"] + 0.3)


def test_an_images_concepts_are_listed(run, nmn):
    """So short a training gets a few colours wrong, and which ones follows the processor's rounding."""
    listed = Counter()
    true = Counter()
    region_count = 0
    for image in (f"test-{number}" for number in range(8)):
        regions = nmn("concepts", run.path, image, "--json").json
        listed.update((image, each["concepts"]["color"]["value"]) for each in regions if each["object"] > 0.5)
        true.update((image, each.attributes["color"]) for each in run.data().scenes("test")[image].objects)
        region_count += len(regions)
    assert (listed & true).total() > 0.75 * (listed | true).total()
    assert region_count > listed.total()  # The detector's doubles and background are not objects.
    assert "pattern" in nmn("concepts", run.path, "test-3").out


def test_concepts_refuses_what_it_cannot_list(run, tiny_run, nmn):
    assert "has no image 'nowhere'" in nmn("concepts", run.path, "nowhere").err
    assert "has no split 'dev'" in nmn("concepts", run.path, "--split", "dev").err
    assert "has no concepts to list" in nmn("concepts", tiny_run.path).err


def test_scene_graphs_never_reach_the_weights(tmp_path):
    demo = load_data(settings=SMALL)
    examples, weights = list(demo.examples("train"))[:200], []
    for name, graphs in {"with": demo.dataset.scenes("train"), "without": []}.items():
        (tmp_path / name).mkdir()
        JsonlLayout(tmp_path / name).write("train", examples, graphs)
        options = {"data": tmp_path / name, "regions": demo.dataset.root / "regions.h5", "synthesize": 0}
        weights.append(
            train(tmp_path / f"run-{name}", model="nscl", epochs=2, device="cpu", **options).model.state_dict()
        )
    assert all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0])


def test_an_unknown_word_matches_nothing(run):
    zebras = run.execute("Count(Select[zebra])", "test-0")
    riders = run.execute("AnswerLogic(Exist(RelateSub[riding](Select[polygon])))", "test-0")
    assert not zebras.steps[0].value.any() and not riders.steps[1].value.any()
    assert zebras.answer is None and "never met the word 'zebra'" in zebras.reason


def test_fine_tuning_keeps_the_attributes(run, tmp_path):
    settings = {"modules": ["clevr"], "demo.images": 20, "epochs": 1, "learning_rate": 1e-4}
    tuned = train(tmp_path / "tuned", settings=settings, init=run.path, device="cpu")
    assert tuned.model.taxonomy.types() == run.model.taxonomy.types()
    assert tuned.evaluate()["accuracy"] > 0.7


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_it_trains_on_cuda(tmp_path):
    assert (
        train(tmp_path / "run", settings=SMALL | {"device": "cuda", "learning_rate": 0.008}).evaluate()["accuracy"]
        > 0.75
    )
