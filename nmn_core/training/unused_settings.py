"""Settings that cannot change a training. A user who gives one expects it to, so it is refused."""

from typing import Any

from nmn_core.base.lineage import model_spec, own_keys
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import Flat, normal_key, settings_of
from nmn_core.data.finding import find_dataset
from nmn_core.network.modular import ModularModel
from nmn_core.teaching.guide import Guide
from nmn_core.training.configuration import declarations
from nmn_schemas import ForcingSpec, ModelSpec, ModuleSpec, RunConfig, ValueTypeSpec, Vocabulary
from nmn_schemas.declarations import Declaration

_OF_FORCING = ("forcing", "forcing_start", "forcing_decay")
_OF_MODULES = ("teacher_forcing", "multi_task", "balance_modules", "weak_teacher", "losses", "replace", *_OF_FORCING)
_OF_MODELS = (
    "model",
    "features",
    "matching",
    "regions",
    "extractor",
    "init",
    "preset",
    "loss_weights",
    "cache_features",
    "workers",
    *_OF_MODULES,
)


def unused_settings(request: Flat, config: RunConfig, complete: bool) -> dict[str, str]:
    """The keys of the request that change nothing, each with the reason.

    A `complete` config has the model's defaults.
    """
    model = model_spec(config.model)
    modules = list(registry().modules([*find_dataset(config).modules, *model.modules, *config.modules]))
    used = declarations(config, modules)
    reasons = _of_model(model, config) | _of_plugins(used, config)
    reasons |= {
        f"replace.{name}": f"the run has no module {name}"
        for name in config.replace
        if name.lower() not in map(str.lower, modules)
    }
    if complete:
        reasons = _of_guidance(model, config) | reasons
    return _found(own_keys(request, model.name), reasons, used)


def unused_by_parsers(request: Flat, config: RunConfig, used: list[Declaration]) -> dict[str, str]:
    reasons = dict.fromkeys(_OF_MODELS, "it concerns the answering model, and not the parser")
    return _found(request, reasons | _of_schedule(config) | _of_plugins(used, config), used)


def unused_on_data(request: Flat, has_scenes: bool) -> dict[str, str]:
    reasons = {} if has_scenes else {"synthesize": "the training splits have no scene graphs to make questions from"}
    return _switched_on(request, reasons)


def unused_by_teacher(request: Flat, guide: Guide, vocabulary: Vocabulary) -> dict[str, str]:
    """The keys about steps that the teacher gives no value."""
    reasons: dict[str, str] = {}
    if not vocabulary.labels:
        no_labels = "the weak teacher has no labels from the detector"
        reasons |= dict.fromkeys(["weak_teacher", "loss_weights.labels"], no_labels)
    if guide.targets is None:
        return _switched_on(request, reasons)
    intermediate = registry().all(ValueTypeSpec).keys() - registry().final_types()
    taught = intermediate & {
        registry().get(ModuleSpec, name).output for name in guide.targets.taught_modules(guide.questions)
    }
    weights = {
        f"loss_weights.{name}": f"the teacher knows no {name} step on this data" for name in intermediate - taught
    }
    if not taught:
        reasons |= dict.fromkeys(
            ["teacher_forcing", "multi_task", *_OF_FORCING], "the teacher knows no step on this data"
        )
    return _switched_on(request, reasons) | {key: weights[key] for key in request if key in weights}


def _switched_on(request: Flat, reasons: dict[str, str]) -> dict[str, str]:
    return {key: reasons[key] for key, value in request.items() if key in reasons and not _is_off(value)}


def _found(request: Flat, reasons: dict[str, str], used: list[Declaration]) -> dict[str, str]:
    sections = {spec.name.lower() for spec in used if spec.settings} | {"replace", "loss_weights"}
    found = {}
    for key, value in request.items():
        head, dot, tail = key.partition(".")
        reason = reasons.get(key) or reasons.get(f"{head}.{tail.partition('.')[0]}") or reasons.get(head)
        if dot and head.lower() not in sections:
            found[key] = f"{head} is not part of this training"
        elif reason and not (_is_off(value) and not dot):
            found[key] = reason
    return found


def _is_off(value: Any) -> bool:
    """Switching off what is not there says just what happens."""
    return not value or str(value).lower() in ("false", "0", "no", "off")


def _of_plugins(used: list[Declaration], config: RunConfig) -> dict[str, str]:
    reasons = {}
    for spec in used:
        for key, reason in settings_of(spec, config).unused(config).items():
            is_own = spec.settings and key in spec.settings.model_fields
            reasons[normal_key(f"{spec.name}.{key}" if is_own else key)] = reason
    return reasons


def _of_model(model: ModelSpec, config: RunConfig) -> dict[str, str]:
    lacks = {
        "reads no text vectors": ("features", "encoder") if "text" not in model.reads else (),
        "reads no regions": ("regions", "extractor", "matching", "weak_teacher")
        if "regions" not in model.reads
        else (),
        "reads no program": ("parser",) if "program" not in model.reads else (),
        "runs no modules": ("matching", *_OF_MODULES) if not issubclass(load(model.network), ModularModel) else (),
    }
    reasons = {key: f"the model {model.name!r} {lack}" for lack, keys in lacks.items() for key in keys}
    if config.regions and not model.extractor:
        reasons["extractor"] = "--regions gives the regions"
    return reasons


def _of_schedule(config: RunConfig) -> dict[str, str]:
    if not config.curriculum:
        return {"replay": "there is no --curriculum"}
    if config.epochs < 2:
        return dict.fromkeys(["curriculum", "replay"], "a curriculum takes two epochs or more")
    return {"replay": "a curriculum has only its first level in under four epochs"} if config.epochs < 4 else {}


def _of_guidance(model: ModelSpec, config: RunConfig) -> dict[str, str]:
    schedule = registry().get(ForcingSpec, config.forcing)
    reasons = _of_schedule(config)
    reasons |= {
        key: f"the forcing schedule {schedule.name!r} does not read it"
        for key in _OF_FORCING[1:]
        if key not in schedule.uses
    }
    if not config.teacher_forcing:
        reasons |= dict.fromkeys(_OF_FORCING, "teacher forcing is off")
    if not config.multi_task:
        intermediate = registry().all(ValueTypeSpec).keys() - registry().final_types()
        families = [*intermediate, *load(model.network).extra_terms]
        reasons |= {f"loss_weights.{name}": "the multi-task loss is off" for name in families}
    if not (config.teacher_forcing or config.multi_task or config.losses):
        reasons["weak_teacher"] = "teacher forcing and the multi-task loss are both off"
    return reasons
