"""The paper's forcing schedule and multi-task loss, and TensorBoard."""

from nmn_core import Register, hookimpl
from nmn_schemas import CallbackSpec, ForcingSpec, LossSpec

nmn_interface = 1


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ForcingSpec(
            name="linear",
            summary="From forcing_start down by forcing_decay each epoch, as in the paper.",
            schedule=f"{__name__}.guidance:Linear",
            uses=("forcing_start", "forcing_decay"),
        ),
        LossSpec(
            name="multi-task",
            summary="A loss on each step that has a true value.",
            term=f"{__name__}.guidance:MultiTask",
        ),
        CallbackSpec(
            name="tensorboard",
            summary="Writes each epoch's metrics for TensorBoard.",
            callback=f"{__name__}.board:Board",
        ),
    )
