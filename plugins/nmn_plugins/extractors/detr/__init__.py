"""Boxes from DETR, described by a ResNet."""

from pydantic import Field, field_validator

from nmn_core import Register, hookimpl
from nmn_schemas import MAX_REGIONS, ExtractorSpec, Settings, absolute_if_here

nmn_interface = 1


class DetrSettings(Settings):
    detector: str = Field("facebook/detr-resnet-50", description="The DETR that finds boxes: a hub name or a folder.")
    backbone: str = Field("microsoft/resnet-50", description="The ResNet that describes them.")
    regions: int = Field(36, ge=1, le=MAX_REGIONS, description="The most detected boxes per picture.")

    _absolute = field_validator("detector", "backbone")(absolute_if_here)


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ExtractorSpec(
            name="detr",
            summary="COCO's objects from DETR, each with a ResNet's features of its crop and of the whole picture.",
            extractor=f"{__name__}.extractor:Detr",
            settings=DetrSettings,
        )
    )
