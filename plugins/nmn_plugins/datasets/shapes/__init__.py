"""SHAPES (Andreas et al., 2016): yes-or-no questions about coloured shapes on a 3 × 3 grid."""

from nmn_core import Register, hookimpl
from nmn_schemas import DatasetSpec

nmn_interface = 1


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        DatasetSpec(
            name="shapes",
            summary="SHAPES: 30 × 30 pictures with yes-or-no questions and their layouts.",
            reader=f"{__name__}.reader:Shapes",
            files=("*.input.npy", "*.query_str.txt"),
            train_splits=("train.large",),
            # One cell of each model's maps for each cell of the pictures.
            defaults={"classic-nmn.grid": 3, "film.side": 48},
        )
    )
