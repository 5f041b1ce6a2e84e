"""The public API. A name is imported when first used, so that declaring a plugin does not load torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nmn_core.hooks import Register, hookimpl

_HOMES = {
    "Batch": "network.batch",
    "Blueprint": "network.model",
    "Call": "network.modular",
    "Corpus": "encoding.encoder",
    "Data": "datasets.data",
    "Dataset": "datasets.dataset",
    "Display": "network.values",
    "Embedding": "encoding.encoder",
    "Encoder": "encoding.encoder",
    "Exact": "network.values",
    "Explanation": "explaining.explanation",
    "FixedBody": "network.modular",
    "Grammar": "parsers.grammar",
    "Inspection": "explaining.inspection",
    "Matcher": "teaching.matching",
    "Model": "network.model",
    "ModularModel": "network.modular",
    "POSITION_SIZE": "network.geometry",
    "Parser": "parsers.parsing",
    "ParserBlueprint": "parsers.parsing",
    "Parts": "network.modular",
    "Place": "network.geometry",
    "Projection": "network.layers",
    "Readout": "network.layers",
    "RegionCall": "network.layers",
    "RegionFiles": "datasets.region_files",
    "RegionParts": "network.layers",
    "RegionSource": "datasets.regions",
    "Regions": "datasets.regions",
    "Result": "network.model",
    "Run": "run",
    "ValueType": "network.values",
    "cached": "cache",
    "check_plugin": "checks",
    "code_stamp": "registry",
    "extract_features": "encoding.extraction",
    "find_picture": "datasets.pictures",
    "load_data": "datasets.data",
    "load_parser": "parsers.parsing",
    "load_run": "run",
    "logit": "network.values",
    "positions": "network.geometry",
    "register_plugin": "registry",
    "stamp": "files",
    "train": "learning.training",
    "train_parser": "parsers.parser_training",
    "write_regions": "datasets.region_files",
}

if TYPE_CHECKING:
    from nmn_core.cache import cached as cached
    from nmn_core.checks import check_plugin as check_plugin
    from nmn_core.datasets.data import Data as Data
    from nmn_core.datasets.data import load_data as load_data
    from nmn_core.datasets.dataset import Dataset as Dataset
    from nmn_core.datasets.pictures import find_picture as find_picture
    from nmn_core.datasets.region_files import RegionFiles as RegionFiles
    from nmn_core.datasets.region_files import write_regions as write_regions
    from nmn_core.datasets.regions import Regions as Regions
    from nmn_core.datasets.regions import RegionSource as RegionSource
    from nmn_core.encoding.encoder import Corpus as Corpus
    from nmn_core.encoding.encoder import Embedding as Embedding
    from nmn_core.encoding.encoder import Encoder as Encoder
    from nmn_core.encoding.extraction import extract_features as extract_features
    from nmn_core.explaining.explanation import Explanation as Explanation
    from nmn_core.explaining.inspection import Inspection as Inspection
    from nmn_core.files import stamp as stamp
    from nmn_core.learning.training import train as train
    from nmn_core.network.batch import Batch as Batch
    from nmn_core.network.geometry import POSITION_SIZE as POSITION_SIZE
    from nmn_core.network.geometry import Place as Place
    from nmn_core.network.geometry import positions as positions
    from nmn_core.network.layers import Projection as Projection
    from nmn_core.network.layers import Readout as Readout
    from nmn_core.network.layers import RegionCall as RegionCall
    from nmn_core.network.layers import RegionParts as RegionParts
    from nmn_core.network.model import Blueprint as Blueprint
    from nmn_core.network.model import Model as Model
    from nmn_core.network.model import Result as Result
    from nmn_core.network.modular import Call as Call
    from nmn_core.network.modular import FixedBody as FixedBody
    from nmn_core.network.modular import ModularModel as ModularModel
    from nmn_core.network.modular import Parts as Parts
    from nmn_core.network.values import Display as Display
    from nmn_core.network.values import Exact as Exact
    from nmn_core.network.values import ValueType as ValueType
    from nmn_core.network.values import logit as logit
    from nmn_core.parsers.grammar import Grammar as Grammar
    from nmn_core.parsers.parser_training import train_parser as train_parser
    from nmn_core.parsers.parsing import Parser as Parser
    from nmn_core.parsers.parsing import ParserBlueprint as ParserBlueprint
    from nmn_core.parsers.parsing import load_parser as load_parser
    from nmn_core.registry import code_stamp as code_stamp
    from nmn_core.registry import register_plugin as register_plugin
    from nmn_core.run import Run as Run
    from nmn_core.run import load_run as load_run
    from nmn_core.teaching.matching import Matcher as Matcher

__all__ = ["Register", "hookimpl", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nmn_core' has no attribute {name!r}")
    return getattr(import_module(f"nmn_core.{_HOMES[name]}"), name)
