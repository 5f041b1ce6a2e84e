"""The public API. A name is imported when first used, so that declaring a plugin does not load torch."""

from typing import TYPE_CHECKING

from nmn_core.base.exports import lazy_exports

if TYPE_CHECKING:
    from nmn_core.api.comparing import compare
    from nmn_core.api.extracting import extract_features
    from nmn_core.api.run import Run, load_run, start_run, train, train_parser
    from nmn_core.api.scaffold import PluginKind, new_plugin
    from nmn_core.base.cache import cache_folder
    from nmn_core.base.cache_cleaning import CacheEntry, clean_cache, list_cache
    from nmn_core.base.cache_keys import cached, stamp
    from nmn_core.base.code_stamps import code_stamp
    from nmn_core.base.hardware import Hardware
    from nmn_core.base.hooks import Register, hookimpl
    from nmn_core.base.registry import Plugin, register_plugin, registry
    from nmn_core.checks import check_plugin, run_checks
    from nmn_core.checks.data_check import check_data
    from nmn_core.data.data import Data, load_data
    from nmn_core.data.dataset import Dataset, DatasetOptions, RegionPreview
    from nmn_core.data.pictures import find_picture
    from nmn_core.data.questions import Questions
    from nmn_core.data.region_files import RegionFiles, write_regions
    from nmn_core.data.regions import Regions, RegionSource
    from nmn_core.data.synthetic_dataset import synthesize_data
    from nmn_core.data.training_set import TrainingSet
    from nmn_core.explaining.explanation import Explanation
    from nmn_core.explaining.inspection import Inspection
    from nmn_core.features.encoder import Corpus, Embedding, Encoder, EncoderPreview
    from nmn_core.features.extraction import Extractor
    from nmn_core.kit.geometry import POSITION_SIZE, Place, positions
    from nmn_core.network.batch import Batch, RegionBatch
    from nmn_core.network.blueprint import Blueprint
    from nmn_core.network.calibration import Calibration
    from nmn_core.network.executor import Trace
    from nmn_core.network.forcing_schedule import ForcingSchedule
    from nmn_core.network.inputs import Inputs
    from nmn_core.network.layers import Projection, Readout, RegionCall, RegionParts
    from nmn_core.network.losses import Losses, LossTerm
    from nmn_core.network.matching import Alignment, Matcher
    from nmn_core.network.model import DataSize, Model, Result
    from nmn_core.network.modular import Call, FixedBody, ModularModel, Parts
    from nmn_core.network.schedule import Group
    from nmn_core.network.values import Display, Exact, ValueType, logit
    from nmn_core.runs.grammar import Grammar
    from nmn_core.runs.parser import Parser, ParserBlueprint
    from nmn_core.runs.parser_loading import load_parser
    from nmn_core.scores.parser_evaluation import evaluate_parser
    from nmn_core.scores.scoring import score
    from nmn_core.training.ablation import ablate
    from nmn_core.training.callback import Callback, Progress
else:
    __all__, __getattr__ = lazy_exports(__name__)
