"""The public API. A name is imported when first used, so that declaring a plugin does not load torch."""

from typing import TYPE_CHECKING

from nmn_core.base.exports import lazy_exports

_HOMES = {
    "api.comparing": "compare",
    "api.extracting": "extract_features",
    "api.run": "Run load_run start_run train train_parser",
    "base.cache": "cached",
    "base.code_stamps": "code_stamp",
    "base.hardware": "Hardware",
    "base.hooks": "Register hookimpl",
    "base.registry": "register_plugin",
    "base.stamps": "stamp",
    "checks": "check_plugin",
    "data.data": "Data load_data",
    "data.dataset": "Dataset DatasetOptions RegionPreview",
    "data.pictures": "find_picture",
    "data.questions": "Questions",
    "data.region_files": "RegionFiles write_regions",
    "data.regions": "RegionSource Regions",
    "data.training_set": "TrainingSet",
    "explaining.explanation": "Explanation",
    "explaining.inspection": "Inspection",
    "features.encoder": "Corpus Embedding Encoder EncoderPreview",
    "features.extractor": "Extractor",
    "network.batch": "Batch RegionBatch",
    "network.blueprint": "Blueprint",
    "network.executor": "Trace",
    "network.forcing_schedule": "ForcingSchedule",
    "network.geometry": "POSITION_SIZE Place positions",
    "network.inputs": "Inputs",
    "network.layers": "Projection Readout RegionCall RegionParts",
    "network.losses": "LossTerm Losses",
    "network.matching": "Alignment Matcher",
    "network.model": "DataSize Model Result",
    "network.modular": "Call FixedBody ModularModel Parts",
    "network.schedule": "Group",
    "network.values": "Display Exact ValueType logit",
    "runs.grammar": "Grammar",
    "runs.parser": "Parser ParserBlueprint",
    "runs.parser_loading": "load_parser",
    "training.ablation": "ablate",
    "training.callback": "Callback Progress",
}

if TYPE_CHECKING:
    from nmn_core.api.comparing import compare as compare
    from nmn_core.api.extracting import extract_features as extract_features
    from nmn_core.api.run import Run as Run
    from nmn_core.api.run import load_run as load_run
    from nmn_core.api.run import start_run as start_run
    from nmn_core.api.run import train as train
    from nmn_core.api.run import train_parser as train_parser
    from nmn_core.base.cache import cached as cached
    from nmn_core.base.code_stamps import code_stamp as code_stamp
    from nmn_core.base.hardware import Hardware as Hardware
    from nmn_core.base.hooks import Register as Register
    from nmn_core.base.hooks import hookimpl as hookimpl
    from nmn_core.base.registry import register_plugin as register_plugin
    from nmn_core.base.stamps import stamp as stamp
    from nmn_core.checks import check_plugin as check_plugin
    from nmn_core.data.data import Data as Data
    from nmn_core.data.data import load_data as load_data
    from nmn_core.data.dataset import Dataset as Dataset
    from nmn_core.data.dataset import DatasetOptions as DatasetOptions
    from nmn_core.data.dataset import RegionPreview as RegionPreview
    from nmn_core.data.pictures import find_picture as find_picture
    from nmn_core.data.questions import Questions as Questions
    from nmn_core.data.region_files import RegionFiles as RegionFiles
    from nmn_core.data.region_files import write_regions as write_regions
    from nmn_core.data.regions import Regions as Regions
    from nmn_core.data.regions import RegionSource as RegionSource
    from nmn_core.data.training_set import TrainingSet as TrainingSet
    from nmn_core.explaining.explanation import Explanation as Explanation
    from nmn_core.explaining.inspection import Inspection as Inspection
    from nmn_core.features.encoder import Corpus as Corpus
    from nmn_core.features.encoder import Embedding as Embedding
    from nmn_core.features.encoder import Encoder as Encoder
    from nmn_core.features.encoder import EncoderPreview as EncoderPreview
    from nmn_core.features.extractor import Extractor as Extractor
    from nmn_core.network.batch import Batch as Batch
    from nmn_core.network.batch import RegionBatch as RegionBatch
    from nmn_core.network.blueprint import Blueprint as Blueprint
    from nmn_core.network.executor import Trace as Trace
    from nmn_core.network.forcing_schedule import ForcingSchedule as ForcingSchedule
    from nmn_core.network.geometry import POSITION_SIZE as POSITION_SIZE
    from nmn_core.network.geometry import Place as Place
    from nmn_core.network.geometry import positions as positions
    from nmn_core.network.inputs import Inputs as Inputs
    from nmn_core.network.layers import Projection as Projection
    from nmn_core.network.layers import Readout as Readout
    from nmn_core.network.layers import RegionCall as RegionCall
    from nmn_core.network.layers import RegionParts as RegionParts
    from nmn_core.network.losses import Losses as Losses
    from nmn_core.network.losses import LossTerm as LossTerm
    from nmn_core.network.matching import Alignment as Alignment
    from nmn_core.network.matching import Matcher as Matcher
    from nmn_core.network.model import DataSize as DataSize
    from nmn_core.network.model import Model as Model
    from nmn_core.network.model import Result as Result
    from nmn_core.network.modular import Call as Call
    from nmn_core.network.modular import FixedBody as FixedBody
    from nmn_core.network.modular import ModularModel as ModularModel
    from nmn_core.network.modular import Parts as Parts
    from nmn_core.network.schedule import Group as Group
    from nmn_core.network.values import Display as Display
    from nmn_core.network.values import Exact as Exact
    from nmn_core.network.values import ValueType as ValueType
    from nmn_core.network.values import logit as logit
    from nmn_core.runs.grammar import Grammar as Grammar
    from nmn_core.runs.parser import Parser as Parser
    from nmn_core.runs.parser import ParserBlueprint as ParserBlueprint
    from nmn_core.runs.parser_loading import load_parser as load_parser
    from nmn_core.training.ablation import ablate as ablate
    from nmn_core.training.callback import Callback as Callback
    from nmn_core.training.callback import Progress as Progress
else:
    __all__, __getattr__ = lazy_exports(__name__, _HOMES)
