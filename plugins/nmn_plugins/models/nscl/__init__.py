"""The neuro-symbolic concept learner (Mao et al., 2019) and its semantic parser."""

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_plugins.modules.reasoning import reasoning_bodies
from nmn_schemas import BodySpec, CommandSpec, ModelSpec, ParserSpec, RunConfig, Settings, Share

nmn_interface = 1
MODULES = (
    *("Select", "Scene", "AllObjects", "FilterAttr", "FilterNot", "FilterPos"),
    *("RelateSub", "RelateObj", "RelateAttr", "Fusion", "Union"),
    *("Exist", "VerifyAttr", "VerifyPos", "VerifyRelSub", "VerifyRelObj", "Same", "Different"),
    *("SameAll", "DifferentAll", "CountEqual", "CountLess", "CountMore", "And", "Or"),
    *("ChooseName", "ChooseAttr", "ChoosePos", "ChooseRel", "Compare", "Common"),
    *("QueryName", "QueryAttr", "QueryPos", "Count", "AnswerLogic"),
)


class LearnerSettings(Settings):
    attributes: PositiveInt = Field(9, description="Attribute operators. Rarer types than these share one more.")
    width: PositiveInt = Field(256, description="Of the layer that all operators read.")
    embedding: PositiveInt = Field(64, description="The size of concept embeddings.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Share of an object's features hidden in training.")
    visual_relations: bool = Field(False, description="Relations read objects' features too, not only their boxes.")

    def unused(self, config: RunConfig) -> dict[str, str]:
        is_guided = config.teacher_forcing or config.multi_task or config.losses
        # The body of an outside module may give logits, which the matcher turns into an attention.
        if is_guided or config.modules or config.replace:
            return {}
        return {"matching": "nscl learns from answers alone, so no object is matched to a region"}


class GruSettings(Settings):
    width: PositiveInt = Field(96, multiple_of=2, description="Of the embeddings and of both GRUs.")


class ReinforceSettings(GruSettings):
    run: str | None = Field(None, description="A run whose model executes the programs, in place of the scene graphs.")
    tries: int = Field(8, ge=2, description="Programs sampled for each question.")
    exploration: Share = Field(0.15, description="Share of the choices made at random; it halves during training.")


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ModelSpec(
            name="nscl",
            summary="The neuro-symbolic concept learner: concepts from answers alone, and an executor without weights.",
            network=f"{__name__}.network:ConceptLearner",
            reads=frozenset({"program", "regions"}),
            settings=LearnerSettings,
        ),
        ParserSpec(
            name="gru",
            summary="NS-CL's semantic parser, a bidirectional GRU with a GRU decoder, trained from programs.",
            parser=f"{__name__}.gru:GruParser",
            settings=GruSettings,
        ),
        ParserSpec(
            name="gru-reinforce",
            summary="NS-CL's semantic parser, trained from answers alone by REINFORCE.",
            parser=f"{__name__}.reinforce:ReinforcedParser",
            settings=ReinforceSettings,
        ),
        CommandSpec(
            name="concepts",
            summary=(
                "List the concepts that a concept learner sees in an image, or score them against the scene graphs."
            ),
            command=f"{__name__}.command:concepts",
            examples=("nmn concepts runs/nscl test-0", "nmn concepts runs/clevr --split val"),
        ),
        *(BodySpec(model="nscl", module=name, neural=f"{__name__}.bodies:{name}") for name in MODULES),
        *reasoning_bodies("nscl"),
    )
