"""VQA v1 (Antol et al., 2015) and v2 (Goyal et al., 2017), as their downloads unpack."""

from typing import Literal

from pydantic import Field

from nmn_core import Register, hookimpl
from nmn_schemas import DatasetSpec, Settings

nmn_interface = 1
QUESTION_FILES = ("*OpenEnded_*_questions.json", "*[Qq]uestions*/*OpenEnded_*_questions.json")


class VqaSettings(Settings):
    release: Literal["v1", "v2", "abstract"] | None = Field(
        None, description="The questions to read, where the folder has several releases."
    )


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        DatasetSpec(
            name="vqa",
            summary="VQA v1 and v2: open-ended questions with ten answers each, as downloaded.",
            reader=f"{__name__}.reader:Vqa",
            settings=VqaSettings,
            files=QUESTION_FILES,
            report_splits=("val",),
            modules=("attention", "boolean", "answer", "reasoning"),
            noisy=True,
        )
    )
