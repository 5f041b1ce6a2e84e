"""One question, in memory and as a line of JSON."""

from dataclasses import dataclass, field

from pydantic import BaseModel

from nmn_schemas.errors import NmnError
from nmn_schemas.program import Program
from nmn_schemas.program_text import format_program, parse_program
from nmn_schemas.words import Answer, RecordId, Word


@dataclass(slots=True)
class Example:
    """A question about an image. Only the teacher and the scorer may see `answer` and what follows it."""

    id: str
    image: str
    question: str
    program: Program | None = None
    answer: str | None = None
    objects: dict[int, tuple[str, ...]] = field(default_factory=dict)  # step -> ids of its true objects
    attribute_types: dict[str, str] = field(default_factory=dict)  # what the source reveals, such as red -> color
    answers: tuple[str, ...] = ()  # each labeller's, where there are several; `answer` is then their commonest
    options: tuple[str, ...] = ()  # of a multiple-choice question. The answer is one of them, and all may see them.
    place: str | None = field(default=None, compare=False, repr=False)  # its file and row, while it is being read


class QuestionRecord(BaseModel):
    """A line of a `jsonl` dataset's questions."""

    id: RecordId
    image: RecordId
    question: str
    program: str | None = None
    answer: Answer | list[Answer] | None = None
    options: tuple[Answer, ...] = ()
    objects: dict[int, tuple[RecordId, ...]] = {}
    attribute_types: dict[Word, Word] = {}

    @classmethod
    def of(cls, example: Example) -> "QuestionRecord":
        return cls.model_construct(
            id=example.id,
            image=example.image,
            question=example.question,
            program=format_program(example.program) if example.program else None,
            answer=list(example.answers) or example.answer,
            options=example.options,
            objects=example.objects,
            attribute_types=example.attribute_types,
        )

    def example(self) -> Example:
        program = parse_program(self.program) if self.program and self.program.strip() else None
        if stray := [step for step in self.objects if not 0 <= step < len(program or ())]:
            raise NmnError(f"`objects` names step {stray[0]}, which the program does not have; steps count from 0")
        answers = tuple(filter(None, self.answer)) if isinstance(self.answer, list) else ()
        answer = max(answers, key=answers.count, default=None) if isinstance(self.answer, list) else self.answer or None
        known = (answer, self.objects, self.attribute_types, answers)
        return Example(self.id, self.image, self.question, program, *known, self.options)
