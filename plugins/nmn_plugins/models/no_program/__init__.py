"""A control: the same frozen features, and no program."""

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_plugins.models.nmn.experiments import PAPER_SCHEDULE
from nmn_schemas import ModelSpec, Settings

nmn_interface = 1


class NetworkSettings(Settings):
    width: PositiveInt = Field(256, description="The size of the hidden layers.")


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ModelSpec(
            name="no-program",
            summary="Answers from the frozen features with one attention step, to show what the modules add.",
            network=f"{__name__}.network:Network",
            reads=frozenset({"regions", "text"}),
            settings=NetworkSettings,
            presets={"paper": PAPER_SCHEDULE | {"no-program.width": 768}, "plain": {}},
        )
    )
