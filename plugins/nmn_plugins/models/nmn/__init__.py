"""The teacher-guided, cross-modal module network."""

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_schemas import ModelSpec, Settings
from nmn_schemas.config import Share

nmn_interface = 1


class NetworkSettings(Settings):
    width: PositiveInt = Field(768, description="The size of x, y and Y.")
    dropout: float = Field(0.0, ge=0, lt=1, description="On the projected text.")
    feature_dropout: float = Field(
        0.0, ge=0, lt=1, description="Share of the regions' features hidden from each question."
    )
    context: Share = Field(0.5, description="An argument's vector mixes its words in the question (1) and alone (0).")
    tied: bool = Field(True, description="Answers share their weights with Select's and the filters' arguments.")
    favour_options: bool = Field(True, description="The Choose modules and Compare score their options directly.")


# The paper's model, with none of our additions. Sizes and schedules still follow the data.
PLAIN = {
    "nmn.tied": False,
    "nmn.favour_options": False,
    "nmn.context": 1.0,
    "nmn.feature_dropout": 0.0,
    "nmn.dropout": 0.0,
    "weak_teacher": False,
    "synthesize": 0,
    "curriculum": False,
}
PAPER = PLAIN | {
    "nmn.width": 768,
    "loss_weights.attention": 0.7,
    "loss_weights.boolean": 0.2,
    "loss_weights.answer": 0.1,
    "forcing_start": 1.0,
    "forcing_decay": 0.1,
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "schedule": "constant",
    "weight_decay": 0.0,
    "clip": 0.0,
    "batch_size": 1024,
    "epochs": 50,
}


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ModelSpec(
            name="nmn",
            summary="The teacher-guided, cross-modal module network.",
            network=f"{__name__}.network:Network",
            reads=frozenset({"program", "regions", "text"}),
            settings=NetworkSettings,
            presets={"paper": PAPER, "plain": PLAIN},
        )
    )
