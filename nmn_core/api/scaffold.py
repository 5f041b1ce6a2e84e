"""`nmn plugins new`: fills in the skeleton of a package."""

import re
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from string import Template

from nmn_core.base.files import atomic
from nmn_core.base.hooks import INTERFACE
from nmn_core.base.registry import TOOLKIT, registry
from nmn_schemas import NmnError

SKELETONS = Path(__file__).with_name("skeletons")


class PluginKind(StrEnum):
    modules = "modules"
    features = "features"
    dataset = "dataset"
    training = "training"
    extractor = "extractor"
    model = "model"


def new_plugin(folder: str | Path, kind: str = PluginKind.modules) -> Path:
    """The plugin takes the folder's name."""
    folder, kind = Path(folder), PluginKind(kind)
    name = folder.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise NmnError(f"{name!r} cannot name a plugin. Use letters, digits, - and _, with a letter first: my-module.")
    if folder.exists():
        raise NmnError(f"{folder} exists already. Remove it, or choose another name.")
    words = re.split("[-_]", name)
    fields = {
        "name": name,
        "Name": "".join(word[0].upper() + word[1:] for word in words),
        "package": "_".join(["nmn", *words]).lower(),
        "distribution": "-".join(["nmn", *words]).lower(),
        "interface": str(INTERFACE),
    }
    _refuse_taken(fields)
    with atomic(folder) as scratch:
        for root in (SKELETONS / "common", SKELETONS / kind):
            for source in root.rglob("*.in"):
                parts = source.relative_to(root).with_suffix("").parts
                target = scratch.joinpath(*(part.replace("PACKAGE", fields["package"]) for part in parts))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(Template(source.read_text(encoding="utf-8")).substitute(fields), encoding="utf-8")
    return folder


def _refuse_taken(fields: dict[str, str]) -> None:
    names = {fields["name"].lower(), fields["Name"].lower()}
    for plugin in registry().plugins.values():
        if names & {plugin.name.lower(), *(spec.name.lower() for spec in plugin.declarations)}:
            raise NmnError(f"The plugin {plugin} uses the name {fields['name']!r} already. Choose another.")
    # An uninstalled folder that merely has the name is found too, but has no origin.
    if fields["distribution"] == TOOLKIT or (found := find_spec(fields["package"])) and found.origin:
        raise NmnError(f"The package {fields['distribution']} is installed already. Choose another name.")
