"""Regions that lie in the same spaces as words."""

from pydantic import Field, field_validator

from nmn_core import Register, hookimpl
from nmn_schemas import MAX_REGIONS, ExtractorSpec, Settings, absolute_if_here

nmn_interface = 1
FORMER_DEFAULTS = {"padding_stride": 1, "overview": True}


class OpenSettings(Settings):
    detector: str = Field("google/owlvit-base-patch32", description="An OWL-ViT or OWLv2, on the hub or in a folder.")
    encoder: str = Field("google/siglip2-base-patch16-224", description="A SigLIP or SigLIP 2 of fixed resolution.")
    regions: int = Field(64, ge=2, le=MAX_REGIONS, description="Per picture. The first is the whole picture.")
    tiles: int = Field(2, ge=1, le=64, description="The most tiles that the encoder sees a picture in.")
    padding_stride: int = Field(5, ge=1, description="The detector encodes one in so many patches of its padding.")
    overview: bool = Field(False, description="The encoder sees the whole picture once more, as one tile.")

    _absolute = field_validator("detector", "encoder")(absolute_if_here)


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ExtractorSpec(
            name="open",
            summary="Any object from OWL-ViT, with its vector and SigLIP's, which can be scored against words.",
            extractor=f"{__name__}.extractor:OpenExtractor",
            settings=OpenSettings,
            former_defaults=FORMER_DEFAULTS,
            details=("regions", "tiles", "padding_stride", "overview"),
        )
    )
