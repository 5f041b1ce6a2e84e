"""The original neural module network (Andreas et al., 2016): five modules over heat maps, with weights per word."""

from typing import Literal

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_schemas import ModelSpec, ModuleSpec, RunConfig, Settings, Slot, ValueTypeSpec

nmn_interface = 1
NAME = "classic-nmn"
HEATMAP = "heatmap"
GRID = 4
MODULES = ("Attend", "ReAttend", "Combine", "Classify", "Measure")


class ClassicSettings(Settings):
    layout: Literal["dataset", "dependency"] = Field(
        "dataset", description="Layouts follow the dataset's programs, or spaCy's dependency parse of the question."
    )
    grid: int = Field(GRID, ge=2, le=32, description="Cells along each side of a heat map. A cell has 16 pixels.")
    channels: PositiveInt = Field(64, description="LeNet's features for each cell.")
    hidden: PositiveInt = Field(32, description="The size of the modules' hidden layers.")
    dense: bool = Field(False, description="ReAttend and Measure have separate weights for every cell.")
    leak: float = Field(0.0, ge=0, lt=1, description="The slope below zero of ReAttend's ReLU.")
    lstm_size: int = Field(64, ge=0, description="The size of the question encoder's state; 0 leaves it out.")

    def unused(self, config: RunConfig) -> dict[str, str]:
        reasons = dict.fromkeys(["teacher_forcing", "multi_task"], "no teacher knows the heat maps of classic-nmn")
        if not config.losses:
            reasons["balance_modules"] = "classic-nmn has a loss for each answer, and none for a module"
        if self.layout == "dependency":
            reasons["parser"] = "the layouts come from the dependency parse"
        return reasons


def _module(name: str, summary: str, phrase: str, inputs: int, output: str) -> ModuleSpec:
    return ModuleSpec(
        name=name,
        summary=summary,
        phrase=phrase,
        inputs=(HEATMAP,) * inputs,
        output=output,
        slots=(Slot(name="word", domain="word"),),
        neural=f"{__name__}.bodies:{name}",
        model=NAME,
    )


@hookimpl
def nmn_register(register: Register) -> None:
    modules = (
        _module("Attend", "Where in the picture the word applies.", "{word}", 0, HEATMAP),
        _module("ReAttend", "Moves a heat map, as `above` does.", "{word} {0}", 1, HEATMAP),
        _module("Combine", "Merges two heat maps, as `and` does.", "{0} {word} {1}", 2, HEATMAP),
        _module("Classify", "Answers from the picture under a heat map.", "{word} {0}", 1, "answer"),
        _module("Measure", "Answers from a heat map alone, such as yes or a count.", "{word} {0}", 1, "answer"),
    )
    register(
        ValueTypeSpec(
            name=HEATMAP,
            summary="A heat from 0 to 1 for each cell of a grid over the picture, with no fixed sum.",
            handler=f"{__name__}.heatmap:Heatmap",
            truth=type(None),
        ),
        *modules,
        ModelSpec(
            name=NAME,
            summary="The original module network: heat maps from pixels, learned from answers alone.",
            network=f"{__name__}.network:Network",
            reads=frozenset({"program", "pixels", "tokens"}),
            modules=MODULES,
            losses=(),
            settings=ClassicSettings,
        ),
    )
