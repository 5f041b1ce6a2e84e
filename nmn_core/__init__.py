"""The public API. A name is imported when first used, so that declaring a plugin does not load torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nmn_core.hooks import Register, hookimpl

_HOMES = {
    "Batch": "batch",
    "Blueprint": "model",
    "Call": "modular",
    "Corpus": "encoder",
    "Data": "data",
    "Dataset": "dataset",
    "Display": "values",
    "Embedding": "encoder",
    "Encoder": "encoder",
    "Exact": "values",
    "Explanation": "explanation",
    "FixedBody": "modular",
    "Grammar": "grammar",
    "Inspection": "inspection",
    "Matcher": "matching",
    "Model": "model",
    "ModularModel": "modular",
    "POSITION_SIZE": "geometry",
    "Parser": "parsing",
    "ParserBlueprint": "parsing",
    "Parts": "modular",
    "Place": "geometry",
    "Projection": "layers",
    "Readout": "layers",
    "RegionCall": "layers",
    "RegionFiles": "regions",
    "RegionParts": "layers",
    "RegionSource": "regions",
    "Regions": "regions",
    "Result": "model",
    "Run": "run",
    "ValueType": "values",
    "cached": "cache",
    "check_plugin": "checks",
    "code_stamp": "registry",
    "extract_features": "extraction",
    "find_picture": "pictures",
    "load_data": "data",
    "load_parser": "parsing",
    "load_run": "run",
    "logit": "values",
    "positions": "geometry",
    "register_plugin": "registry",
    "stamp": "files",
    "train": "training",
    "train_parser": "parser_training",
    "write_regions": "regions",
}

if TYPE_CHECKING:
    from nmn_core.batch import Batch as Batch
    from nmn_core.cache import cached as cached
    from nmn_core.checks import check_plugin as check_plugin
    from nmn_core.data import Data as Data
    from nmn_core.data import load_data as load_data
    from nmn_core.dataset import Dataset as Dataset
    from nmn_core.encoder import Corpus as Corpus
    from nmn_core.encoder import Embedding as Embedding
    from nmn_core.encoder import Encoder as Encoder
    from nmn_core.explanation import Explanation as Explanation
    from nmn_core.extraction import extract_features as extract_features
    from nmn_core.files import stamp as stamp
    from nmn_core.geometry import POSITION_SIZE as POSITION_SIZE
    from nmn_core.geometry import Place as Place
    from nmn_core.geometry import positions as positions
    from nmn_core.grammar import Grammar as Grammar
    from nmn_core.inspection import Inspection as Inspection
    from nmn_core.layers import Projection as Projection
    from nmn_core.layers import Readout as Readout
    from nmn_core.layers import RegionCall as RegionCall
    from nmn_core.layers import RegionParts as RegionParts
    from nmn_core.matching import Matcher as Matcher
    from nmn_core.model import Blueprint as Blueprint
    from nmn_core.model import Model as Model
    from nmn_core.model import Result as Result
    from nmn_core.modular import Call as Call
    from nmn_core.modular import FixedBody as FixedBody
    from nmn_core.modular import ModularModel as ModularModel
    from nmn_core.modular import Parts as Parts
    from nmn_core.parser_training import train_parser as train_parser
    from nmn_core.parsing import Parser as Parser
    from nmn_core.parsing import ParserBlueprint as ParserBlueprint
    from nmn_core.parsing import load_parser as load_parser
    from nmn_core.pictures import find_picture as find_picture
    from nmn_core.regions import RegionFiles as RegionFiles
    from nmn_core.regions import Regions as Regions
    from nmn_core.regions import RegionSource as RegionSource
    from nmn_core.regions import write_regions as write_regions
    from nmn_core.registry import code_stamp as code_stamp
    from nmn_core.registry import register_plugin as register_plugin
    from nmn_core.run import Run as Run
    from nmn_core.run import load_run as load_run
    from nmn_core.training import train as train
    from nmn_core.values import Display as Display
    from nmn_core.values import Exact as Exact
    from nmn_core.values import ValueType as ValueType
    from nmn_core.values import logit as logit

__all__ = ["Register", "hookimpl", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nmn_core' has no attribute {name!r}")
    return getattr(import_module(f"nmn_core.{_HOMES[name]}"), name)
