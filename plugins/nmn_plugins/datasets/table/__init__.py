"""A folder of pictures with a spreadsheet of questions."""

from pydantic import Field

from nmn_core import Register, hookimpl
from nmn_schemas import DatasetSpec, Settings, Share

nmn_interface = 1
TABLES = ("[!.~]*.[cC][sS][vV]", "[!.~]*.[tT][sS][vV]", "[!.~]*.[xX][lL][sS][xX]")  # Excel's lock files begin with ~.


class TableSettings(Settings):
    test_share: Share = Field(0.2, description="Share of the images that is tested on, where a table names no splits.")


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        DatasetSpec(
            name="table",
            summary="Your own data: images/ and a CSV, TSV or xlsx of image, question and answer.",
            reader=f"{__name__}.reader:Table",
            settings=TableSettings,
            files=("questions.csv", *TABLES),
            fallback=True,
        )
    )
