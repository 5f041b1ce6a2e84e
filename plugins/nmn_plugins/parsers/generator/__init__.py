"""The program generator: a transformer from question to program."""

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_schemas import ParserSpec, Settings

nmn_interface = 1
HEAD_SIZE = 32


class GeneratorSettings(Settings):
    """The pretrained weights are chosen with `--encoder`."""

    width: PositiveInt = Field(256, multiple_of=HEAD_SIZE, description="Of the decoder, and of the local encoder.")
    layers: PositiveInt = Field(2, description="Of the decoder, and of the local encoder.")
    dropout: float = Field(0.1, ge=0, lt=1, description="Share of activations dropped in training.")
    learn_rare_plurals: bool = Field(True, description='Training copies "knife" from "knives", as parsing always does.')


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ParserSpec(
            name="generator",
            summary="A transformer that writes well-typed programs and copies their arguments from the question.",
            parser=f"{__name__}.network:Generator",
            settings=GeneratorSettings,
        )
    )
