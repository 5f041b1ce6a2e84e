"""Builds a parser from its folder, or finds one that a plugin ships."""

from importlib.resources import files
from pathlib import Path

from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import TOOLKIT, load, registry
from nmn_core.base.seeds import seeded
from nmn_core.base.settings import settings_of
from nmn_core.base.weights import load_weights
from nmn_core.runs.folders import ParserFolder, ParserRecord
from nmn_core.runs.grammar import Grammar
from nmn_core.runs.parser import Parser, ParserBlueprint
from nmn_schemas import ParserSpec


def parser_blueprint(folder: ParserFolder, record: ParserRecord, hardware: Hardware) -> ParserBlueprint:
    registry().require(origin for origin in record.origins if not registry().set_aside(origin))
    modules = registry().recorded_modules(record.modules, folder.record, record.origins)
    settings = settings_of(registry().get(ParserSpec, record.parser), record.config)
    result = next(name for name in registry().final_types() if any(spec.output == name for spec in modules.values()))
    return ParserBlueprint(record.config, settings, Grammar(modules, record.max_steps, result), folder.own, hardware)


def build_parser(record: ParserRecord, blueprint: ParserBlueprint) -> Parser:
    """The parser with its first weights."""
    with seeded(record.config.seed, "parser"):
        return load(registry().get(ParserSpec, record.parser).parser)(blueprint).to(blueprint.hardware.device)


def load_parser(path: str | Path, hardware: Hardware | None = None) -> Parser:
    """A trained parser, by its folder or a built-in one's name, with the weights of its best epoch."""
    folder = ParserFolder(built_in_parser(path) or Path(path))
    record, weights = folder.read_record(), folder.require_weights()
    parser = build_parser(record, parser_blueprint(folder, record, hardware or Hardware()))
    load_weights(parser, weights)
    return parser.eval()


def built_in_parser(name: str | Path) -> Path | None:
    """The folder of a parser that comes trained. One of the user's own with that name wins."""
    spec = None if ParserFolder(Path(name)).started else registry().find(ParserSpec, str(name))
    return Path(str(files(spec.trained) / "trained")) if spec and spec.trained else None


def default_parser() -> str | None:
    """Of those that come trained, the toolkit's own before any other."""
    trained = [spec for spec in registry().all(ParserSpec).values() if spec.trained]
    trained.sort(key=lambda spec: registry().origin(spec).package != TOOLKIT)
    return trained[0].name if trained else None


def opened_parser(parser: Parser | str | Path, hardware: Hardware) -> Parser:
    return parser if isinstance(parser, Parser) else load_parser(parser, hardware)


def parser_name(parser: Parser) -> str:
    name = parser.folder.read_record().parser
    return name if built_in_parser(name) == parser.folder.path else str(parser.folder.path)
