"""A table of questions, with its pictures beside it or inside it: a spreadsheet, or a set from Hugging Face."""

from typing import Literal

from pydantic import Field

from nmn_core import Register, hookimpl
from nmn_schemas import DatasetSpec, Settings, Share

nmn_interface = 1
SPREADSHEETS = ("[!.~]*.[cC][sS][vV]", "[!.~]*.[tT][sS][vV]", "[!.~]*.[xX][lL][sS][xX]")  # Lock files begin with ~.
HUB_FILES = ("metadata.csv", "metadata.jsonl", "[!.]*.parquet", "data-*-of-*.arrow")
HUB_DEPTH = 3  # Hugging Face's files are looked for in the folder itself, and this many levels below it.

Notation = Literal["text", "letter", "from-0", "from-1"]


class TableSettings(Settings):
    test_share: Share = Field(0.2, description="Share of the images that is tested on, where a table names no splits.")
    answers_as: Notation | None = Field(
        None, description="How an answer names one of its options, where the table leaves that open."
    )


@hookimpl
def nmn_register(register: Register) -> None:
    hub_files = ("*/" * depth + name for depth in range(HUB_DEPTH + 1) for name in HUB_FILES)
    register(
        DatasetSpec(
            name="table",
            summary="Pictures with a table of questions: CSV, TSV, xlsx, or Hugging Face's imagefolder and Parquet.",
            reader=f"{__name__}.reader:Table",
            settings=TableSettings,
            files=("questions.csv", *SPREADSHEETS, *hub_files),
            fallback=True,
            modules=("attention", "boolean", "answer", "reasoning"),
            from_object=f"{__name__}.hub_objects:saved_folder",
        )
    )
