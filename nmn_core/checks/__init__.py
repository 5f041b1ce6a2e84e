"""`nmn plugins check`: one contract for built-in plugins and everyone else's."""

from collections.abc import Iterator
from typing import Any

from nmn_core.base.registry import Plugin, registry
from nmn_core.base.settings import build_config, flatten
from nmn_core.checks.bodies import BodySuite
from nmn_core.checks.datasets import DatasetSuite
from nmn_core.checks.declarations import CommandSuite, DeclarationSuite
from nmn_core.checks.encoders import EncoderSuite
from nmn_core.checks.extractors import ExtractorSuite
from nmn_core.checks.matchers import MatcherSuite
from nmn_core.checks.models import ModelSuite
from nmn_core.checks.suite import Finding, Suite
from nmn_core.checks.symbolic import SymbolicSuite
from nmn_core.checks.training import CallbackSuite, ForcingSuite, LossSuite
from nmn_core.checks.values import ValueSuite
from nmn_core.data.finding import find_dataset
from nmn_schemas import NmnError

# Per kind of declaration: a field, and the suite that runs where it is filled in.
_SUITES: dict[str, dict[str, type[Suite]]] = {
    "module": {"symbolic": SymbolicSuite, "neural": BodySuite},
    "body": {"neural": BodySuite},
    "model": {"name": ModelSuite},
    "value type": {"handler": ValueSuite},
    "matcher": {"matcher": MatcherSuite},
    "feature backend": {"encoder": EncoderSuite},
    "dataset": {"reader": DatasetSuite},
    "extractor": {"extractor": ExtractorSuite},
    "forcing schedule": {"schedule": ForcingSuite},
    "loss term": {"term": LossSuite},
    "callback": {"callback": CallbackSuite},
    "command": {"command": CommandSuite},
}


def run_checks(plugin: Plugin, settings: dict[str, Any]) -> Iterator[Finding]:
    if "data" in settings:
        find_dataset(build_config(settings))  # A wrong folder is the user's mistake, and not the plugin's.
    if plugin.error:
        yield Finding(plugin.name, f"plugin {plugin.name}", "loading", "failed", plugin.error)
    for spec in plugin.declarations:
        config = build_config(spec.check_settings, settings)
        (declared,) = DeclarationSuite(spec, config).findings(plugin.name)
        yield declared
        for field, suite in _SUITES.get(spec.kind, {}).items():
            if declared.status == "passed" and getattr(spec, field):
                yield from suite(spec, config).findings(plugin.name)


def check_plugin(name: str, settings: dict[str, Any] | None = None, **options: Any) -> list[Finding]:
    """For a plugin's own tests: raises `NmnError` if a check fails. `settings` and `options` are those of `train`."""
    findings = list(run_checks(registry().plugin(name), flatten({**(settings or {}), **options})))
    if failed := [str(each) for each in findings if each.status == "failed"]:
        raise NmnError("\n".join([f"The plugin {name!r} fails {len(failed)} check(s):", *failed]))
    return findings
