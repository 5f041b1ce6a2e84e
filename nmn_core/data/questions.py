"""Questions as columns, so that a million of them open at once and a batch is a few array lookups."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic_core import from_json, to_json

from nmn_core.base.arrays import Arrays, Blobs, spans, starts, write_arrays
from nmn_core.base.registry import registry
from nmn_core.base.seeds import text_hash
from nmn_schemas import Example, ModuleSpec, Step, normal_question
from nmn_schemas.limits import MAX_INPUTS, MAX_SLOTS
from nmn_schemas.program import canonical

BACK_OFFS = 6
CHUNK = 2000
_PADDING = [[-1] * count for count in range(max(MAX_INPUTS, MAX_SLOTS) + 1)]


def program_keys(example: Example, modules: Mapping[str, ModuleSpec]) -> list[int]:
    """Hashes of the whole program, its last three, two and one steps, its last module, and nothing at all.

    A question without a program has its text and its first words instead.
    """
    if example.program is None:
        words = normal_question(example.question).split()
        texts = [" ".join(words[:count]) for count in (len(words), 4, 3, 2, 1)]
    else:
        program = canonical(example.program, modules)
        steps = [f"{step.module}[{','.join(step.arguments)}]" for step in program]
        texts = [
            f"{steps}{[step.inputs for step in program]}",
            *("".join(steps[-count:]) for count in (3, 2, 1)),
            program[-1].module,
        ]
    return [*map(text_hash, texts), 0]


class Steps(NamedTuple):
    """The steps of some questions, one question after another."""

    rows: np.ndarray  # (steps,) in the table
    counts: np.ndarray  # (questions,)
    modules: np.ndarray  # (steps,) indices into the table's `modules`
    inputs: np.ndarray  # (steps, MAX_INPUTS) indices within the program, or -1
    arguments: np.ndarray  # (steps, MAX_SLOTS) indices into the table's `words`, or -1


class Questions:
    """A table of examples. Strings are stored once, in `images`, `answers`, `modules` and `words`."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.images: list[str] = list(arrays.notes["images"])
        self.answers: list[str] = list(arrays.notes["answers"])
        self.modules: list[str] = list(arrays.notes["modules"])
        self.words: list[str] = list(arrays.notes["words"])
        self.digest: str = arrays.notes["digest"]  # of the whole content
        self.several_answers: bool = arrays.notes["several_answers"]
        self.has_options: bool = arrays.notes["options"]
        self._records = Blobs(arrays)
        self.step_starts = starts(arrays["step_counts"])

    @classmethod
    def of(cls, examples: Iterable[Example]) -> Self:
        """A table in memory."""
        packer = _Packer()
        return cls(Arrays(packer.pack(list(examples)), packer.notes))

    @staticmethod
    def write(path: Path, examples: Iterable[Example]) -> None:
        packer, stream = _Packer(), iter(examples)

        def chunks() -> Iterator[dict[str, np.ndarray]]:
            yield packer.pack([])
            while chunk := list(islice(stream, CHUNK)):
                yield packer.pack(chunk)

        write_arrays(path, chunks(), packer.notes)

    def __len__(self) -> int:
        return len(self.arrays["image"])

    def __getitem__(self, row: int | np.integer) -> Example:
        identifier, image, question, steps, answer, objects, types, *several = from_json(self._records[int(row)])
        program = steps and tuple([Step(module, tuple(words), tuple(inputs)) for module, words, inputs in steps])
        options = several.pop() if several and isinstance(several[-1], list) else ()
        true_objects = {step: tuple(ids) for step, ids in objects}
        return Example(
            identifier, image, question, program, answer, true_objects, types, tuple(several), tuple(options)
        )

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    @property
    def image(self) -> np.ndarray:
        return self.arrays["image"]

    @property
    def answer(self) -> np.ndarray:
        """Indices into `answers`, or -1."""
        return self.arrays["answer"]

    @property
    def step_counts(self) -> np.ndarray:
        return self.arrays["step_counts"]

    @cached_property
    def by_image(self) -> np.ndarray:
        return self.grouped(np.arange(len(self)))

    def grouped(self, rows: np.ndarray) -> np.ndarray:
        """The rows with each image's questions together, so that its regions are read and projected once."""
        return rows[np.argsort(self.image[rows], kind="stable")]

    def image_groups(self) -> Iterator[tuple[str, np.ndarray]]:
        bounds = starts(np.bincount(self.image, minlength=len(self.images)))
        for index, image in enumerate(self.images):
            yield image, self.by_image[bounds[index] : bounds[index + 1]]

    def steps(self, rows: np.ndarray) -> Steps:
        counts = self.step_counts[rows].astype(np.int64)
        places = spans(self.step_starts[rows], counts)
        return Steps(places, counts, *(self.arrays[name][places] for name in ("module", "inputs", "arguments")))

    def find(self, identifier: str) -> int | None:
        rows = np.flatnonzero(self.arrays["id_hash"] == text_hash(identifier))
        return int(rows[0]) if rows.size else None

    def images_of(self, rows: np.ndarray) -> list[str]:
        return [self.images[index] for index in np.unique(self.image[rows])]

    def repeated_ids(self, rows: np.ndarray) -> list[str]:
        _, first, counts = np.unique(self.arrays["id_hash"][rows], return_index=True, return_counts=True)
        return [self[row].id for row in rows[np.sort(first[counts > 1])]]


class _Packer:
    def __init__(self) -> None:
        self.modules = registry().all(ModuleSpec)
        self.content = sha256()
        self.notes: dict[str, Any] = {
            "images": {},
            "answers": {},
            "modules": {},
            "words": {},
            "several_answers": False,
            "options": False,
        }

    def pack(self, examples: list[Example]) -> dict[str, np.ndarray]:
        images, answers, modules, words = (self.notes[name] for name in ("images", "answers", "modules", "words"))
        programs = [example.program or () for example in examples]
        steps = [step for program in programs for step in program]
        records = [
            to_json(
                [
                    each.id,
                    each.image,
                    each.question,
                    each.program,
                    each.answer,
                    list(each.objects.items()),
                    each.attribute_types,
                    *each.answers,
                    *([each.options] if each.options else []),  # Stored runs hold digests of records without any.
                ]
            )
            for each in examples
        ]
        self.notes["several_answers"] |= any(each.answers for each in examples)
        self.notes["options"] |= any(each.options for each in examples)
        self.content.update(b"".join(records))
        self.notes["digest"] = self.content.hexdigest()[:24]
        arguments = [
            [words.setdefault(word, len(words)) for word in step.arguments] + _PADDING[MAX_SLOTS - len(step.arguments)]
            for step in steps
        ]
        inputs = [[*step.inputs, *_PADDING[MAX_INPUTS - len(step.inputs)]] for step in steps]
        return Blobs.pack(records) | {
            "id_hash": np.array([text_hash(each.id) for each in examples], np.int64),
            "image": np.array([images.setdefault(each.image, len(images)) for each in examples], np.int32),
            "answer": np.array(
                [-1 if each.answer is None else answers.setdefault(each.answer, len(answers)) for each in examples],
                np.int32,
            ),
            "blind_keys": np.array([program_keys(each, self.modules) for each in examples], np.int64).reshape(
                -1, BACK_OFFS
            ),
            "step_counts": np.array(list(map(len, programs)), np.int16),
            "argument_counts": np.array([sum(len(step.arguments) for step in each) for each in programs], np.int16),
            "module": np.array([modules.setdefault(step.module, len(modules)) for step in steps], np.int16),
            "inputs": np.array(inputs, np.int8).reshape(-1, MAX_INPUTS),
            "arguments": np.array(arguments, np.int32).reshape(-1, MAX_SLOTS),
        }
