"""Learns categories and attribute types from training programs and scene graphs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from nmn_core.base.console import track
from nmn_core.data.questions import Questions
from nmn_core.data.scene_store import SceneStore
from nmn_schemas import Example, ModuleSpec, Ontology, SceneGraph

# A link must be this frequent beside the word's commonest one. Gold programs have stray ids and types.
RARE_TYPE = 0.1
RARE_CATEGORY = 0.01


def learn_ontology(
    questions: Questions,
    scenes: SceneStore,
    modules: Mapping[str, ModuleSpec],
    usable: Callable[[str], bool],
    from_answers: bool = False,
) -> Ontology:
    """Reads the images that are `usable`. The teacher's ontology reads no answer; the weak teacher's may."""
    learner = _Learner(modules)
    for image, rows in track(questions.image_groups(), "Learning words", len(questions.images)):
        if usable(image):
            graph = scenes.get(image)
            for row in rows:
                example = questions[row]
                learner.read_program(example, graph)
                if from_answers:
                    learner.read_answer(example, graph)
            learner.read_graph(graph)
    asked = set(questions.images)
    for image in scenes:
        if image not in asked and usable(image):
            learner.read_graph(scenes[image])
    return Ontology(
        categories=_frequent(learner.categories, RARE_CATEGORY),
        attribute_types=_frequent(learner.guessed_types | learner.types, RARE_TYPE),
    )


def _frequent(links: dict[str, Counter[str]], floor: float) -> dict[str, list[str]]:
    return {
        word: [other for other, count in counts.most_common() if count >= floor * max(counts.values())]
        for word, counts in sorted(links.items())
    }


class _Learner:
    def __init__(self, modules: Mapping[str, ModuleSpec]) -> None:
        self.domains = {name: [slot.domain for slot in spec.slots if not slot.option] for name, spec in modules.items()}
        self.categories: dict[str, Counter[str]] = defaultdict(Counter)
        self.types: dict[str, Counter[str]] = defaultdict(Counter)
        self.guessed_types: dict[str, Counter[str]] = defaultdict(Counter)

    def read_graph(self, graph: SceneGraph | None) -> None:
        for attributes in [graph.attributes, *(each.attributes for each in graph.objects)] if graph else []:
            for attribute_type, word in attributes.items() if isinstance(attributes, dict) else ():
                self.types[word][attribute_type] += 1

    def read_program(self, example: Example, graph: SceneGraph | None) -> None:
        for word, attribute_type in example.attribute_types.items():
            self.types[word][attribute_type] += 1
        if graph is None or not example.objects:
            return
        for index, step in enumerate(example.program or ()):
            domains = self.domains[step.module]
            if domains == ["name"] and not step.inputs:
                # Select[furniture] points at a chair, so chairs are furniture.
                for each in graph.objects:
                    if each.id in example.objects.get(index, ()):
                        self.categories[each.name][step.arguments[0]] += 1
            elif domains == ["attribute type"]:
                # An object that is asked about by color, and has one attribute, shows a color.
                ids = {identifier for source in step.inputs for identifier in example.objects.get(source, ())}
                for each in graph.objects:
                    if each.id in ids and len(each.attributes) == 1 and isinstance(each.attributes, list):
                        self.guessed_types[each.attributes[0]][step.arguments[0]] += 1

    def read_answer(self, example: Example, graph: SceneGraph | None) -> None:
        if not example.program or example.answer is None:
            return
        last = example.program[-1]
        if self.domains[last.module] == ["attribute type"]:
            self.types[example.answer][last.arguments[0]] += 1
        elif graph is None and not last.arguments and len(last.inputs) == 1 and not example.answer.isdigit():
            # "Which furniture is ...?" is answered "chair". The noun comes last among a step's inputs.
            # With a graph there is no need to guess so.
            step = example.program[last.inputs[0]]
            while step.inputs and self.domains[step.module] not in (["relation"], ["attribute type"]):
                step = example.program[step.inputs[-1]]
            if self.domains[step.module] == ["name"] and example.answer not in ("yes", "no"):
                self.categories[example.answer][step.arguments[0]] += 1
