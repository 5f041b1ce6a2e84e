"""CLEVR (Johnson et al., 2017), with its CoGenT and CLEVR-Humans layouts, and the four modules that it adds."""

from typing import Any

from pydantic import Field, PositiveInt

from nmn_core import Register, hookimpl
from nmn_plugins.datasets.clevr import symbolic
from nmn_schemas import DatasetSpec, ModuleSpec, Settings

nmn_interface = 1
_MARKS = ("questions/CLEVR_*_questions.json", "scenes/CLEVR_*_scenes.json", "CLEVR-Humans-*.json")
# Those that CLEVR's functions become. Select only gives synthesized questions a noun.
_MODULES = (
    *("Select", "FilterAttr", "RelateSub", "RelateAttr", "Fusion", "Union"),
    *("Exist", "Same", "QueryAttr", "Count", "AnswerLogic"),
)


class ClevrSettings(Settings):
    backbone: str = Field("microsoft/resnet-50", description="The ResNet for region features: a hub name or a folder.")
    width: PositiveInt = Field(480, description="The width at which the scenes were rendered, in pixels.")
    height: PositiveInt = Field(320, description="The height at which the scenes were rendered, in pixels.")


def _module(name: str, summary: str, phrase: str, **fields: Any) -> ModuleSpec:
    return ModuleSpec(name=name, summary=summary, phrase=phrase, neural=f"{__name__}.neural:{name}", **fields)


@hookimpl
def nmn_register(register: Register) -> None:
    comparison: dict[str, Any] = {"inputs": ("attention", "attention"), "output": "boolean"}
    modules = [
        _module("AllObjects", "Every object.", "thing", output="attention", symbolic=symbolic.all_objects),
        _module(
            "CountEqual",
            "Whether the inputs hold equally many objects.",
            "does a {0} appear as often as a {1}",
            symbolic=symbolic.count_equal,
            symmetric=True,
            **comparison,
        ),
        _module(
            "CountLess",
            "Whether the first input holds fewer objects than the second.",
            "does a {0} appear less often than a {1}",
            symbolic=symbolic.count_less,
            **comparison,
        ),
        _module(
            "CountMore",
            "Whether the first input holds more objects than the second.",
            "does a {0} appear more often than a {1}",
            symbolic=symbolic.count_more,
            **comparison,
        ),
    ]
    register(
        *modules,
        DatasetSpec(
            name="clevr",
            summary="CLEVR, CLEVR-CoGenT and CLEVR-Humans, as downloaded.",
            reader=f"{__name__}.reader:Clevr",
            settings=ClevrSettings,
            files=tuple(folder + mark for folder in ("", "CLEVR*/") for mark in _MARKS),
            train_splits=("train", "trainA"),
            report_splits=("val", "valB", "valA"),
            modules=(*_MODULES, *(spec.name for spec in modules)),
            encoders={"lxmert": "local"},  # The published LXMERT reads another detector's features.
        ),
    )
