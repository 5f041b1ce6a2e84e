"""The open-vocabulary module network, and the untrained run of it that is built in."""

from pydantic import Field, PositiveInt, field_validator

from nmn_core import Register, hookimpl
from nmn_plugins.modules.reasoning import reasoning_bodies
from nmn_schemas import BodySpec, ModelSpec, RunSpec, Settings, absolute_if_here

nmn_interface = 1
MODEL = "open-nmn"
BODIES = {
    f"{__name__}.bodies": (
        *("FilterAttr", "FilterNot", "FilterPos", "RelateSub", "RelateObj", "RelateAttr", "Union", "AnswerLogic"),
        *("Select", "Scene", "Fusion", "Exist", "VerifyAttr", "VerifyPos", "VerifyRelSub", "VerifyRelObj"),
        *("Same", "Different", "SameAll", "DifferentAll", "And", "Or"),
    ),
    f"{__name__}.answering": (
        *("QueryName", "QueryAttr", "QueryPos", "ChooseName", "ChooseAttr", "ChoosePos"),
        *("ChooseRel", "Compare", "Common"),
    ),
    f"{__name__}.counting": ("Count",),
}
OF_LIKELY_MEMBERS = (
    *("Quantity", "All", "Exceeds", "Except", "Extreme", "Nth"),
    *("Closest", "Farthest", "Between", "PartOf"),
)


class NetworkSettings(Settings):
    words: str | None = Field(None, description="A TOML file of your own names and attributes, added to the lists.")
    edition: int = Field(2, ge=1, le=2, description="Of the built-in word lists and rules. A run keeps its own.")
    width: PositiveInt = Field(64, description="Of the learned projections of regions and words.")

    _absolute = field_validator("words")(absolute_if_here)


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        ModelSpec(
            name=MODEL,
            summary="Modules that score regions against any word, with or without training.",
            network=f"{__name__}.network:OpenNetwork",
            reads=frozenset({"program", "regions"}),
            extractor="open",
            open_vocabulary=True,
            settings=NetworkSettings,
            former_defaults={"edition": 1},
        ),
        RunSpec(
            name="zero-shot",
            summary="open-nmn as it is before any training.",
            config={"model": MODEL, "parser": "english", "modules": ["reasoning"]},
        ),
        *(
            BodySpec(model=MODEL, module=name, neural=f"{source}:{name}")
            for source, names in BODIES.items()
            for name in names
        ),
        *reasoning_bodies(MODEL, f"{__name__}.reasoning", OF_LIKELY_MEMBERS),
    )
