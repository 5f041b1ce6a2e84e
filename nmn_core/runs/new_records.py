"""What every new run records of its modules, answers and packages."""

import platform
from collections.abc import Iterable
from importlib.metadata import version

from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import TOOLKIT, load, registry
from nmn_core.network.modular import ModularModel, body_declaration
from nmn_schemas import ModelSpec, ModuleSpec, RunConfig, Vocabulary
from nmn_schemas.declarations import Declaration
from nmn_schemas.limits import MAX_SLOTS


def runnable_modules(config: RunConfig, names: Iterable[str]) -> dict[str, ModuleSpec]:
    """Those that have a body now, since one that is installed later must not change the run."""
    model = model_spec(config.model)
    modules = registry().modules(names if "program" in model.reads else ())
    if not issubclass(load(model.network), ModularModel):
        return modules
    sources = {name: registry().get(ModuleSpec, config.replace.get(name, name)) for name in modules}
    return {name: spec for name, spec in modules.items() if body_declaration(model.name, sources[name])}


def package_versions(specs: Iterable[Declaration]) -> dict[str, str]:
    packages = {TOOLKIT, "torch", "transformers", *filter(None, (registry().origin(spec).package for spec in specs))}
    return {"python": platform.python_version()} | {name: version(name) for name in sorted(packages)}


def extended(words: list[str], more: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*words, *more]))


def with_answers(vocabulary: Vocabulary, answers: Iterable[str], model: ModelSpec) -> Vocabulary:
    reserved = [f"(option {place + 1})" for place in range(MAX_SLOTS)] if model.open_vocabulary else []
    listed = extended(vocabulary.answers, ["no", "yes", *reserved, *answers])
    return vocabulary.model_copy(update={"answers": listed, "reserved": list(map(listed.index, reserved))})
