"""Our own layout, for users' data."""

from nmn_core import Register, hookimpl
from nmn_schemas import DatasetSpec

nmn_interface = 1


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        DatasetSpec(
            name="jsonl",
            summary="Your own data: questions and scenes as JSON Lines, with a region file or pictures.",
            reader=f"{__name__}.reader:Jsonl",
            files=("*.questions.jsonl", "*.scenes.jsonl"),
        )
    )
