"""Helpers that plugins share. A name is imported when first used, so that reading data does not load torch."""

from typing import TYPE_CHECKING

from nmn_core.base.exports import lazy_exports

if TYPE_CHECKING:
    from nmn_core.base.cache import digest, growing, reserve
    from nmn_core.base.cache_keys import is_cached
    from nmn_core.base.commands import Assignments, build_command, examples
    from nmn_core.base.console import percent, print_json, print_table, say, size_text, track
    from nmn_core.base.file_kinds import file_kind, refuse_other_kind
    from nmn_core.base.files import json_entries, json_items, read_record, text_lines, write_text
    from nmn_core.base.process import tune_process
    from nmn_core.base.seeds import text_hash
    from nmn_core.base.settings import normal_key, parse_assignments, read_config_file, settings_section
    from nmn_core.data.data import data_request
    from nmn_core.data.dataset import FoundRegions, ReadInPlace, regions_in
    from nmn_core.data.jsonl_layout import JsonlLayout, OwnData
    from nmn_core.data.pictures import image_id, open_picture, picture_path
    from nmn_core.data.questions import Steps
    from nmn_core.data.recipe import Recipe
    from nmn_core.data.regions import distinct_boxes, overlaps
    from nmn_core.data.synthesizer import Synthesizer
    from nmn_core.explaining.trace_files import check_destination, is_figure
    from nmn_core.features.extracted_regions import extracted
    from nmn_core.features.pretrained import Pretrained, quiet_transformers
    from nmn_core.kit.backbone import IMAGENET_MEAN, IMAGENET_SPREAD, RESNET_STAGES, Backbone
    from nmn_core.kit.calculus import expected, none_of, probability, unique
    from nmn_core.kit.counting import NearestNumber, SoftCount, answer_numbers, missing_number
    from nmn_core.kit.geometry import RELATION_SIZE, Relation, Relative, box_overlaps, focus, mean_box, position_layer
    from nmn_core.kit.large_files import (
        FIRST_BYTES,
        GZIP_ERRORS,
        estimated_count,
        first_bytes,
        is_gzipped,
        open_unzipped,
        unzipped_size,
    )
    from nmn_core.kit.logic import (
        FAVOUR,
        NEVER,
        OPTIONS,
        EveryRegion,
        Maximum,
        Minimum,
        ProbabilisticSum,
        Product,
        StrongestMember,
        YesOrNo,
        favour,
    )
    from nmn_core.kit.pretraining import fit_encoder
    from nmn_core.kit.raw_layers import QuestionEncoder, centred, with_coordinates
    from nmn_core.network.layers import RegionContext
    from nmn_core.network.products import frozen_linear, in_float32, row_wise, with_frozen_linears
    from nmn_core.network.region_matrix import RegionMatrix
    from nmn_core.network.values import EPSILON
    from nmn_core.runs.grammar import Choice
    from nmn_core.runs.parsed_questions import declined_note
    from nmn_core.scores.comparison_report import comparison_text
    from nmn_core.scores.seen import caveats
    from nmn_core.teaching.multi_task_loss import module_losses
    from nmn_core.teaching.teacher import Teacher
    from nmn_core.training.ablation_report import ablation_text
else:
    __all__, __getattr__ = lazy_exports(__name__)
