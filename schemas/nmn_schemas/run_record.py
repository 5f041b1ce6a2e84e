"""What a run folder stores beside its weights."""

from pydantic import BaseModel

from nmn_schemas.config import RunConfig

RUN_FORMAT = 1


class Origin(BaseModel):
    """Where a declaration came from, so that a missing one can be asked for by package."""

    kind: str
    name: str
    plugin: str
    package: str | None


class Vocabulary(BaseModel):
    """Fine-tuning only appends to these lists, so the rows of existing weights keep their meaning."""

    answers: list[str] = []
    words: list[str] = []  # the programs' arguments
    tokens: list[str] = []  # the questions' words, for models that read them
    labels: list[str] = []  # the detector's names and attributes, for the weak teacher


class EncoderRecord(BaseModel):
    name: str  # as given to --encoder
    probe: list[float]  # its vector for a fixed phrase, which tells it from any other encoder


class TrainingRecord(BaseModel):
    """What runs and parsers both store."""

    format: int
    config: RunConfig
    origins: list[Origin]
    modules: dict[str, str]  # name -> signature
    training_questions: str  # a digest, so that training is never resumed on other data


class RunRecord(TrainingRecord):
    format: int = RUN_FORMAT
    versions: dict[str, str]
    encoder: EncoderRecord | None = None
    extractor: str | None = None  # where the regions came from
    feature_size: int = 0  # of the extractor's features
    region_size: int = 0  # of the vectors that the model receives
    text_size: int = 0
