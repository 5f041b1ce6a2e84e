"""A small world of coloured shapes, generated offline from a seed."""

from pydantic import Field, NonNegativeInt, PositiveInt

from nmn_core import Register, hookimpl
from nmn_schemas import DatasetSpec, RunConfig, Settings

nmn_interface = 1


class DemoSettings(Settings):
    images: int = Field(2400, ge=2, description="Training images.")
    test_images: PositiveInt = Field(300, description="Test images.")
    questions: PositiveInt = Field(10, description="Questions per image.")
    module_questions: NonNegativeInt = Field(3, description="Further questions per image for each module of --modules.")
    noise: float = Field(
        1.0, ge=0, le=4, description="How often the detector shifts, doubles, misses and invents boxes."
    )
    cogent: bool = Field(False, description="Test on pairs of colour and shape that training never shows.")
    seed: NonNegativeInt = Field(0, description="Fixes the pictures and questions.")

    def unused(self, config: RunConfig) -> dict[str, str]:
        return {} if config.modules else {"module_questions": "--modules names no module"}


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        DatasetSpec(
            name="demo",
            summary="Rendered shapes with imperfect detections and synthesized questions.",
            reader=f"{__name__}.reader:Demo",
            settings=DemoSettings,
            check_settings={"demo.images": 20, "demo.test_images": 4},
            encoders={"lxmert": "local", "fasttext": "local"},
            # Its regions have only 64 features, and one quick pass teaches an encoder its few words.
            defaults={"lxmert.hidden": 64, "lxmert.steps": 340, "lxmert.learning_rate": 3e-3},
        )
    )
