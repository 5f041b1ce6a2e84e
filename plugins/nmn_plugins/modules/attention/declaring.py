"""The slots and the short form of a declaration. The plugins `boolean` and `answer` extend this one, and use them."""

from typing import Any

from nmn_schemas import ModuleSpec, Slot

ONE = ("attention",)
TWO = ("attention", "attention")
SIDES = ("left", "right", "top", "bottom")
ATTRIBUTE = Slot(name="attribute", domain="attribute")
TYPE = Slot(name="type", domain="attribute type")
POSITIONS = (*SIDES, "middle", "center")
POSITION = Slot(name="position", domain="word", values=SIDES, closed=POSITIONS)
RELATION = Slot(name="relation", domain="relation")


def declare(package: str, name: str, summary: str, phrase: str, **fields: Any) -> ModuleSpec:
    """The plugin's name is the output type, and its `neural` and `symbolic` files hold the bodies."""
    function = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]
    function += "_" * (function in ("and", "or"))
    bodies = {"neural": f"{package}.neural:{name}", "symbolic": f"{package}.symbolic:{function}"}
    return ModuleSpec(name=name, summary=summary, phrase=phrase, output=package.rpartition(".")[2], **bodies, **fields)
