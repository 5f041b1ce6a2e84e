"""Scene graphs by image id, read one at a time."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from nmn_core.base.arrays import Arrays, Blobs, write_arrays
from nmn_core.base.cache import digest
from nmn_schemas import GraphObject, NmnError, SceneGraph


class SceneStore:
    def __init__(self, paths: list[Path]) -> None:
        self.key = [path.name for path in paths]
        self._places: dict[str, tuple[Blobs, int]] = {}
        for path in paths:
            graphs = Blobs(Arrays.open(path))
            self._places |= {image: (graphs, row) for image, row in graphs.arrays.notes["images"].items()}

    def digest(self) -> str:
        """Of the graphs themselves, wherever their files lie."""
        stores = dict.fromkeys(graphs for graphs, _ in self._places.values())
        return digest([hashlib.sha256(graphs.arrays["blobs"].data).hexdigest() for graphs in stores])

    @staticmethod
    def write(path: Path, graphs: Iterable[SceneGraph], source: str) -> None:
        images: dict[str, int] = {}

        def chunks() -> Iterator[dict[str, np.ndarray]]:
            yield Blobs.pack([])
            for graph in graphs:
                if graph.image in images:
                    raise NmnError(f"{source} has two scene graphs for the image {graph.image!r}. Remove one.")
                images[graph.image] = len(images)
                yield Blobs.pack([_with_sorted_keys(graph).model_dump_json(exclude_defaults=True).encode()])

        write_arrays(path, chunks(), {"images": images})

    def get(self, image: str) -> SceneGraph | None:
        return self[image] if image in self._places else None

    def __getitem__(self, image: str) -> SceneGraph:
        graphs, row = self._places[image]
        return SceneGraph.model_validate_json(graphs[row])

    def __contains__(self, image: str) -> bool:
        return image in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _with_sorted_keys(graph: SceneGraph) -> SceneGraph:
    """The synthesizer draws from these, so their order in the file would otherwise change its questions."""
    holders: list[SceneGraph | GraphObject] = [graph, *graph.objects]
    for each in holders:
        if isinstance(each.attributes, dict):
            each.attributes = dict(sorted(each.attributes.items()))
    for each in graph.objects:
        if len(each.relations) > 1:
            each.relations = dict(sorted(each.relations.items()))
    return graph
