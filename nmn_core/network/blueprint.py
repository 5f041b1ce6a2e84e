"""What a model is built from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import settings_of
from nmn_core.features.extraction import Extractor
from nmn_core.network.matching import Matcher
from nmn_core.network.values import ValueType
from nmn_schemas import MatcherSpec, ModuleSpec, RunConfig, ValueTypeSpec, Vocabulary


@dataclass
class Blueprint:
    """All that a model is built from. A run stores it, and so is rebuilt the same whatever else is installed."""

    config: RunConfig
    settings: Any  # the model's own
    modules: dict[str, ModuleSpec]
    types: dict[str, ValueType]
    vocabulary: Vocabulary
    region_size: int = 0
    text_size: int = 0
    extractor: Extractor | None = None  # for a model whose declaration names one

    @property
    def final_types(self) -> list[str]:
        """Those of its value types that end a program."""
        return [name for name in registry().final_types() if name in self.types]


def make_blueprint(
    config: RunConfig,
    modules: dict[str, ModuleSpec],
    vocabulary: Vocabulary,
    region_size: int,
    text_size: int,
    extractor: Extractor | None = None,
) -> Blueprint:
    taught_as = {name: _replaced(spec, config) for name, spec in modules.items()}
    types = value_types((name for spec in modules.values() for name in (*spec.inputs, spec.output)), config)
    settings = settings_of(model_spec(config.model), config)
    return Blueprint(config, settings, taught_as, types, vocabulary, region_size, text_size, extractor)


def _replaced(spec: ModuleSpec, config: RunConfig) -> ModuleSpec:
    other = registry().get(ModuleSpec, config.replace.get(spec.name, spec.name))
    return spec.model_copy(update={"symbolic": other.symbolic or spec.symbolic})


def make_matcher(config: RunConfig) -> Matcher:
    spec = registry().get(MatcherSpec, config.matching)
    return load(spec.matcher)(settings_of(spec, config))


def value_types(names: Iterable[str], config: RunConfig) -> dict[str, ValueType]:
    matcher = make_matcher(config)
    return {name: load(registry().get(ValueTypeSpec, name).handler)(matcher) for name in sorted(set(names))}
