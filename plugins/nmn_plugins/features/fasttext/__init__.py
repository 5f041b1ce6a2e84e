"""fastText for the words, and the detector's own features for the regions."""

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_schemas import FeatureSpec, LocalSettings

nmn_interface = 1


class LocalFastText(LocalSettings):
    size: PositiveInt = Field(96, description="The size of the local vectors.")
    epochs: PositiveInt = Field(5, description="Passes over the questions.")


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        FeatureSpec(
            name="fasttext",
            summary="fastText word vectors, with the detector's region features.",
            encoder=f"{__name__}.encoder:FastText",
            published="facebook/fasttext-en-vectors",
            settings=LocalFastText,
        )
    )
