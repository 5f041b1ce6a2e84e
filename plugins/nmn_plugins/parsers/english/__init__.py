"""The ready-to-use parser of English questions about photographs, and the questions that it learns from."""

from pydantic import Field, NonNegativeInt, PositiveInt

from nmn_core import Register, hookimpl
from nmn_plugins.parsers.generator import GeneratorSettings
from nmn_schemas import DatasetSpec, ParserSpec, Settings

nmn_interface = 1
# What programs select for "who", "where", "what" and pronouns.
IMPLIED_NAMES = ("person", "place", "thing", "this", "he", "she", "they")


class EnglishSettings(GeneratorSettings):
    tidy: bool = Field(True, description="Whether it drops thanks and instructions, and mends slips of typing.")


class WordingsSettings(Settings):
    questions: PositiveInt = Field(2000, description="Training questions to draw from the templates.")
    demo_questions: NonNegativeInt = Field(300, description="Training questions in the demo's wording.")
    gqa: tuple[str, ...] = Field((), description="GQA folders whose `val` questions join them.")
    gqa_as_shipped: bool = Field(False, description="Take only the GQA questions that the shipped parser learned from.")
    second_stage: bool = Field(False, description="Adds the wordings of the second stage of training.")
    seed: NonNegativeInt = Field(0, description="Fixes the questions.")


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ParserSpec(
            name="english",
            summary="A trained parser of everyday English and of GQA's questions.",
            parser=f"{__name__}.parser:English",
            settings=EnglishSettings,
            former_defaults={"tidy": False},
            trained=__name__,
            seen={"gqa": ("val",)},
        ),
        DatasetSpec(
            name="wordings",
            summary="Questions in many wordings with their programs, and no pictures. It trains parsers.",
            reader=f"{__name__}.wordings.reader:Wordings",
            settings=WordingsSettings,
            modules=("attention", "boolean", "answer", "reasoning"),
        ),
    )
