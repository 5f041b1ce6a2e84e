"""The teacher-guided, cross-modal module network."""

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_plugins.models.nmn.experiments import PAPER, PLAIN, TABLES
from nmn_schemas import ModelSpec, RunConfig, Settings, Share

nmn_interface = 1


class NetworkSettings(Settings):
    width: PositiveInt = Field(768, description="The size of x, y and Y.")
    dropout: float = Field(0.0, ge=0, lt=1, description="On the projected text.")
    feature_dropout: float = Field(
        0.0, ge=0, lt=1, description="Share of the regions' features hidden from each question."
    )
    context: Share = Field(0.5, description="An argument's vector mixes its words in the question (1) and alone (0).")
    learned_words: bool = Field(False, description="Each argument seen in training adds a learned vector of its own.")
    tied: bool = Field(True, description="Answers share their weights with Select's and the filters' arguments.")
    favour_options: bool = Field(True, description="The Choose modules and Compare score their options directly.")

    def unused(self, config: RunConfig) -> dict[str, str]:
        # The model's defaults switch the weak teacher on, and `config` may not have them yet.
        is_off = "weak_teacher" in config.model_fields_set and not config.weak_teacher
        return {"loss_weights.labels": "the weak teacher is off"} if is_off else {}


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        TABLES,
        ModelSpec(
            name="nmn",
            summary="The teacher-guided, cross-modal module network.",
            network=f"{__name__}.network:Network",
            reads=frozenset({"program", "regions", "text"}),
            settings=NetworkSettings,
            presets={"paper": PAPER, "plain": PLAIN},
        ),
    )
