"""FiLM: a convolutional network whose feature maps the question scales and shifts. It needs no program."""

from pydantic import Field, PositiveInt, field_validator

from nmn_core import Register, hookimpl
from nmn_schemas import ModelSpec, RunConfig, Settings, absolute_if_here

nmn_interface = 1


class FilmSettings(Settings):
    side: int = Field(
        64, ge=32, le=1024, description="Pictures are scaled to this square; the maps are 16 times smaller."
    )
    backbone: str | None = Field(None, description="A ResNet's name or path, whose frozen features replace the pixels.")
    overlap: bool = Field(False, description="Read pixels with the paper's overlapping kernels, which cost far more.")
    word_size: PositiveInt = Field(32, description="The size of a word's embedding.")
    gru_size: PositiveInt = Field(128, description="The size of the GRU's state.")
    blocks: PositiveInt = Field(3, description="FiLM-ed residual blocks.")
    channels: PositiveInt = Field(64, description="Feature maps in each block.")
    projection: PositiveInt = Field(128, description="Feature maps that the classifier pools.")
    hidden: PositiveInt = Field(256, description="The size of the classifier's hidden layer.")
    dropout: float = Field(0.0, ge=0, lt=1, description="On the question's vector and in the classifier.")

    _absolute = field_validator("backbone")(absolute_if_here)

    def unused(self, config: RunConfig) -> dict[str, str]:
        return {"overlap": "film.backbone reads the pixels"} if self.backbone else {}


PAPER = {
    "film.side": 224,
    "film.overlap": True,
    "film.word_size": 200,
    "film.gru_size": 4096,
    "film.blocks": 4,
    "film.channels": 128,
    "film.projection": 512,
    "film.hidden": 1024,
    "film.dropout": 0.0,
    "synthesize": 0,
    "curriculum": False,
    "learning_rate": 3e-4,
    "schedule": "constant",
    "weight_decay": 1e-5,
    "clip": 0.0,
    "batch_size": 64,
    "epochs": 80,
}


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ModelSpec(
            name="film",
            summary="Feature-wise linear modulation: answers from the picture and the question, with no program.",
            network=f"{__name__}.network:Network",
            reads=frozenset({"pixels", "tokens"}),
            settings=FilmSettings,
            presets={"paper": PAPER},
        )
    )
