"""`nmn data synthesize`: a new dataset of questions about another's scene graphs."""

from pathlib import Path
from typing import Any

from nmn_core.base.files import atomic, inside
from nmn_core.data.data import Data
from nmn_core.data.jsonl_layout import JsonlLayout
from nmn_core.data.region_files import write_regions
from nmn_core.data.training_set import heldout_images, synthesize
from nmn_schemas import Example, NmnError, Scene, SceneGraph


def synthesize_data(
    data: Data,
    out: str | Path,
    per_image: int = 20,
    seed: int = 0,
    test_share: float = 0.2,
    splits: list[str] | None = None,
) -> dict[str, Any]:
    """Questions for the scene graphs of `splits`, as a dataset with the splits train and test, on different images."""
    out, splits = Path(out), splits or data.train_splits
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise NmnError(f"{out} is not empty. Choose another --out.")
    scenes, source = data.scenes(*splits), data.dataset.regions(splits)
    images = [image for image in scenes if source is None or image in source.counts]
    if not images:
        lacking = "scene graphs with regions" if len(scenes) else "scene graphs"
        raise NmnError(f"{data.location} has no {lacking} in {' + '.join(splits)}.")
    ontology = data.ontology(from_answers=True)
    test = set(heldout_images(images, test_share, len(images) - 1)) if test_share else set()
    counts = {}
    with atomic(out) as folder:
        layout = JsonlLayout(folder)
        layout.pictures.mkdir(parents=True)
        for split, chosen in {"train": [each for each in images if each not in test], "test": sorted(test)}.items():
            if chosen:
                graphs = (_spelt_out(scenes[image], Scene(scenes[image], ontology)) for image in chosen)
                examples = (
                    _with_types(each, ontology.attribute_types)
                    for each in synthesize(data, scenes, chosen, ontology, per_image, (seed, split), exported=True)
                )
                counts[split] = layout.write(split, examples, graphs)
        if source:
            write_regions(layout.regions, source.extractor, ((image, source.read([image])[0]) for image in images))
        for image in images:
            if picture := data.dataset.picture(image):
                picture.save(inside(layout.pictures, f"{image}.png"), compress_level=1)
        if out.exists():
            out.rmdir()
    return {"questions": counts, "images": len(images), "scene_graphs_without_regions": len(scenes) - len(images)}


def _spelt_out(graph: SceneGraph, scene: Scene) -> SceneGraph:
    """Writes learned categories into the graph, since the programs that taught them are not exported."""
    for stored, each in zip(graph.objects, scene.objects, strict=True):
        stored.categories = sorted(each.kinds - {each.name})
    return graph


def _with_types(example: Example, types: dict[str, list[str]]) -> Example:
    words = [*(word for step in example.program or () for word in step.arguments), example.answer or ""]
    example.attribute_types = {word: types[word][0] for word in words if word in types}
    return example
