"""What a run folder stores beside its weights."""

from typing import ClassVar

from pydantic import BaseModel

from nmn_schemas.config import RunConfig

# Each format only adds fields, whose defaults say what the earlier ones meant.
RUN_FORMAT = 3


class Origin(BaseModel):
    """Where a declaration came from, so that a missing one can be asked for by package."""

    kind: str
    name: str
    plugin: str
    package: str | None
    revision: int = 0
    code: str = ""  # a stamp of what it computes


class Vocabulary(BaseModel):
    """Fine-tuning only appends to these lists, so the rows of existing weights keep their meaning."""

    answers: list[str] = []
    words: list[str] = []  # the programs' arguments
    domains: dict[str, list[str]] = {}  # the same, by the domains of the slots that they have filled
    tokens: list[str] = []  # the questions' words, for models that read them
    labels: list[str] = []  # the detector's names and attributes, for the weak teacher
    reserved: list[int] = []  # per slot, the answer that stands for an option which is not among the others

    first_token: ClassVar[int] = 2  # In a batch, 0 is padding and 1 an unknown token.


class EncoderRecord(BaseModel):
    name: str  # as given to --encoder
    probe: list[float]  # its vector for a fixed phrase, which tells it from any other encoder
    published: bool = False  # it is the backend's published one, by its name or as a copy


class TrainingRecord(BaseModel):
    """What runs and parsers both store."""

    format: int
    config: RunConfig
    origins: list[Origin]
    modules: dict[str, str]  # name -> signature
    training_questions: str  # a digest, so that training is never resumed on other data
    training_inputs: dict[str, str] = {}  # likewise for its scene graphs, regions and pictures


class RunRecord(TrainingRecord):
    format: int = RUN_FORMAT
    versions: dict[str, str]
    own_loop: bool = False  # it was saved from Python, so `config` does not say how it was trained
    encoder: EncoderRecord | None = None
    extractor: str | None = None  # where the regions came from
    feature_size: int = 0  # of the extractor's features
    region_size: int = 0  # of the vectors that the model receives
    text_size: int = 0
